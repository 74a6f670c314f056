// Whisper's front end, as transformers' WhisperFeatureExtractor computes it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace isofuse {

inline constexpr int kMelSampleRate = 16000;
inline constexpr int kMelFrameSamples = 400;
inline constexpr int kMelHop = 160;  // Samples from one frame to the next.

// A row of `bins` for each whole hop of `samples`, which zeros first lengthen to `least_frames`, at
// least 2. The loudest bin of all sets a floor for the rest, so this takes a whole recording.
std::vector<float> LogMel(std::span<const float> samples, int bins, size_t least_frames);

}  // namespace isofuse
