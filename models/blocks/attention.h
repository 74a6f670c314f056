#pragma once

#include <array>

#include "models/blocks/config.h"
#include "models/blocks/linear.h"
#include "models/blocks/network.h"
#include "models/blocks/tensor_names.h"

namespace isofuse {

struct Qkv {
  ValueId q;
  ValueId k;
  ValueId v;
};

struct Caches {
  ValueId keys;
  ValueId values;
};

struct AttentionNames {
  Name joined = {.gguf = tensor::kQkv.gguf};  // Q, K and V in one, which any GGUF may have.
  Name query_norm = tensor::kQueryNorm;
  Name key_norm = tensor::kKeyNorm;
  Name output = tensor::kAttentionOutput;
  bool always_joined = false;
  bool transposed = false;
};

// All of attention, from the normed stream to the output matrix.
ValueId SelfAttention(Network& net, ValueId x, const LayerConfig& layer,
                      const AttentionNames& names = {});

// Its steps follow, for families that put others between them.

// Q, K and V, as they are stored.
std::array<Linear, 3> TakeQkv(Network& net, const LayerConfig& layer, int query_rows,
                              const AttentionNames& names = {});

// Puts each head's rows in RotaryOrder. The rest of a longer head is left out.
Linear InRotaryOrder(Network& net, const Linear& linear, int heads,
                     const AttentionConfig& attention);

// Of heads in RotaryOrder.
ValueId NormHeads(Network& net, ValueId x, Name name, const LayerConfig& layer);

ValueId RotateQueries(Network& net, ValueId queries, const AttentionConfig& attention);

// Rotates the keys first.
Caches WriteCaches(Network& net, ValueId keys, ValueId values, const AttentionConfig& attention,
                   bool lasting = false);

// Over tokens, attention is causal. Over an encoder's rows it sees them all.
ValueId AttendTo(Network& net, ValueId queries, Caches caches, const AttentionConfig& attention);

// RotateQueries, WriteCaches and AttendTo.
ValueId Attend(Network& net, Qkv qkv, const AttentionConfig& attention);

}  // namespace isofuse
