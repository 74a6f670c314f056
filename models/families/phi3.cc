// Phi-3 and Phi-3.5: Llama's layers with joined matrices, a sliding window and often LongRoPE.
#include "models/families/family.h"

namespace isofuse {
namespace {

constexpr Name kQkv = {"model.layers.*.self_attn.qkv_proj", "blk.*.attn_qkv"};
constexpr Name kGateAndUp = {"model.layers.*.mlp.gate_up_proj", "blk.*.ffn_up"};

DecoderConfig ReadPhi3Config(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(
      settings,
      {.width = 3072, .feed_forward = 8192, .trained_context = 4096, .norm_epsilon = 1e-5f});
  ReadWindow(settings, config);
  // The converter does not name the scaling. Only models with LongRoPE get this key.
  if (settings.Has({.gguf = "*.rope.scaling.attn_factor"}))
    config.rope.scaling = RopeScaling::kLongRope;
  return config;
}

ValueId Phi3Layer(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectJoinedQkv(decoder.Norm(x, tensor::kAttentionNorm), kQkv);
  x = decoder.Add(x, decoder.Attend(qkv));
  const ValueId normed = decoder.Norm(x, tensor::kFeedForwardNorm);
  return decoder.Add(x, decoder.JoinedFeedForward(normed, kGateAndUp));
}

}  // namespace

const Family kPhi3 = {{"phi3", "phi3"}, ReadPhi3Config, Phi3Layer};

}  // namespace isofuse
