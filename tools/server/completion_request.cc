#include "tools/server/completion_request.h"

#include <algorithm>
#include <array>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/common/text.h"
#include "tools/requests/prompt.h"
#include "tools/server/api_error.h"

namespace isofuse::tools::server {
namespace {

constexpr int kMaxTopLogprobs = 20;
constexpr int kDefaultTextTokens = 16;  // OpenAI's.

// Labels, and hints about speed or billing. There is one model, whatever a client calls it.
constexpr auto kWithoutEffect = std::to_array<std::string_view>(
    {"cache_prompt", "metadata", "model", "prediction", "prompt_cache_key",
     "prompt_cache_retention", "safety_identifier", "service_tier", "store", "user"});

bool ReadCommon(const Field& field, CompletionRequest& request) {
  if (field.name == "stream_options") {
    request.stream_usage = Member(field.value, "include_usage") == true;
    return true;
  }
  return ReadSampling(field, request) || field.Is("stream", request.stream) ||
         std::ranges::count(kWithoutEffect, field.name) > 0;
}

// Reads the fields that the endpoints share, and offers the rest to `read_own`.
CompletionRequest ReadFields(const Document& body, const auto& read_own) {
  if (!body.is_object()) throw Failure("the body must be a JSON object");
  CompletionRequest request;
  request.options.seed = std::random_device()();
  for (const auto& [name, value] : body.items()) {
    const Field field = {name, value};
    if (value.is_null() || ReadCommon(field, request) || read_own(field, request)) continue;
    throw UnknownParameter(name);
  }
  return request;
}

void ReadTopLogprobs(const Field& field, CompletionRequest& request) {
  Read(field.value, field.name, request.options.top_logprobs);
  Require(request.options.top_logprobs <= kMaxTopLogprobs, field.name, "at most 20");
}

// Leaves a message as templates expect it. Clients send back a reply's message whole.
void Tidy(Document& message) {
  if (!message.is_object()) return;
  if (message["role"] == "developer") message["role"] = "system";
  if (Member(message, "reasoning_content").is_null()) {
    message["reasoning_content"] = Document(Member(message, "reasoning"));
  }
  message.erase("reasoning");
  for (auto field = message.begin(); field != message.end();) {
    field = field->empty() ? message.erase(field) : std::next(field);
  }
  const Document& content = Member(message, "content");
  const auto is_text = [](const Document& part) { return Member(part, "type") == "text"; };
  if (content.is_structured() && !std::all_of(content.begin(), content.end(), is_text)) {
    throw Failure(R"(only parts of the type "text" are supported in a message's content)");
  }
}

// Only some templates have the variable.
ChatPrompt EncodeWithEffort(const std::string& effort, const Prompt& messages,
                            const CompletionRequest& request, const Model& model) {
  const auto encode = [&](const std::string& value) {
    ChatFormat format = request.format;
    Document arguments =
        ParseDocument(format.arguments_json.empty() ? "{}" : format.arguments_json);
    arguments["reasoning_effort"] = value;
    format.arguments_json = arguments.dump();
    return Encode(messages, model.codec(), format, {model.info().context - 1, request.continues});
  };
  Require(std::ranges::all_of(effort, absl::ascii_islower), "reasoning_effort",
          "a word such as low");
  ChatPrompt prompt = encode(effort);
  if (prompt.tokens != encode(effort == "low" ? "high" : "low").tokens) return prompt;
  throw ApiError(400, R"(this model has no "reasoning_effort"; use "reasoning_budget", in tokens)",
                 "unsupported_parameter");
}

ChatPrompt EncodeText(const Document& value, const Model& model) {
  const int context = model.info().context;
  if (value.is_string()) return Encode(value.get<std::string>(), model.codec(), {}, {context});
  Require(value.is_array() && !value.empty(), "prompt", "a text, token ids, or an array of either");
  std::vector<TokenId> tokens;
  Read(value, "prompt", tokens);
  ChatPrompt prompt = Encode(std::move(tokens), model.codec(), {}, {context});
  // Refuses bad tokens before another prompt's stream has begun.
  Must(Must(model.StartSession()).Append(prompt.tokens));
  if (model.codec()) prompt.text = model.codec()->Decode(prompt.tokens);
  return prompt;
}

}  // namespace

CompletionRequest ReadChatRequest(std::string_view body, const Model& model,
                                  const std::string& chat_template) {
  Document fields = ParseDocument(CheckText(body, "the body"));
  std::string effort;
  CompletionRequest request = ReadFields(fields, [&](const Field& field, CompletionRequest& read) {
    if (field.name == "top_logprobs") ReadTopLogprobs(field, read);
    return field.name == "top_logprobs" || field.name == "messages" ||
           ReadChatSetting(field, read) || field.Is("logprobs", read.logprobs) ||
           field.Is("reasoning_effort", effort) ||
           (field.name == "modalities" && field.value == Document::array({"text"}));
  });
  Require(request.logprobs || request.options.top_logprobs == 0, "logprobs",
          "true for top_logprobs");
  request.format.chat_template = chat_template;
  Document& list = fields["messages"];
  Require(list.is_array(), "messages", "an array");
  std::for_each(list.begin(), list.end(), Tidy);
  const Prompt messages = ToMessages(std::move(list));
  if (effort == "none") request.options.reasoning_budget = 0;
  request.prompts.push_back(effort.empty() || effort == "none"
                                ? Encode(messages, model.codec(), request.format,
                                         {model.info().context - 1, request.continues})
                                : EncodeWithEffort(effort, messages, request, model));
  return request;
}

CompletionRequest ReadTextRequest(std::string_view body, const Model& model) {
  const Document fields = ParseDocument(CheckText(body, "the body"));
  int best_of = 0;
  CompletionRequest request = ReadFields(fields, [&](const Field& field, CompletionRequest& read) {
    if (field.name == "logprobs") {
      ReadTopLogprobs(field, read);
      return read.logprobs = true;
    }
    return field.name == "prompt" || field.Is("echo", read.echo) || field.Is("best_of", best_of) ||
           (field.name == "suffix" && field.value == "");
  });
  Require(best_of == 0 || best_of == request.samples, "best_of", R"(left out, or equal to "n")");
  if (!request.options.max_tokens) request.options.max_tokens = kDefaultTextTokens;
  const Document& prompt = Member(fields, "prompt");
  if (!prompt.is_array() || prompt.empty() || prompt.front().is_number()) {
    request.prompts.push_back(EncodeText(prompt, model));
    return request;
  }
  if (prompt.size() * request.samples > kMaxSamples) {
    throw Failure(absl::StrFormat("a request may ask for %d choices in all", kMaxSamples));
  }
  for (const Document& each : prompt) request.prompts.push_back(EncodeText(each, model));
  return request;
}

}  // namespace isofuse::tools::server
