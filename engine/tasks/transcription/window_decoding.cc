#include "engine/tasks/transcription/window_decoding.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "backends/common/host_sampler.h"
#include "engine/base/errors.h"
#include "engine/tasks/transcription/token_rules.h"

namespace isofuse {
namespace {

// What follows the start token.
std::vector<TokenId> RestOfPrompt(const SpeechVocabulary& words, int language,
                                  const TranscribeOptions& options) {
  std::vector<TokenId> prompt;
  if (words.multilingual) {
    prompt.push_back(words.first_language() + language);
    prompt.push_back(options.translate ? words.translate : words.transcribe);
  }
  if (!options.timestamps) prompt.push_back(words.no_timestamps);
  return prompt;
}

int DetectLanguage(std::span<const float> logits, const SpeechVocabulary& words) {
  const TokenId first = words.first_language();
  const TokenId end = first + static_cast<int>(words.languages.size());
  return LikeliestAmong(logits, first, end).token - first;
}

// Fills in the tokens, from the logits that follow the prompt on.
absl::Status WriteTokens(SpeechProgram& program, const SpeechVocabulary& words,
                         std::span<float> logits, const TranscribeOptions& options,
                         DecodedWindow& window) {
  const int room = program.room();
  const int limit = options.max_tokens > 0 ? std::min(options.max_tokens, room) : room;
  float total = 0;
  for (int count = 1;; ++count) {
    const auto [token, logprob] =
        ChooseSpeechToken(logits, window.tokens, words, options.timestamps);
    if (!std::isfinite(logprob)) return Invalid("the model gives no finite logits; it is damaged");
    total += logprob;
    window.mean_logprob = total / static_cast<float>(count);
    if (token == words.end) return absl::OkStatus();
    window.tokens.push_back(token);
    if (count == limit) return absl::OkStatus();
    RETURN_IF_ERROR(CheckNotCancelled(options));
    ASSIGN_OR_RETURN(logits, program.Decode(token));
  }
}

}  // namespace

absl::Status CheckNotCancelled(const TranscribeOptions& options) {
  return options.stop_token.stop_requested() ? absl::CancelledError("transcribing was cancelled")
                                             : absl::OkStatus();
}

absl::StatusOr<DecodedWindow> DecodeWindow(SpeechProgram& program, const SpeechVocabulary& words,
                                           std::span<const float> spectrogram,
                                           std::optional<int> language,
                                           const TranscribeOptions& options) {
  using Clock = std::chrono::steady_clock;
  RETURN_IF_ERROR(CheckNotCancelled(options));
  const Clock::time_point started = Clock::now();
  RETURN_IF_ERROR(program.Encode(spectrogram));
  const Clock::time_point encoded = Clock::now();

  ASSIGN_OR_RETURN(std::span<float> logits, program.Decode(words.start));
  DecodedWindow window = {
      .language = language ? *language : DetectLanguage(logits, words),
      .no_speech = std::exp(SampleOnHost(logits, {.forced = words.no_speech()}, 0).logprob)};
  for (const TokenId token : RestOfPrompt(words, window.language, options)) {
    RETURN_IF_ERROR(CheckNotCancelled(options));
    ASSIGN_OR_RETURN(logits, program.Decode(token));
  }
  RETURN_IF_ERROR(WriteTokens(program, words, logits, options, window));
  window.encoder_seconds = std::chrono::duration<double>(encoded - started).count();
  window.decoder_seconds = std::chrono::duration<double>(Clock::now() - encoded).count();
  return window;
}

}  // namespace isofuse
