#include "models/text/chat_variables.h"

#include <algorithm>
#include <array>

#include "models/text/jinja/error.h"
#include "models/text/jinja/json.h"
#include "models/text/jinja/printing.h"

namespace isofuse {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

// Templates spell tokens with these, as in '<|' + role + '|>'. Any other role stays text.
constexpr auto kRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "model", "tool", "ipython", "observation"});

jinja::Result ReadJson(const std::string& what, std::string_view json, Value::Type type) {
  jinja::Result value = jinja::ParseJson(json);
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

Text ContentOf(const ChatMessage& message) {
  const std::string_view content = message.content;
  Text text;
  for (const auto [begin, end] : message.markers) {
    if (begin < text.size() || end < begin || end > content.size()) break;
    text.Append(content.substr(text.size(), begin - text.size()), /*from_caller=*/true);
    text.Append(content.substr(begin, end - begin));
  }
  text.Append(content.substr(text.size()), /*from_caller=*/true);
  return text;
}

// Nothing unless `content` is a list of text parts.
std::optional<Text> JoinParts(const Value& content) {
  if (!content.list()) return std::nullopt;
  Text joined;
  for (const Value& part : content.list()->items) {
    const Value type = part.Field("type");
    const Value text = part.Field("text");
    if (!type.text() || type.text()->bytes() != "text" || !text.text()) return std::nullopt;
    joined.Append(*text.text());
  }
  return joined;
}

Value WithParsedArguments(const Value& call) {
  const Value function = call.Field("function");
  const Value arguments = function.Field("arguments");
  if (!arguments.text()) return call;
  const jinja::Result parsed =
      arguments.truthy() ? jinja::ParseJson(arguments.text()->bytes()) : Value(Dict());
  if (!parsed.ok() || !parsed->dict()) return call;
  return call.With("function", function.With("arguments", *parsed));
}

absl::StatusOr<Dict> ReadMessage(const ChatMessage& message, size_t number) {
  if (message.content.size() > jinja::kMaxTextBytes) {
    return jinja::Error("message %d is longer than %d bytes", number, jinja::kMaxTextBytes);
  }
  Dict fields;
  fields.Set("role", Value(Text(message.role, std::ranges::count(kRoles, message.role) == 0)));
  fields.Set("content", Value(ContentOf(message)));
  if (!message.fields_json.empty()) {
    ASSIGN_OR_RETURN(const Value further,
                     ReadJson("the fields of message " + std::to_string(number),
                              message.fields_json, Value::Type::kDict));
    for (const auto& [key, value] : further.dict()->entries()) {
      if (key.text()->bytes() != "role") RETURN_IF_ERROR(fields.Set(key, value));
    }
  }
  Dict present;
  for (const auto& [key, value] : fields.entries()) {
    if (value.present()) RETURN_IF_ERROR(present.Set(key, value));
  }
  AliasReasoning(present);
  return present;
}

// Returns whether its content came as text parts.
bool Reshape(Dict& message, MessageForm form) {
  const Value* content = message.Find("content");
  const std::optional<Text> joined = content != nullptr ? JoinParts(*content) : std::nullopt;
  if (form.plain_content && (content == nullptr || joined)) {
    message.Set("content", Value(joined.value_or(Text())));
  }
  const Value* calls = message.Find("tool_calls");
  if (form.parsed_arguments && calls != nullptr && calls->list()) {
    jinja::List parsed = *calls->list();
    for (Value& call : parsed.items) call = WithParsedArguments(call);
    message.Set("tool_calls", Value(std::move(parsed)));
  }
  return joined.has_value();
}

absl::Status AddEnding(Dict& message, std::string_view ending) {
  Reshape(message, {.plain_content = true});
  const Text* content = message.Find("content")->text();
  if (content == nullptr) return jinja::Error("the final message has no text to continue");
  Text longer = *content;
  longer.Append(ending);
  message.Set("content", Value(std::move(longer)));
  return absl::OkStatus();
}

absl::StatusOr<Dict> SettingVariables(const ChatTemplateOptions& options) {
  Dict variables;
  variables.Set("tools", Value(nullptr));
  variables.Set("documents", Value(nullptr));
  variables.Set("add_generation_prompt", Value(options.ending == ChatEnding::kOpenNewTurn));
  if (!options.bos_token.empty()) variables.Set("bos_token", Value(Text(options.bos_token)));
  if (!options.eos_token.empty()) variables.Set("eos_token", Value(Text(options.eos_token)));
  if (!options.arguments_json.empty()) {
    ASSIGN_OR_RETURN(const Value arguments, ReadJson("the template arguments",
                                                     options.arguments_json, Value::Type::kDict));
    for (const auto& [key, value] : arguments.dict()->entries()) {
      RETURN_IF_ERROR(variables.Set(key, value));
    }
  }
  if (!options.tools_json.empty()) {
    ASSIGN_OR_RETURN(Value tools, ReadJson("the tools", options.tools_json, Value::Type::kList));
    variables.Set("tools", std::move(tools));
  }
  return variables;
}

}  // namespace

absl::StatusOr<ChatMessage> WithPlainContent(const ChatMessage& message) {
  ASSIGN_OR_RETURN(Dict fields, ReadMessage(message, 1));
  Reshape(fields, {.plain_content = true});
  ASSIGN_OR_RETURN(const Text content, jinja::ToText(*fields.Find("content")));
  Dict others;
  for (const auto& [key, value] : fields.entries()) {
    const std::string& name = key.text()->bytes();
    if (name != "role" && name != "content") others.Set(name, value);
  }
  if (others.entries().empty()) return ChatMessage{message.role, content.bytes()};
  ASSIGN_OR_RETURN(const Text json, jinja::ToJson(Value(std::move(others)), {}));
  return ChatMessage{message.role, content.bytes(), json.bytes()};
}

absl::StatusOr<ChatVariables> MakeVariables(std::span<const ChatMessage> messages,
                                            const ChatTemplateOptions& options, MessageForm form,
                                            std::string_view ending) {
  ChatVariables made;
  ASSIGN_OR_RETURN(made.variables, SettingVariables(options));
  jinja::List conversation;
  for (size_t i = 0; i < messages.size(); ++i) {
    ASSIGN_OR_RETURN(Dict message, ReadMessage(messages[i], i + 1));
    if (i + 1 == messages.size() && !ending.empty()) RETURN_IF_ERROR(AddEnding(message, ending));
    made.has_parts |= Reshape(message, form);
    conversation.items.emplace_back(std::move(message));
  }
  made.variables.Set("messages", Value(std::move(conversation)));
  return made;
}

}  // namespace isofuse
