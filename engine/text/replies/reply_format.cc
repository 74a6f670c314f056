#include "engine/text/replies/reply_format.h"

#include <algorithm>
#include <utility>

#include "models/text/jinja/json.h"

namespace isofuse {
namespace {

using Json = jinja::Value;

// A prompt may end by opening the reasoning, or by closing it to say that there is to be none.
Section StartOfNewTurn(const ReasoningStyle& style, const RenderedChat& prompt) {
  std::string_view own = prompt.text;
  if (!prompt.caller_ranges.empty()) own.remove_prefix(prompt.caller_ranges.back().end);
  own = own.substr(0, own.find_last_not_of(" \n") + 1);
  if (own.ends_with(*style.opens.begin())) return Section::kReasoning;
  return own.ends_with(style.close) && style.content_open.empty() ? Section::kReasoned
                                                                  : Section::kStart;
}

Section StartWithinMessage(const ReasoningStyle& style, const RenderedChat& prompt) {
  if (prompt.caller_ranges.empty()) return Section::kContent;
  const std::string_view last =
      std::string_view(prompt.text).substr(prompt.caller_ranges.back().begin);
  const size_t open = last.rfind(*style.opens.begin());
  const bool is_open = open != last.npos && last.find(style.close, open) == last.npos;
  return is_open ? Section::kReasoning : Section::kContent;
}

absl::StatusOr<Json> ParametersOf(const Json& function) {
  Json given = function.Field("parameters");
  const Json strict = function.Field("strict");
  if (strict.present() && !strict.truthy()) return jinja::ParseJson(R"({"type": "object"})");
  if (!given.truthy()) {
    return jinja::ParseJson(R"({"type": "object", "additionalProperties": false})");
  }
  if (!given.dict() || given.Field("type").defined()) return given;
  return given.With("type", Json(jinja::Text("object")));
}

absl::StatusOr<std::vector<Tool>> ReadTools(std::string_view tools_json) {
  std::vector<Tool> tools;
  if (tools_json.empty()) return tools;
  ASSIGN_OR_RETURN(const Json list, jinja::ParseJson(tools_json));
  if (!list.list()) return tools;
  for (const Json& entry : list.list()->items) {
    const Json function = entry.Field("function").dict() ? entry.Field("function") : entry;
    const Json name = function.Field("name");
    if (!name.text() || !name.truthy()) continue;
    ASSIGN_OR_RETURN(Json parameters, ParametersOf(function));
    tools.push_back({name.text()->bytes(), std::move(parameters)});
  }
  return tools;
}

}  // namespace

absl::StatusOr<ReplyFormat> MakeReplyFormat(const ChatTemplate& chat_template,
                                            const RenderedChat& prompt, bool continues,
                                            std::string_view tools_json) {
  ReplyFormat format = {.reasoning = FindReasoningStyle(chat_template),
                        .calls = FindCallStyle(chat_template),
                        .tools_json = std::string(tools_json),
                        .start = continues ? Section::kContent : Section::kStart,
                        .template_takes_calls = chat_template.Mentions("tool_calls"),
                        .continues_text = continues};
  ASSIGN_OR_RETURN(format.tools, ReadTools(tools_json));
  // Unless tools were offered, JSON that merely looks like a call is content.
  if (format.calls != nullptr && format.calls->marker.empty() && format.tools.empty() &&
      format.reasoning == nullptr) {
    format.calls = nullptr;
  }
  if (format.reasoning != nullptr) {
    format.start = (continues ? StartWithinMessage : StartOfNewTurn)(*format.reasoning, prompt);
  }
  return format;
}

}  // namespace isofuse
