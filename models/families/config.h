#pragma once

#include <optional>
#include <vector>

#include "graph/ops.h"
#include "models/families/rope.h"
#include "models/families/tensor_names.h"
#include "models/files/name.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr int kMaxContext = 1 << 20;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxWidth = 1 << 20;

struct ExpertsConfig {
  int count = 0;  // 0 for a dense model.
  int used = 0;   // By each token.
  int feed_forward = 0;
  bool renormalise = false;  // Whether the chosen experts' shares add up to 1.
};

// The sizes and choices of a decoder-only transformer.
struct DecoderConfig {
  int WindowOf(int layer) const {
    return full_layers.empty() || !full_layers[layer] ? sliding_window : 0;
  }

  Container container = Container::kFolder;
  int layers = 32;
  int width = 4096;
  int feed_forward = 0;
  int heads = 32;
  int kv_heads = 0;   // Until read, 0 means as many as `heads`.
  int head_size = 0;  // Until read, 0 means width / heads.
  int trained_context = 0;
  int sliding_window = 0;         // 0 for none.
  std::vector<bool> full_layers;  // Empty, or for each layer whether it does without the window.
  float norm_epsilon = 1e-6f;
  bool tied_head = false;  // Whether the embedding serves as the head when there is no other.
  // The biases that must be there. GGUF has no such settings: any bias that it holds is used.
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool feed_forward_bias = false;
  ops::Activation activation = ops::Activation::kSilu;
  ExpertsConfig experts;

  RopeConfig rope;
  std::optional<RopeConfig> window_rope;  // For layers with the window, if theirs differs.
  ops::Pairing pairing = ops::Pairing::kHalves;
  std::optional<Name> position_table;  // Learnt positions, in place of RoPE.

  float embedding_scale = 1;
  float gain_offset = 0;      // Added to the gains of every norm.
  int attention_divisor = 0;  // Scores are divided by its root; 0 means the head size.
  float attention_cap = 0;    // 0 for none, as for the next.
  float logit_cap = 0;

  bool layer_norms = false;  // In place of RMS norms.
  bool transposed = false;   // Whether the layers' matrices are stored with a row for each input.
  Name embedding = tensor::kEmbedding;
  Name output_norm = tensor::kOutputNorm;
};

// Reads and checks the settings that Llama's descendants share. `defaults` stand in for keys that a
// folder leaves out, and say which activation, experts and second RoPE the family has.
DecoderConfig ReadDecoderConfig(Settings& settings, const DecoderConfig& defaults);

// Reads a size into `value`, whose default it replaces. If it is then 0, `implied` applies.
void ReadSize(Settings& settings, Name name, int limit, int& value, int implied = 0);

// Reads a number that is positive or, if `may_be_off`, null or 0.
void ReadPositive(Settings& settings, Name name, float& value, bool may_be_off = false);

// Reads the sliding window, and the layers that do without it: those that the configuration lists
// as such, or else the first `leading` and every one whose number, from 1, `period` divides.
void ReadWindow(Settings& settings, DecoderConfig& config, int leading = 0, int period = 0);

}  // namespace isofuse
