#include "tools/cli/replies.h"

#include "absl/strings/str_format.h"
#include "tools/cli/files.h"
#include "tools/cli/interruption.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/requests/task.h"

namespace isofuse::tools::cli {
namespace {

Json AlternativeJson(const Alternative& alternative, const Model& model) {
  Json::Fields fields = {{"token", alternative.id}, {"logprob", alternative.logprob}};
  if (model.codec()) fields.emplace_back("text", model.codec()->Decode({&alternative.id, 1}));
  return Json::Object(fields);
}

std::string Summary(const Completion& completion, double first_seconds, double all_seconds,
                    const Model& model) {
  const size_t count = completion.tokens.size();
  std::string summary = absl::StrFormat("%d token%s", count, count == 1 ? "" : "s");
  if (count > 0) absl::StrAppendFormat(&summary, ", the first after %.2f s", first_seconds);
  if (count > 1) {
    absl::StrAppendFormat(&summary, ", then %.1f tokens/s",
                          static_cast<double>(count - 1) / (all_seconds - first_seconds));
  }
  if (completion.speculation.drafted > 0) summary += "; " + Describe(completion.speculation);
  if (completion.finish_reason == FinishReason::kContextFull) {
    absl::StrAppendFormat(&summary, "; the context of %d tokens is full (--context)",
                          model.info().context);
  }
  return absl::StrFormat("[%s; %s]", summary, Describe(model.info().device));
}

void ShowReply(Reply& reply, const Model& model, const Arguments& arguments) {
  const bool json = arguments.json;
  const Stopwatch stopwatch;
  const Completion& completion = reply.completion();
  double first_seconds = 0;
  bool line_open = false;
  const auto show = [&](std::string_view piece) {
    if (json || piece.empty()) return;
    Print(piece);
    line_open = !piece.ends_with('\n');
  };
  while (reply.Next()) {
    const bool first = completion.tokens.size() == 1;
    if (first) first_seconds = stopwatch.seconds();
    show(reply.piece());
    // Without a vocabulary there is no text, so the ids stand in for it.
    if (!model.codec()) {
      show(absl::StrFormat("%s%d", first ? "" : ",", completion.tokens.back().id));
    }
  }
  const double all_seconds = stopwatch.seconds();
  show(reply.piece());
  if (line_open) Print("\n");
  if (!reply.ok()) throw Failure(reply.error());
  if (json) {
    Json::Fields fields;
    AddCompletion(reply.completion(), model, fields);
    Print(Json::Object(fields).Line());
  }
  if (IsJsonCutOff(completion, arguments.generation)) {
    const bool full = completion.finish_reason == FinishReason::kContextFull;
    Note(absl::StrFormat("The JSON was cut off; raise %s.", full ? "--context" : "-n"));
  }
  Note(Summary(reply.completion(), first_seconds, all_seconds, model));
}

}  // namespace

void AddLogprobs(std::span<const ScoredToken> tokens, const Model& model, Json::Fields& fields) {
  fields.emplace_back("logprobs", Json::Array(tokens, &ScoredToken::logprob));
  if (tokens.empty() || tokens.front().top.empty()) return;
  const auto alternatives = [&](const ScoredToken& token) {
    return Json::Array(token.top, [&](const auto& each) { return AlternativeJson(each, model); });
  };
  fields.emplace_back("top_logprobs", Json::Array(tokens, alternatives));
}

std::string Describe(const Speculation& speculation) {
  return absl::StrFormat("%d of %d guesses were right, at %.1f ms a round", speculation.accepted,
                         speculation.drafted, speculation.round_seconds() * 1e3);
}

void AddCompletion(const Completion& completion, const Model& model, Json::Fields& fields) {
  fields.emplace_back("text", completion.text);
  fields.emplace_back("content", completion.content);
  fields.emplace_back("reasoning", completion.reasoning);
  fields.emplace_back("tool_calls", ToolCallsJson(completion.tool_calls));
  fields.emplace_back("tokens", Json::Array(completion.tokens, &ScoredToken::id));
  AddLogprobs(completion.tokens, model, fields);
  fields.emplace_back("finish_reason", std::string(ToString(completion.finish_reason)));
  AddSpeculation(completion.speculation, fields);
  fields.emplace_back("backend", model.info().device.backend);
}

bool IsJsonCutOff(const Completion& completion, const GenerateOptions& options) {
  return !options.json_schema.empty() && ToString(completion.finish_reason) == "length";
}

void TakeTurn(const Turn& turn, const Model& model, const Arguments& arguments) {
  const std::string& path = arguments.save_session;
  std::vector<int> signals;
  if (turn.survives_ctrl_c) signals = {SIGINT};
  if (!path.empty()) signals = {SIGINT, SIGTERM, SIGHUP};
  const Interruption interruption(signals);
  GenerateOptions options = arguments.generation;
  options.stop_token = interruption.token();

  Reply reply = turn.start(options);
  std::exception_ptr failure;
  try {
    ShowReply(reply, model, arguments);
  } catch (const std::exception&) {
    failure = std::current_exception();
    reply.Cancel();
  }
  // A reply that failed has added nothing for which to give up an earlier snapshot.
  if (!path.empty() && (reply.ok() || !HoldsData(path))) Must(turn.save(path));
  interruption.PassOn(turn.survives_ctrl_c ? SIGINT : 0);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace isofuse::tools::cli
