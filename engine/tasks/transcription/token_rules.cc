#include "engine/tasks/transcription/token_rules.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "backends/common/host_sampler.h"

namespace isofuse {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

// The rules leave one range of other tokens and one of timestamps. Either may be empty.
struct Allowed {
  TokenId first_other;
  TokenId others_end;
  TokenId first_timestamp;
  TokenId timestamps_end;
};

Allowed AllowedAfter(std::span<const TokenId> written, const SpeechVocabulary& words, int size) {
  if (written.empty()) {
    return {0, 0, words.first_timestamp(), std::min(words.latest_first_timestamp + 1, size)};
  }
  const auto backwards = std::views::reverse(written);
  const auto latest =
      std::ranges::find_if(backwards, [&](TokenId t) { return words.IsTimestamp(t); });
  if (latest != backwards.begin()) return {0, words.no_timestamps, *latest + 1, size};
  const bool opens = written.size() == 1 || words.IsTimestamp(backwards[1]);
  return opens ? Allowed{0, words.no_timestamps, size, size}
               : Allowed{words.end, words.no_timestamps, *latest, size};
}

}  // namespace

SpeechChoice LikeliestAmong(std::span<const float> logits, TokenId first, TokenId end) {
  if (first == end) return {first, kBanned};
  const Choice choice = SampleOnHost(logits.subspan(first, end - first), {}, 0);
  return {first + choice.token, choice.logprob};
}

SpeechChoice ChooseSpeechToken(std::span<float> logits, std::span<const TokenId> written,
                               const SpeechVocabulary& words, bool timestamps) {
  for (const TokenId token : words.suppressed) logits[token] = kBanned;
  if (written.empty()) {
    for (const TokenId token : words.suppressed_first) logits[token] = kBanned;
  }
  if (!timestamps) return LikeliestAmong(logits, 0, words.first_timestamp());

  const Allowed allowed = AllowedAfter(written, words, static_cast<int>(logits.size()));
  const SpeechChoice other = LikeliestAmong(logits, allowed.first_other, allowed.others_end);
  const SpeechChoice time = LikeliestAmong(logits, allowed.first_timestamp, allowed.timestamps_end);
  if (time.logprob == kBanned) return other;
  if (other.logprob == kBanned) return time;
  // The logarithm of all timestamps' probability over that of the other token.
  const float lead = logits[time.token] - time.logprob - logits[other.token];
  if (lead > 0) return time;
  return {other.token, -std::log(std::exp(-other.logprob) + std::exp(lead))};
}

}  // namespace isofuse
