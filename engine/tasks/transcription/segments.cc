#include "engine/tasks/transcription/segments.h"

#include "models/families/whisper.h"

namespace isofuse {

CutWindow CutIntoSegments(std::span<const TokenId> tokens, int frames,
                          const SpeechVocabulary& words) {
  const auto is_time = [&](size_t i) { return words.IsTimestamp(tokens[i]); };
  const auto time = [&](size_t i) {
    return kWhisperStride * (tokens[i] - words.first_timestamp());
  };
  CutWindow cut = {.advance = frames};
  size_t first = 0;
  for (size_t i = 1; i < tokens.size(); ++i) {
    if (!is_time(i - 1) || !is_time(i)) continue;
    cut.segments.push_back({time(first), time(i - 1), tokens.subspan(first, i - first)});
    first = i;
  }
  const size_t last = tokens.size() - 1;
  if (cut.segments.empty()) {
    int end = frames;
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (is_time(i) && time(i) > 0) end = time(i);
    }
    cut.segments.push_back({0, end, tokens});
  } else if (last > first && is_time(last)) {
    cut.segments.push_back({time(first), time(last), tokens.subspan(first)});
  } else {
    cut.advance = cut.segments.back().end;
  }
  return cut;
}

}  // namespace isofuse
