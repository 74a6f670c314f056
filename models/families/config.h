#pragma once

#include <algorithm>

#include "graph/ops.h"
#include "models/families/rope.h"
#include "models/files/name.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr int kMaxContext = 1 << 20;

// The sizes and choices of a decoder-only transformer.
struct DecoderConfig {
  int max_context() const {
    // Within a sliding window, attention is ordinary causal attention.
    return sliding_window > 0 ? std::min(sliding_window, kMaxContext) : kMaxContext;
  }

  Container container = Container::kFolder;
  int layers = 32;
  int width = 4096;
  int feed_forward = 0;
  int heads = 32;
  int kv_heads = 0;   // Until read, 0 means as many as `heads`.
  int head_size = 0;  // Until read, 0 means width / heads.
  int trained_context = 0;
  int sliding_window = 0;  // 0 for none.
  float norm_epsilon = 1e-6f;
  bool tied_head = false;  // Whether the embedding serves as the head when there is no other.
  // The biases that must be there. GGUF has no such settings: any bias that it holds is used.
  bool qkv_bias = false;
  bool attention_output_bias = false;
  bool feed_forward_bias = false;
  RopeConfig rope;
  ops::Pairing pairing = ops::Pairing::kHalves;
};

// Reads and checks the settings that all families share. `defaults` stand in for keys that a
// folder leaves out.
DecoderConfig ReadDecoderConfig(Settings& settings, const DecoderConfig& defaults);

}  // namespace isofuse
