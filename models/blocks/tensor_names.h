// Names of tensors that families share, without ".weight" or ".bias". "*" stands for the layer's
// number.
#pragma once

#include "models/files/name.h"

namespace isofuse::tensor {

inline constexpr Name kEmbedding = {"model.embed_tokens", "token_embd"};
inline constexpr Name kGpt2Embedding = {"wte", "token_embd"};
inline constexpr Name kRopeDivisors = {.gguf = "rope_freqs"};
inline constexpr Name kShortRopeDivisors = {.gguf = "rope_factors_short"};
inline constexpr Name kLongRopeDivisors = {.gguf = "rope_factors_long"};

inline constexpr Name kAttentionNorm = {"model.layers.*.input_layernorm", "blk.*.attn_norm"};
inline constexpr Name kQuery = {"model.layers.*.self_attn.q_proj", "blk.*.attn_q"};
inline constexpr Name kKey = {"model.layers.*.self_attn.k_proj", "blk.*.attn_k"};
inline constexpr Name kValue = {"model.layers.*.self_attn.v_proj", "blk.*.attn_v"};
inline constexpr Name kQkv = {"model.layers.*.self_attn.qkv_proj", "blk.*.attn_qkv"};
inline constexpr Name kQueryNorm = {"model.layers.*.self_attn.q_norm", "blk.*.attn_q_norm"};
inline constexpr Name kKeyNorm = {"model.layers.*.self_attn.k_norm", "blk.*.attn_k_norm"};
inline constexpr Name kAttentionOutput = {"model.layers.*.self_attn.o_proj", "blk.*.attn_output"};

inline constexpr Name kFeedForwardNorm = {"model.layers.*.post_attention_layernorm",
                                          "blk.*.ffn_norm"};
inline constexpr Name kGate = {"model.layers.*.mlp.gate_proj", "blk.*.ffn_gate"};
inline constexpr Name kUp = {"model.layers.*.mlp.up_proj", "blk.*.ffn_up"};
inline constexpr Name kDown = {"model.layers.*.mlp.down_proj", "blk.*.ffn_down"};

inline constexpr Name kRouter = {"model.layers.*.mlp.gate", "blk.*.ffn_gate_inp"};
inline constexpr Name kGateStack = {.gguf = "blk.*.ffn_gate_exps"};
inline constexpr Name kUpStack = {.gguf = "blk.*.ffn_up_exps"};
inline constexpr Name kGateUpStack = {.gguf = "blk.*.ffn_gate_up_exps"};
inline constexpr Name kDownStack = {.gguf = "blk.*.ffn_down_exps"};

inline constexpr Name kOutputNorm = {"model.norm", "output_norm"};
inline constexpr Name kHead = {"lm_head", "output"};

}  // namespace isofuse::tensor
