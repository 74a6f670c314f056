// The sizes and choices of a transformer, layer by layer, and how they are read.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/ops.h"
#include "models/blocks/rope.h"
#include "models/files/name.h"
#include "models/files/settings.h"

namespace isofuse {

inline constexpr int kMaxContext = 1 << 20;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;
inline constexpr int kMaxHeadSize = 1024;
inline constexpr int kMaxWidth = 1 << 20;

struct NormConfig {
  float epsilon = 1e-6f;
  float gain_offset = 0;  // Added to the stored gains.
  bool centred = false;   // A layer norm, with a bias, in place of an RMS norm.
};

struct AttentionConfig {
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int window = 0;  // 0 for none, as for the next.
  float soft_cap = 0;
  int divisor = 0;  // Scores are divided by its root; 0 means the head size.
  std::optional<RopeConfig> rope;
  bool normed_heads = false;  // Of the queries and keys.
  bool sinks = false;         // A logit for each head, which takes a share of its softmax.
  bool qkv_bias = false;
  bool output_bias = false;
  bool interleaved_in_gguf = false;  // Whether the converter pairs up the halves of Q and K heads.
};

struct FeedForwardConfig {
  int width = 0;
  ops::Activation activation = ops::Activation::kSilu;
  bool bias = false;
};

struct ExpertsConfig {
  int count = 0;  // 0 for none.
  int used = 0;   // By each token.
  int width = 0;
  bool renormalise = true;  // Whether the chosen experts' shares add up to 1.
};

struct LayerConfig {
  int index = 0;
  int width = 0;
  NormConfig norm;
  bool recurrent = false;  // Whether a block of the family's own takes the place of attention.
  AttentionConfig attention;
  FeedForwardConfig feed_forward;
  ExpertsConfig experts;
};

struct DecoderConfig {
  int width() const { return layers.front().width; }

  std::vector<LayerConfig> layers;  // Never empty.
  int draft_layers = 0;             // Those after them in a GGUF, which are left out.
  int trained_context = 0;
  bool tied_head = false;  // Whether the embedding serves as the head when there is no other.
  float embedding_scale = 1;
  float logit_cap = 0;  // 0 for none.
};

// What a family's folders mean by leaving a key out, as in its configuration class in transformers.
struct DecoderDefaults {
  int layers = 32;
  int width = 4096;
  int feed_forward = 0;  // 0 if there is no such key, as every layer has experts.
  int heads = 32;
  int kv_heads = 0;   // 0 means as many as `heads`.
  int head_size = 0;  // 0 means width / heads.
  int trained_context = 0;
  float norm_epsilon = 1e-6f;
  bool tied_head = false;
  ops::Activation activation = ops::Activation::kSilu;
  ExpertsConfig experts;  // A width of 0 means that of the feed-forward block.
  RopeDefaults rope;
  bool is_assistant = false;  // If so, the draft layers of a GGUF are the ones to read.
};

// Reads and checks the settings that Llama's descendants share. A layer without key-value heads is
// recurrent.
DecoderConfig ReadDecoderConfig(Settings& settings, DecoderDefaults defaults);

// Reads a size into `value`, whose default it replaces. If it is then 0, `implied` applies.
void ReadSize(Settings& settings, Name name, int limit, int& value, int implied = 0);

// Reads a number that is positive or, if `may_be_off`, null or 0.
void ReadPositive(Settings& settings, Name name, float& value, bool may_be_off = false);

void CheckHeads(Settings& settings, const AttentionConfig& attention);

// "attention_bias", which is about all four of attention's matrices.
void ReadAttentionBias(Settings& settings, DecoderConfig& config, bool absent = false);

// Unless the files list them, the layers with full attention are the first `leading` and every one
// whose number, from 1, `period` divides.
struct FullLayers {
  int leading = 0;
  int period = 0;
};

// For each layer, whether it is of the family's other type, such as "sliding_attention".
// `gguf_flags` is the key under which GGUF lists that.
std::vector<bool> ReadLayerTypes(Settings& settings, int layers, std::string_view other,
                                 std::string_view gguf_flags, FullLayers full);

// Reads the sliding window, in place of `window`, and gives it to the layers that have it.
void ReadWindows(Settings& settings, DecoderConfig& config, int window, FullLayers full = {});

}  // namespace isofuse
