#include "models/text/pre_tokenizers.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "models/text/word_patterns.h"

namespace isofuse {
namespace patterns {
namespace {

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {"default", {kOperators, kGpt2, kDigits, kThreeAsciiDigits}},
    {"gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais jina-de jina-es jina-v1-en "
     "jina-v2-code jina-v2-de jina-v2-es mellum roberta-bpe trillion",
     {kGpt2}},
    {.names = "mpt olmo modern-bert", .patterns = {kGpt2}, .nfc = true},
    {"smollm codeshell command-r exaone mellum2 minerva-7b refact starcoder", {kDigit, kGpt2}},
    {"falcon", {kFalconOperators, kGpt2, kThreeAsciiDigits}},

    {.names = "llama3 llama-bpe llama-v3 falcon3 falcon-h1 jina-v5-nano lfm2 midm-2.0",
     .patterns = {kLlama3},
     .ignore_merges = true,
     .adds_bos = true},
    {"dbrx chatglm-bpe smaug-bpe", {kLlama3}},
    {.names = "glm4 glm5", .patterns = {kLlama3}, .ignore_merges = true},
    {.names = "minicpm5", .patterns = {kUpToThreeDigits, kMiniCpm}, .ignore_merges = true},
    {"k2-horizon", {kK2}},

    {.names = "qwen2 deepseek-r1-qwen f2llmv2", .patterns = {kQwen2}, .nfc = true},
    {"bailingmoe bailingmoe2 domyn-edge grok-2 hunyuan kormo llada-moe megrez solar-open stablelm2",
     {kQwen2}},
    {"qwen35", {kQwen35}},
    {"laguna", {kNewLines, kQwen2}},
    {"seed-coder", {kSeed}},
    {"ufakzeka", {kUfakzeka}},

    {.names = "tekken pixtral", .patterns = {kTekken}, .ignore_merges = true, .adds_bos = true},
    {.names = "tekken-num3",
     .patterns = {kTekkenThousands},
     .ignore_merges = true,
     .adds_bos = true},
    {"gpt-4o kanana2 llama4 minimax-m2 talkie", {kO200k}},
    {.names = "granite-embed-multi-97m inkling2", .patterns = {kO200k}, .ignore_merges = true},
    {.names = "youtu", .patterns = {kYoutuScripts, kYoutu}, .ignore_merges = true},

    {"deepseek-llm",
     {kLineBreak, kDeepSeekLetters, kDeepSeekSigns, kLastSpaces, kDeepSeekScripts, kDigits}},
    {"deepseek-coder", {kLineBreak, kLetters, kPunctuation, kDeepSeekScripts, kDigit}},
    {"deepseek-v3 hunyuan-dense hy_v4 joyai-llm", {kUpToThreeDigits, kHanAndKana, kDeepSeek3}},
    {"bloom gpt3-finnish poro-chat", {kBloom}},
    {"viking", {kBloom, kDigit}},

    {.names = "gemma4 granite-embed-multi-311m", .adds_bos = true, .spells_characters = true},
    {.names = "domyn-small sarvam-moe", .patterns = {kNewLines}, .spells_characters = true},
});

}  // namespace
}  // namespace patterns

const PreTokenizer* FindPreTokenizer(std::string_view name) {
  for (const PreTokenizer& known : patterns::kPreTokenizers) {
    const std::vector<std::string> names = absl::StrSplit(std::string(known.names), ' ');
    if (std::ranges::count(names, name) > 0) return &known;
  }
  return nullptr;
}

}  // namespace isofuse
