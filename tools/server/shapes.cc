#include "tools/server/shapes.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "tools/common/text.h"

namespace isofuse::tools::server {
namespace {

std::string_view BytesOf(TokenId token, const Model& model) {
  return model.codec() ? model.codec()->TokenBytes(token) : "";
}

// A part of a character is spelled out as OpenAI does, so that different tokens stay different.
std::string NameOf(TokenId token, const Model& model) {
  const std::string_view bytes = BytesOf(token, model);
  if (bytes.empty()) return absl::StrFormat("token_id:%d", token);
  if (ValidPrefix(bytes) == bytes.size()) return std::string(bytes);
  std::string name = "bytes:";
  for (const uint8_t byte : bytes) absl::StrAppendFormat(&name, "\\x%02x", byte);
  return name;
}

Json ChatLogprobs(std::span<const ScoredToken> tokens, const Model& model) {
  const auto describe = [&](const auto& token) {
    const auto number = [](char byte) { return static_cast<uint8_t>(byte); };
    return Json::Fields{{"token", NameOf(token.id, model)},
                        {"logprob", token.logprob},
                        {"bytes", Json::Array(BytesOf(token.id, model), number)}};
  };
  const auto alternative = [&](const Alternative& token) { return Json::Object(describe(token)); };
  const auto chosen = [&](const ScoredToken& token) {
    Json::Fields fields = describe(token);
    fields.emplace_back("top_logprobs", Json::Array(token.top, alternative));
    return Json::Object(fields);
  };
  return Json::Object({{"content", Json::Array(tokens, chosen)}, {"refusal", nullptr}});
}

size_t Characters(std::string_view bytes) {
  return std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// The columns of the text endpoint's log-probabilities.
class TextLogprobs {
 public:
  TextLogprobs(const Model& model, size_t& offset) : model_(model), offset_(offset) {}

  void AddPrompt(const ChatPrompt& prompt, std::span<const ScoredToken> after_first) {
    std::string_view rest = prompt.text;
    for (size_t i = 0; i < prompt.tokens.size(); ++i) {
      // A tokenizer may add a token, or a space, that the text lacks.
      std::string_view bytes = BytesOf(prompt.tokens[i], model_);
      if (!rest.starts_with(bytes) && bytes.starts_with(' ')) bytes.remove_prefix(1);
      if (!rest.starts_with(bytes)) bytes = "";
      rest.remove_prefix(bytes.size());
      Add(prompt.tokens[i], i == 0 ? nullptr : &after_first[i - 1], bytes);
    }
    offset_ = Characters(prompt.text);
  }

  void AddGenerated(std::span<const ScoredToken> tokens) {
    for (const ScoredToken& token : tokens) Add(token.id, &token, BytesOf(token.id, model_));
  }

  Json ToJson() const {
    return Json::Object({{"tokens", Json::Array(names_)},
                         {"token_logprobs", Json::Array(logprobs_)},
                         {"top_logprobs", Json::Array(alternatives_)},
                         {"text_offset", Json::Array(offsets_)}});
  }

 private:
  void Add(TokenId id, const ScoredToken* scored, std::string_view text) {
    names_.emplace_back(NameOf(id, model_));
    logprobs_.push_back(scored != nullptr ? Json(scored->logprob) : nullptr);
    alternatives_.push_back(scored != nullptr ? Alternatives(*scored) : nullptr);
    offsets_.emplace_back(offset_);
    offset_ += Characters(text);
  }

  // The chosen token is always among them. Of two that are spelled alike, the likelier stays.
  Json Alternatives(const ScoredToken& token) const {
    Json::Fields fields;
    const auto add = [&](const auto& each) {
      const std::string name = NameOf(each.id, model_);
      if (std::ranges::count(fields, name, &Json::Fields::value_type::first) > 0) return;
      fields.emplace_back(name, each.logprob);
    };
    std::ranges::for_each(token.top, add);
    add(token);
    return Json::Object(fields);
  }

  const Model& model_;
  size_t& offset_;
  std::vector<Json> names_;
  std::vector<Json> logprobs_;
  std::vector<Json> alternatives_;
  std::vector<Json> offsets_;
};

Json Choice(const Step& step, const std::pair<std::string, Json>& said, const Json& logprobs) {
  const std::string reason(step.whole != nullptr ? ToString(step.whole->finish_reason) : "");
  return Json::Object({{"index", step.choice},
                       said,
                       {"logprobs", logprobs},
                       {"finish_reason", Json::OrNull(reason)}});
}

}  // namespace

std::optional<Json> ChatChoice(const Step& step, const CompletionRequest& request,
                               const Model& model) {
  const bool has_calls = step.whole != nullptr && !step.whole->tool_calls.empty();
  const std::string content(step.content);
  Json::Fields message;
  if (step.is_first) message.emplace_back("role", std::string("assistant"));
  if (!content.empty() || !request.stream) {
    message.emplace_back("content", has_calls ? Json::OrNull(content) : content);
  }
  for (const char* name : {"reasoning", "reasoning_content"}) {  // Clients know one or the other.
    if (!step.reasoning.empty()) message.emplace_back(name, std::string(step.reasoning));
  }
  if (has_calls) {
    message.emplace_back("tool_calls", ToolCallsJson(step.whole->tool_calls, request.stream));
  }
  if (message.empty() && !request.logprobs && step.whole == nullptr) return std::nullopt;
  const bool has_logprobs = request.logprobs && (!request.stream || !step.tokens.empty());
  return Choice(step, {request.stream ? "delta" : "message", Json::Object(message)},
                has_logprobs ? ChatLogprobs(step.tokens, model) : nullptr);
}

std::optional<Json> TextChoice(const Step& step, const CompletionRequest& request,
                               const Model& model, size_t& offset) {
  const ChatPrompt& prompt = request.PromptOf(step.choice);
  const bool echoes = request.echo && step.is_first;
  const std::string text = (echoes ? prompt.text : "") + std::string(step.text);
  if (!request.logprobs) {
    if (text.empty() && !step.is_first && step.whole == nullptr) return std::nullopt;
    return Choice(step, {"text", text}, nullptr);
  }
  TextLogprobs logprobs(model, offset);
  if (echoes) logprobs.AddPrompt(prompt, step.scored_prompt);
  logprobs.AddGenerated(step.tokens);
  return Choice(step, {"text", text}, logprobs.ToJson());
}

}  // namespace isofuse::tools::server
