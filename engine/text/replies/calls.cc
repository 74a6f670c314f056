#include "engine/text/replies/calls.h"

#include <algorithm>
#include <optional>
#include <random>
#include <utility>

#include "engine/text/replies/arguments.h"
#include "models/text/jinja/json.h"
#include "models/text/jinja/printing.h"

namespace isofuse {
namespace {

using jinja::Dict;
using Json = jinja::Value;

// Takes `literal`, or nothing. White space may differ, and may stand around punctuation.
bool TakeLoosely(std::string_view& text, std::string_view literal) {
  std::string_view rest = text;
  for (const char byte : literal) {
    if (kWhiteSpace.find(byte) != std::string_view::npos) continue;
    TakeSpace(rest);
    if (!Take(rest, {&byte, 1})) return false;
  }
  text = rest;
  return true;
}

std::string TakeWord(std::string_view& text) {
  TakeSpace(text);
  std::string word(text.substr(0, text.find_first_of(" \t\r\n\"<>[](){}")));
  text.remove_prefix(word.size());
  return word;
}

// The longest of the tools' names that comes next, or any word if no tools were offered.
Tool TakeName(std::string_view& text, const std::vector<Tool>& tools) {
  if (tools.empty()) return {TakeWord(text)};
  TakeSpace(text);
  Tool named;
  for (const Tool& tool : tools) {
    if (tool.name.size() > named.name.size() && text.starts_with(tool.name)) named = tool;
  }
  text.remove_prefix(named.name.size());
  return named;
}

std::optional<ToolCall> TakeForm(std::string_view& text, std::string_view form,
                                 const ReplyFormat& format) {
  std::string_view rest = text;
  ToolCall call;
  Tool tool;
  for (const auto [literal, field] : PiecesOf(form)) {
    if (!TakeLoosely(rest, literal)) return std::nullopt;
    if (field == 'I') call.id = TakeWord(rest);
    if (field == 'N') tool = TakeName(rest, format.tools);
    if (field != 'A') continue;
    std::optional<std::string> json = TakeArguments(rest, format.calls->arguments, tool.parameters);
    if (tool.name.empty() || !json) return std::nullopt;
    call.arguments_json = *std::move(json);
  }
  call.name = std::move(tool.name);
  text = rest;
  return call;
}

std::optional<ToolCall> TakeCall(std::string_view& text, const ReplyFormat& format) {
  for (const std::string_view form : format.calls->forms) {
    if (std::optional<ToolCall> call = TakeForm(text, form, format)) return call;
  }
  return std::nullopt;
}

Json TextValue(std::string_view text) { return Json(jinja::Text(text)); }

absl::StatusOr<std::string> SpellArguments(Json arguments, ArgumentSyntax syntax) {
  if (arguments.text()) arguments = jinja::ParseJson(arguments.text()->bytes()).value_or(Json());
  if (!arguments.dict()) arguments = Json(Dict());
  if (syntax == ArgumentSyntax::kJson) {
    ASSIGN_OR_RETURN(const jinja::Text json, jinja::ToJson(arguments, {}));
    return json.bytes();
  }
  if (syntax != ArgumentSyntax::kPython) {
    return absl::InvalidArgumentError("the chat template does not show the model its tool calls");
  }
  std::string text = "(";
  for (const auto& [name, value] : arguments.dict()->entries()) {
    ASSIGN_OR_RETURN(const jinja::Text spelled,
                     value.text() ? jinja::ToJson(value, {}) : jinja::ToText(value));
    text += (text.size() > 1 ? ", " : "") + name.text()->bytes() + "=" + spelled.bytes();
  }
  return text + ")";
}

}  // namespace

std::vector<ToolCall> TakeCalls(std::string_view& text, const ReplyFormat& format) {
  const CallStyle& style = *format.calls;
  std::vector<ToolCall> calls;
  std::string_view rest = text;
  while (TakeLoosely(rest, calls.empty() ? style.before : style.between)) {
    std::optional<ToolCall> call = TakeCall(rest, format);
    if (!call) break;
    calls.push_back(*std::move(call));
    text = rest;
  }
  if (!calls.empty()) TakeLoosely(text, style.after);
  return calls;
}

void AssignIds(std::vector<ToolCall>& calls, std::span<const TokenId> tokens) {
  std::seed_seq seed(tokens.begin(), tokens.end());
  std::mt19937_64 random(seed);
  for (ToolCall& call : calls) {
    if (!call.id.empty()) continue;
    while (call.id.size() < kIdSize) call.id += kIdLetters[random() % kIdLetters.size()];
  }
}

absl::StatusOr<std::string> WithReplyFields(std::string_view fields_json, const Completion& reply) {
  ASSIGN_OR_RETURN(Json fields, jinja::ParseJson(fields_json.empty() ? "{}" : fields_json));
  if (!reply.reasoning.empty()) {
    fields = fields.With("reasoning_content", TextValue(reply.reasoning));
  }
  jinja::List calls;
  for (const auto& [id, name, json] : reply.tool_calls) {
    const Json arguments = jinja::ParseJson(json).value_or(TextValue(json));
    calls.items.push_back(
        Json()
            .With("id", TextValue(id))
            .With("type", TextValue("function"))
            .With("function", Json().With("name", TextValue(name)).With("arguments", arguments)));
  }
  if (!calls.items.empty()) fields = fields.With("tool_calls", Json(std::move(calls)));
  ASSIGN_OR_RETURN(const jinja::Text json, jinja::ToJson(fields, {}));
  return fields.truthy() ? json.bytes() : "";
}

absl::Status WriteCallsIntoContent(const CallStyle& style, ChatMessage& message) {
  if (message.fields_json.empty()) return absl::OkStatus();
  const Json calls = jinja::ParseJson(message.fields_json).value_or(Json()).Field("tool_calls");
  if (!calls.list() || !calls.truthy()) return absl::OkStatus();
  ASSIGN_OR_RETURN(message, WithPlainContent(message));
  std::string& content = message.content;
  const auto write_own = [&](std::string_view text) {
    message.markers.push_back({content.size(), content.size() + text.size()});
    content += text;
  };
  for (const Json& call : calls.list()->items) {
    const Json function = call.Field("function").dict() ? call.Field("function") : call;
    ASSIGN_OR_RETURN(const jinja::Text name, jinja::ToText(function.Field("name")));
    ASSIGN_OR_RETURN(const std::string arguments,
                     SpellArguments(function.Field("arguments"), style.arguments));
    write_own(&call == calls.list()->items.data() ? style.before : style.between);
    for (const auto [literal, field] : PiecesOf(*style.forms.begin())) {
      write_own(literal);
      if (field != 0) content += field == 'N' ? name.bytes() : arguments;
    }
  }
  write_own(style.after);
  return absl::OkStatus();
}

}  // namespace isofuse
