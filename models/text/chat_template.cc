#include "models/text/chat_template.h"

#include <algorithm>

#include "models/text/jinja/error.h"
#include "models/text/jinja/evaluator.h"
#include "models/text/jinja/json.h"
#include "models/text/jinja/parser.h"

namespace isofuse {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

jinja::Result ReadJson(const std::string& what, std::string_view json, Value::Type type,
                       bool from_message) {
  jinja::Result value = jinja::ParseJson(json, from_message);
  if (!value.ok()) return jinja::Error("%s: %s", what, value.status().message());
  if (value->is(type)) return value;
  return jinja::Error("%s: expected a JSON %s", what,
                      type == Value::Type::kList ? "array" : "object");
}

// Templates know a message's reasoning by several names, and transformers supplies two of them.
void AliasReasoning(Dict& message) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = message.Find(name);
    if (found == nullptr) continue;
    const Value reasoning = *found;
    if (message.Find("thinking") == nullptr) message.Set("thinking", reasoning);
    message.Set("reasoning_content", reasoning);
    return;
  }
}

jinja::Result MessageValue(const ChatMessage& message, size_t number) {
  Dict fields;
  // The role is not marked as the message's, since templates spell special tokens with it.
  fields.Set("role", Value(Text(message.role)));
  fields.Set("content", Value(Text(message.content, /*from_message=*/true)));
  if (!message.fields_json.empty()) {
    ASSIGN_OR_RETURN(const Value further,
                     ReadJson("the fields of message " + std::to_string(number),
                              message.fields_json, Value::Type::kDict, /*from_message=*/true));
    for (const auto& [key, value] : further.dict()->entries()) {
      if (key.text()->bytes() != "role") RETURN_IF_ERROR(fields.Set(key, value));
    }
  }
  Dict present;
  for (const auto& [key, value] : fields.entries()) {
    if (value.present()) RETURN_IF_ERROR(present.Set(key, value));
  }
  AliasReasoning(present);
  return Value(std::move(present));
}

absl::StatusOr<Dict> Variables(std::span<const ChatMessage> messages,
                               const ChatTemplateOptions& options) {
  Dict variables;
  variables.Set("tools", Value(nullptr));
  variables.Set("documents", Value(nullptr));
  variables.Set("add_generation_prompt", Value(options.add_generation_prompt));
  if (!options.bos_token.empty()) variables.Set("bos_token", Value(Text(options.bos_token)));
  if (!options.eos_token.empty()) variables.Set("eos_token", Value(Text(options.eos_token)));
  if (!options.arguments_json.empty()) {
    ASSIGN_OR_RETURN(const Value arguments,
                     ReadJson("the template arguments", options.arguments_json, Value::Type::kDict,
                              /*from_message=*/false));
    for (const auto& [key, value] : arguments.dict()->entries()) {
      RETURN_IF_ERROR(variables.Set(key, value));
    }
  }
  if (!options.tools_json.empty()) {
    ASSIGN_OR_RETURN(Value tools, ReadJson("the tools", options.tools_json, Value::Type::kList,
                                           /*from_message=*/false));
    variables.Set("tools", std::move(tools));
  }
  jinja::List conversation;
  for (size_t i = 0; i < messages.size(); ++i) {
    ASSIGN_OR_RETURN(conversation.items.emplace_back(), MessageValue(messages[i], i + 1));
  }
  variables.Set("messages", Value(std::move(conversation)));
  return variables;
}

// A template may put any text into an error.
absl::Status AsOneLine(const absl::Status& error) {
  constexpr size_t kMaxBytes = 400;
  std::string message(error.message());
  if (message.size() > kMaxBytes) {
    size_t end = kMaxBytes;
    while (end > 0 && (message[end] & 0xC0) == 0x80) --end;
    message = message.substr(0, end) + "...";
  }
  std::ranges::replace_if(
      message, [](unsigned char c) { return c < ' '; }, ' ');
  return absl::InvalidArgumentError(message);
}

}  // namespace

absl::StatusOr<ChatTemplate> ChatTemplate::Parse(std::string_view source) {
  absl::StatusOr<jinja::Block> program = jinja::Parse(source);
  if (!program.ok()) return AsOneLine(program.status());
  ChatTemplate parsed;
  parsed.program_ = std::make_shared<const jinja::Block>(*std::move(program));
  return parsed;
}

absl::StatusOr<RenderedChat> ChatTemplate::Render(std::span<const ChatMessage> messages,
                                                  const ChatTemplateOptions& options) const {
  ASSIGN_OR_RETURN(Dict variables, Variables(messages, options));
  const absl::StatusOr<Text> text = jinja::Render(
      *program_, std::move(variables), options.now.value_or(std::chrono::system_clock::now()));
  if (!text.ok()) return AsOneLine(text.status());
  return RenderedChat{text->bytes(), text->message_ranges()};
}

}  // namespace isofuse
