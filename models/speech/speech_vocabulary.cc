#include "models/speech/speech_vocabulary.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string_view>

namespace isofuse {
namespace {

constexpr int kEnglishOnlySize = 51864;

// The markers are found by their spelling, since fine-tuned models often lack the settings that
// name them.
void FindMarkers(const Tokenizer& tokenizer, int size, Settings& model, SpeechVocabulary& words) {
  const auto find = [&](const char* spelling) {
    const std::optional<TokenId> token = tokenizer.FindAdded(spelling);
    if (!token) model.Refuse("Whisper needs the token ", spelling, ", which the tokenizer lacks");
    return token.value_or(0);
  };
  words.end = find("<|endoftext|>");
  words.start = find("<|startoftranscript|>");
  words.translate = find("<|translate|>");
  words.transcribe = find("<|transcribe|>");
  words.no_timestamps = find("<|notimestamps|>");
  const std::array order = {
      words.end,        words.start,       words.first_language(),  words.translate,
      words.transcribe, words.no_speech(), words.first_timestamp(), size};
  if (std::ranges::adjacent_find(order, std::greater_equal()) != order.end()) {
    model.Refuse("the tokenizer's markers are not in Whisper's order within ", size, " tokens");
  }
}

std::vector<std::string> LanguageCodes(const Tokenizer& tokenizer, const SpeechVocabulary& words) {
  if (!words.multilingual) return {"en"};
  std::vector<std::string> codes;
  for (TokenId token = words.first_language(); token < words.translate; ++token) {
    std::string& code = codes.emplace_back(tokenizer.Bytes(token));
    std::erase_if(code, [](char c) { return c == '<' || c == '|' || c == '>'; });
  }
  return codes;
}

}  // namespace

absl::StatusOr<SpeechVocabulary> ReadSpeechVocabulary(const Tokenizer& tokenizer, int size,
                                                      Settings& model, Settings& generation) {
  SpeechVocabulary words;
  FindMarkers(tokenizer, size, model, words);
  RETURN_IF_ERROR(model.status());
  words.multilingual =
      generation.Find<bool>({.folder = "is_multilingual"}).value_or(size != kEnglishOnlySize);
  words.languages = LanguageCodes(tokenizer, words);

  const auto read_tokens = [&](std::string_view key) {
    std::vector<TokenId> tokens = (generation.Has({key}) ? generation : model).FindList<int>(key);
    std::erase_if(tokens, [&](TokenId token) { return token < 0 || token >= size; });
    return tokens;
  };
  words.suppressed = read_tokens("suppress_tokens");
  words.suppressed_first = read_tokens("begin_suppress_tokens");
  const int latest = generation.Find<int>({.folder = "max_initial_timestamp_index"}).value_or(size);
  words.latest_first_timestamp = words.first_timestamp() + std::clamp(latest, 0, size);
  RETURN_IF_ERROR(model.status());
  RETURN_IF_ERROR(generation.status());
  return words;
}

}  // namespace isofuse
