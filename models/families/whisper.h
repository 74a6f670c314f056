// Whisper: an encoder over the fixed rows of a spectrogram and a decoder over tokens, in one graph.
#pragma once

#include "graph/graph.h"
#include "graph/status.h"
#include "models/files/settings.h"
#include "models/files/tensors.h"
#include "models/graph_options.h"

namespace isofuse {

inline constexpr const char* kWhisperName = "whisper";

// Spectrogram frames to each position of the encoder, and so to each timestamp.
inline constexpr int kWhisperStride = 2;

// The defaults are those of transformers.
struct WhisperConfig {
  struct Stack {
    int positions = 0;
    int layers = 4;
    int heads = 6;
    int feed_forward = 1536;
  };

  int width = 384;
  int mel_bins = 80;
  Stack encoder = {.positions = 1500};
  Stack decoder = {.positions = 448};
  bool tied_head = true;
};

absl::StatusOr<WhisperConfig> ReadWhisperConfig(Settings& model, Settings& preprocessor);

// The input is one window of the spectrogram. The outputs are the logits and the encoder's states.
absl::StatusOr<Graph> BuildWhisper(const WhisperConfig& config, Tensors tensors, int context,
                                   GraphOptions options);

}  // namespace isofuse
