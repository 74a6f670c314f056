#include "models/text/markers.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"

namespace isofuse {
namespace {

constexpr auto kEndMarkers = std::to_array<std::string_view>({
    "<|endoftext|>", "<|im_end|>",                             // GPT-2, Qwen, SmolLM, LFM2, Phi-4
    "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>",  // Llama
    "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>",   // Gemma
    "<|end|>",                                                 // Phi-3, Phi-4-mini
    "<|return|>", "<|call|>",                                  // gpt-oss
    "<｜end▁of▁sentence｜>", "<|EOT|>",                        // DeepSeek
    "<end_of_utterance>", "<EOT>",                             // SmolVLM, Code Llama
});

constexpr auto kOtherMarkers =
    std::to_array<std::string_view>({"<bos>", "<start_of_turn>", "<|turn>"});

bool IsNameBetween(std::string_view text, std::string_view open, std::string_view close) {
  return text.starts_with(open) && text.ends_with(close) &&
         std::ranges::any_of(text, absl::ascii_isalpha);
}

}  // namespace

bool SpellsEndMarker(std::string_view spelling) {
  return std::ranges::find(kEndMarkers, spelling) != kEndMarkers.end();
}

bool SpellsMarker(std::string_view spelling) {
  if (!spelling.starts_with('<')) return false;
  return SpellsEndMarker(spelling) || std::ranges::count(kOtherMarkers, spelling) > 0 ||
         IsNameBetween(spelling, "<|", "|>") || IsNameBetween(spelling, "<｜", "｜>");
}

std::vector<TokenId> EndMarkers(const Tokenizer& tokenizer) {
  // gpt-oss ends each message of a reply with <|end|>, and the reply with <|return|> or <|call|>.
  const bool has_messages = tokenizer.FindAdded("<|return|>") && tokenizer.FindAdded("<|call|>");
  std::vector<TokenId> tokens;
  for (const std::string_view spelling : kEndMarkers) {
    if (spelling == "<|end|>" && has_messages) continue;
    if (const auto token = tokenizer.FindAdded(spelling)) tokens.push_back(*token);
  }
  return tokens;
}

}  // namespace isofuse
