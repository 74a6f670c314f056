// How generated and scored tokens are shown.
#pragma once

#include <span>

#include "isofuse/isofuse.h"
#include "tools/cli/arguments.h"
#include "tools/cli/json.h"

namespace isofuse::cli {

// Adds "logprobs" and, if there are alternatives, "top_logprobs".
void AddLogprobs(std::span<const ScoredToken> tokens, const Model& model, Json::Fields& fields);

void AddCompletion(const Completion& completion, const Model& model, Json::Fields& fields);

// Writes the reply as it comes, or at its end as JSON, and then its speed.
void ShowReply(Reply reply, const Model& model, bool json);

// The conversation that --load-session names, or else a new one.
Chat OpenChat(const Arguments& arguments, const Model& model, const ChatOptions& options);

}  // namespace isofuse::cli
