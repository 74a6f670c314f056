// How generated and scored tokens are shown.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "isofuse/isofuse.h"
#include "tools/cli/arguments.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {

// Adds "logprobs" and, if there are alternatives, "top_logprobs".
void AddLogprobs(std::span<const ScoredToken> tokens, const Model& model, Json::Fields& fields);

void AddCompletion(const Completion& completion, const Model& model, Json::Fields& fields);

// Such as "7 of 9 guesses were right, at 3.5 ms a round".
std::string Describe(const Speculation& speculation);

// Whether a reply that is held to a schema ran into a limit before its value was whole.
bool IsJsonCutOff(const Completion& completion, const GenerateOptions& options);

// A reply of a chat or a session, and how to save that.
struct Turn {
  std::function<Reply(const GenerateOptions&)> start;
  std::function<Result<void>(const std::string& path)> save;
  bool survives_ctrl_c = false;
};

// Writes the reply as it comes, or at its end as JSON, and then its speed. However it ends,
// --save-session is then carried out.
void TakeTurn(const Turn& turn, const Model& model, const Arguments& arguments);

}  // namespace isofuse::tools::cli
