#include "engine/text/replies/conventions.h"

namespace isofuse {
namespace {

// In both tables, the first style whose signature a template holds is that template's.
constexpr auto kReasoningStyles = std::to_array<ReasoningStyle>({
    // gpt-oss's Harmony. Its template takes a remark before a call for reasoning, and so do we.
    {.signature = "<|channel|>analysis",
     .opens = {"<|channel|>analysis<|message|>", "<|channel|>commentary<|message|>"},
     .close = "<|end|><|start|>assistant",
     .content_open = "<|channel|>final<|message|>"},
    // Gemma 4
    {.signature = "<|channel>thought", .opens = {"<|channel>thought"}, .close = "<channel|>"},
    // Mistral
    {.signature = "[/THINK]", .opens = {"[THINK]"}, .close = "[/THINK]"},
    // Qwen, DeepSeek-R1, LFM2, SmolLM3
    {.signature = "think>", .opens = {"<think>"}, .close = "</think>"},
});

constexpr Spellings kMistralListed = {R"({"name": "$N", "arguments": $A})",
                                      R"({"name": "$N", "arguments": $A, "id": "$I"})"};

constexpr auto kCallStyles = std::to_array<CallStyle>({
    // Harmony
    {.signature = "<|channel|>commentary",
     .forms = {"<|channel|>commentary to=functions.$N <|constrain|>json<|message|>$A",
               "<|channel|>commentary to=functions.$N json<|message|>$A",
               " to=functions.$N<|channel|>commentary <|constrain|>json<|message|>$A",
               " to=functions.$N<|channel|>commentary json<|message|>$A"},
     .one_call = true},
    // Gemma 4
    {.signature = "<|tool_call>call:",
     .marker = "<|tool_call>",
     .forms = {"<|tool_call>call:$N$A<tool_call|>"},
     .arguments = ArgumentSyntax::kGemma},
    // Qwen3-Coder, Qwen3.5
    {.signature = kXmlName,
     .marker = "<tool_call>",
     .forms = {"<tool_call>\n<function=$N>\n$A</function>\n</tool_call>"},
     .between = "\n",
     .arguments = ArgumentSyntax::kXml},
    // Qwen2.5, Qwen3, Hermes
    {.signature = "<tool_call>",
     .marker = "<tool_call>",
     .forms = {"<tool_call>\n{\"name\": \"$N\", \"arguments\": $A}\n</tool_call>"},
     .between = "\n"},
    // Mistral Small 3.2 and later
    {.signature = "[ARGS]",
     .marker = "[TOOL_CALLS]",
     .forms = {"[TOOL_CALLS]$N[ARGS]$A", "[TOOL_CALLS]$N[CALL_ID]$I[ARGS]$A"}},
    // Mistral-Nemo and earlier, of which those with SentencePiece write a space
    {.signature = "[TOOL_CALLS] [",
     .marker = "[TOOL_CALLS]",
     .before = "[TOOL_CALLS] [",
     .forms = kMistralListed,
     .between = ", ",
     .after = "]"},
    {.signature = "[TOOL_CALLS]",
     .marker = "[TOOL_CALLS]",
     .before = "[TOOL_CALLS][",
     .forms = kMistralListed,
     .between = ", ",
     .after = "]"},
    // Llama 3
    {.signature = R"("parameters": dictionary of argument name)",
     .forms = {R"({"name": "$N", "parameters": $A})",
               R"({"type": "function", "name": "$N", "parameters": $A})",
               R"(<|python_tag|>{"name": "$N", "parameters": $A})",
               R"(<|python_tag|>{"type": "function", "name": "$N", "parameters": $A})"},
     .one_call = true},
    // LFM2
    {.signature = "List of tools: ",
     .marker = "<|tool_call_start|>",
     .before = "<|tool_call_start|>[",
     .forms = {"$N$A"},
     .between = ", ",
     .after = "]<|tool_call_end|>",
     .arguments = ArgumentSyntax::kPython},
    // DeepSeek-R1
    {.signature = "<｜tool▁calls▁begin｜>",
     .marker = "<｜tool▁calls▁begin｜>",
     .before = "<｜tool▁calls▁begin｜>",
     .forms =
         {"<｜tool▁call▁begin｜>function<｜tool▁sep｜>$N\n```json\n$A\n```<｜tool▁call▁end｜>"},
     .between = "\n",
     .after = "<｜tool▁calls▁end｜>"},
});

template <typename Style>
const Style* FindStyle(std::span<const Style> styles, const ChatTemplate& chat_template) {
  const auto found = std::ranges::find_if(
      styles, [&](const Style& style) { return chat_template.Mentions(style.signature); });
  return found == styles.end() ? nullptr : &*found;
}

}  // namespace

std::vector<std::string_view> CallStyle::Openers() const {
  if (!marker.empty()) return {marker};
  std::vector<std::string_view> openers;
  for (const std::string_view form : forms) {
    openers.push_back(form.substr(0, form.find('$')).substr(form.find_first_not_of(' ')));
  }
  return openers;
}

std::vector<FormPiece> PiecesOf(std::string_view form) {
  std::vector<FormPiece> pieces;
  for (size_t field = form.find('$'); field != std::string_view::npos; field = form.find('$')) {
    pieces.push_back({form.substr(0, field), form[field + 1]});
    form.remove_prefix(field + 2);
  }
  pieces.push_back({form});
  return pieces;
}

std::span<const ReasoningStyle> ReasoningStyles() { return kReasoningStyles; }
std::span<const CallStyle> CallStyles() { return kCallStyles; }

const ReasoningStyle* FindReasoningStyle(const ChatTemplate& chat_template) {
  return FindStyle(ReasoningStyles(), chat_template);
}

const CallStyle* FindCallStyle(const ChatTemplate& chat_template) {
  return FindStyle(CallStyles(), chat_template);
}

}  // namespace isofuse
