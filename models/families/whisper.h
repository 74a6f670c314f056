// Whisper: an encoder over the fixed rows of a spectrogram and a decoder over tokens, in one graph.
#pragma once

#include "graph/status.h"
#include "models/families/family.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr const char* kWhisperName = "whisper";

// Spectrogram frames to each position of the encoder, and so to each timestamp.
inline constexpr int kWhisperStride = 2;

// The graph's input is one window of the spectrogram. Its outputs are the logits and the encoder's
// states.
absl::StatusOr<Recipe> ReadWhisper(Settings& model, Settings& preprocessor);

}  // namespace isofuse
