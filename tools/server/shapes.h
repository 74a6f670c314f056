// Choices as OpenAI's two endpoints write them.
#pragma once

#include <optional>
#include <vector>

#include "tools/server/choices.h"

namespace isofuse::tools::server {

// Nothing for a step of a stream that has nothing to say.
std::optional<Json> ChatChoice(const Step& step, const CompletionRequest& request,
                               const Model& model);

// `offset` is the number of characters that the choice had before, and is moved on.
std::optional<Json> TextChoice(const Step& step, const CompletionRequest& request,
                               const Model& model, size_t& offset);

}  // namespace isofuse::tools::server
