#include "engine/tasks/transcription/token_rules.h"

#include <algorithm>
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

void Ban(std::span<float> logits, TokenId first, TokenId end) {
  if (first < end) std::ranges::fill(logits.subspan(first, end - first), kBanned);
}

}  // namespace

void ApplySpeechRules(std::span<float> logits, std::span<const TokenId> written,
                      const SpeechVocabulary& words, bool timestamps) {
  const int size = static_cast<int>(logits.size());
  const TokenId first_timestamp = words.first_timestamp();
  for (const TokenId token : words.suppressed) logits[token] = kBanned;
  if (written.empty()) {
    for (const TokenId token : words.suppressed_first) logits[token] = kBanned;
  }
  if (!timestamps) return Ban(logits, first_timestamp, size);

  const Allowed allowed = AllowedAfter(written, words, size);
  Ban(logits, 0, allowed.first_other);
  Ban(logits, allowed.others_end, allowed.first_timestamp);
  Ban(logits, allowed.timestamps_end, size);
  if (allowed.first_timestamp >= allowed.timestamps_end) return;
  const float all_timestamps = SampleOnHost(logits.subspan(first_timestamp), {}, 0).log_normalizer;
  const std::span<float> others = logits.first(first_timestamp);
  if (all_timestamps > others[SampleOnHost(others, {}, 0).token]) Ban(logits, 0, first_timestamp);
}

}  // namespace isofuse
