// /v1/chat/completions and /v1/completions.
#include <ctime>
#include <random>

#include "absl/strings/str_format.h"
#include "tools/common/failure.h"
#include "tools/server/call.h"
#include "tools/server/shapes.h"

namespace isofuse::tools::server {
namespace {

struct Dialect {
  const char* id_prefix;
  std::string object;
  std::function<std::optional<Json>(const Step&)> choice;
};

Json Usage(size_t prompt, size_t generated, const Speculation& speculation) {
  Json::Fields fields = {{"prompt_tokens", prompt},
                         {"completion_tokens", generated},
                         {"total_tokens", prompt + generated}};
  if (speculation.drafted > 0) AddSpeculation(speculation, fields);
  return Json::Object(fields);
}

void Complete(const CompletionRequest& request, const Dialect& dialect, const Model& model,
              Call& call) {
  std::random_device random;
  const Json::Fields heading = {
      {"id", absl::StrFormat("%s-%08x%08x%08x", dialect.id_prefix, random(), random(), random())},
      {"object", dialect.object},
      {"created", std::time(nullptr)},
      {"model", call.model_name},
      {"system_fingerprint", SystemFingerprint(model)},
      {"seed", static_cast<int64_t>(request.options.seed)}};
  const auto response = [&](const std::vector<Json>& choices, const Json& usage) {
    Json::Fields fields = heading;
    fields.insert(fields.end(), {{"choices", Json::Array(choices)}, {"usage", usage}});
    return Json::Object(fields);
  };

  size_t prompt_tokens = 0;
  for (const ChatPrompt& prompt : request.prompts) prompt_tokens += prompt.tokens.size();
  size_t generated = 0;
  Speculation speculation;
  std::vector<Json> choices(request.choices(), nullptr);
  GenerateChoices(request, model, call, [&](const Step& step) {
    generated += step.tokens.size();
    if (step.whole != nullptr) speculation += step.whole->speculation;
    std::optional<Json> choice = dialect.choice(step);
    if (!request.stream) {
      choices[step.choice] = *std::move(choice);
    } else if (choice) {
      call.exchange.SendEvent(response({*choice}, nullptr).Line());
    }
  });
  call.metrics.CountTokens(prompt_tokens, 0);
  const Json usage = Usage(prompt_tokens, generated, speculation);
  if (!request.stream) return call.exchange.Respond(response(choices, usage));
  if (request.stream_usage) call.exchange.SendEvent(response({}, usage).Line());
  call.exchange.SendEvent("[DONE]\n");
}

}  // namespace

void CompleteChat(Call& call, const Model& model, const std::string& chat_template) {
  const CompletionRequest request =
      ReadChatRequest(call.exchange.ReadBody(kMaxJsonBytes), model, chat_template);
  const auto choice = [&](const Step& step) { return ChatChoice(step, request, model); };
  const char* object = request.stream ? "chat.completion.chunk" : "chat.completion";
  Complete(request, {"chatcmpl", object, choice}, model, call);
}

void CompleteText(Call& call, const Model& model) {
  const CompletionRequest request = ReadTextRequest(call.exchange.ReadBody(kMaxJsonBytes), model);
  std::vector<size_t> offsets(request.choices());
  const auto choice = [&](const Step& step) {
    return TextChoice(step, request, model, offsets[step.choice]);
  };
  Complete(request, {"cmpl", "text_completion", choice}, model, call);
}

}  // namespace isofuse::tools::server
