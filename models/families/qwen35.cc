// The text models of Qwen3.5, 3.6 and 3.8: three layers in four have a gated delta net, and the
// fourth has attention with a gate. Those with experts have a shared one beside them.
//
// Their RoPE gives sections of a head to time, height and width, which in text are all the
// position.
#include "models/families/qwen35.h"

#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/table_math.h"

namespace isofuse {
namespace {

struct DeltaNetConfig {
  int key_heads = 16;
  int value_heads = 32;
  int head_size = 128;
  int taps = 4;
};

DeltaNetConfig ReadDeltaNet(Settings& settings) {
  const bool folder = settings.container() == Container::kFolder;
  DeltaNetConfig net = folder ? DeltaNetConfig() : DeltaNetConfig{0, 0, 0, 0};
  ReadSize(settings, {"linear_num_key_heads", "*.ssm.group_count"}, kMaxHeads, net.key_heads);
  ReadSize(settings, {"linear_num_value_heads", "*.ssm.time_step_rank"}, kMaxHeads,
           net.value_heads);
  ReadSize(settings, {"linear_key_head_dim", "*.ssm.state_size"}, kMaxHeadSize, net.head_size);
  ReadSize(settings, {"linear_conv_kernel_dim", "*.ssm.conv_kernel"},
           ops::ShortConvolution::kMaxTaps, net.taps);
  if (net.value_heads % net.key_heads != 0)
    settings.Refuse(net.value_heads, " value heads cannot share ", net.key_heads, " key heads");
  if (folder && settings.Find<int>({"linear_value_head_dim"}).value_or(128) != net.head_size)
    settings.RefuseAsUnsupported("delta nets with two sizes of head are not supported");
  const std::string gate = settings.Find<std::string>({"output_gate_type"}).value_or("swish");
  if (gate != "swish" && gate != "silu")
    settings.RefuseAsUnsupported("the output gate ", Quoted(gate), " is not supported");
  return net;
}

// Two matrices of one input, which newer GGUF files join.
std::vector<Linear> TakePair(Network& net, std::string_view joined, Piece first, Piece second,
                             int columns) {
  if (net.tensors.IsInSomeLayer({.gguf = joined}) && !net.tensors.Find(first.name))
    return TakeJoined(net, {.gguf = joined}, {first, second}, columns);
  return TakeApart(net, {first, second}, columns);
}

ValueId GatedDeltaNet(Network& net, ValueId x, const LayerConfig& layer,
                      const DeltaNetConfig& config) {
  constexpr Name kQkv = {"model.layers.*.linear_attn.in_proj_qkv", "blk.*.attn_qkv"};
  constexpr Name kGate = {"model.layers.*.linear_attn.in_proj_z", "blk.*.attn_gate"};
  constexpr Name kBeta = {"model.layers.*.linear_attn.in_proj_b", "blk.*.ssm_beta"};
  constexpr Name kAlpha = {"model.layers.*.linear_attn.in_proj_a", "blk.*.ssm_alpha"};
  constexpr Name kFilters = {"model.layers.*.linear_attn.conv1d", "blk.*.ssm_conv1d"};
  constexpr Name kRates = {"model.layers.*.linear_attn.A_log", "blk.*.ssm_a"};
  constexpr Name kBias = {"model.layers.*.linear_attn.dt_bias", "blk.*.ssm_dt.bias"};
  constexpr Name kNorm = {"model.layers.*.linear_attn.norm", "blk.*.ssm_norm"};
  constexpr Name kOutput = {"model.layers.*.linear_attn.out_proj", "blk.*.ssm_out"};
  GraphBuilder& builder = net.builder;
  TensorSupply& tensors = net.tensors;
  // The converter reorders the value heads, and turns the rates' logarithms into the rates.
  const bool converted = tensors.container() == Container::kGguf;
  const auto rate = [&](float stored) {
    return converted ? stored : static_cast<float>(-table_math::Exp(stored));
  };
  const int heads = config.value_heads;
  const int values = heads * config.head_size;
  const int channels = 2 * config.key_heads * config.head_size + values;
  std::vector<Linear> wide =
      TakePair(net, "blk.*.attn_qkv_gate", {kQkv, channels}, {kGate, values}, layer.width);
  std::vector<Linear> narrow =
      TakePair(net, "blk.*.ssm_beta_alpha", {kBeta, heads}, {kAlpha, heads}, layer.width);
  Linear output = TakeLinear(net, kOutput, layer.width, values);
  const auto regrouped = [&](int run, int first = 0) {
    return Regrouping{config.key_heads, heads / config.key_heads, run, first};
  };
  MatchRows(net, wide[0], regrouped(config.head_size, channels - values));
  MatchRows(net, wide[1], regrouped(config.head_size));
  for (Linear& linear : narrow) MatchRows(net, linear, regrouped(1));
  MatchColumns(net, output, regrouped(config.head_size));
  const WeightId filters = builder.Constant(tensors.TakeFloats(kFilters, channels, config.taps));
  const WeightId rates = builder.Constant(tensors.TakeFloats(kRates, 1, heads, "", rate));
  const WeightId bias = builder.Constant(tensors.TakeFloats(kBias, 1, heads, ""));

  const ValueId unmixed = Apply(net, x, wide[0]);
  const ValueId gate = Apply(net, x, wide[1]);
  const ValueId beta = Apply(net, x, narrow[0]);
  const ValueId alpha = Apply(net, x, narrow[1]);
  const ValueId qkv = builder.Silu(builder.ShortConvolution(unmixed, filters));
  ValueId read = builder.DeltaRule(qkv, alpha, beta,
                                   {.key_heads = config.key_heads,
                                    .value_heads = heads,
                                    .head_size = config.head_size,
                                    .tiled = converted,
                                    .rates = rates,
                                    .bias = bias});
  read = Norm(net, read, kNorm, {.epsilon = layer.norm.epsilon}, config.head_size);
  return Apply(net, builder.Multiply(builder.Silu(gate), read), output);
}

// Each head of the query matrix has the rows of its gate after its own.
ValueId GatedAttention(Network& net, ValueId x, const LayerConfig& layer) {
  GraphBuilder& builder = net.builder;
  const AttentionConfig& attention = layer.attention;
  const auto [q, k, v] = TakeQkv(net, layer, 2 * attention.heads * attention.head_size);
  std::vector<int> gate_rows(attention.head_size);
  std::iota(gate_rows.begin(), gate_rows.end(), attention.head_size);
  Qkv qkv = {Apply(net, x, InRotaryOrder(net, q, attention.heads, attention)),
             Apply(net, x, InRotaryOrder(net, k, attention.kv_heads, attention)), Apply(net, x, v)};
  const ValueId gate = Apply(net, x, PickInHeads(net, q, attention.heads, gate_rows, "gate"));
  qkv.q = NormHeads(net, qkv.q, tensor::kQueryNorm, layer);
  qkv.k = NormHeads(net, qkv.k, tensor::kKeyNorm, layer);
  const ValueId mixed = Attend(net, qkv, attention);
  const ValueId gated = builder.Multiply(builder.Activate(gate, ops::Activation::kSigmoid), mixed);
  return Project(net, gated, tensor::kAttentionOutput, layer.width, {attention.output_bias});
}

// One slot, whose share a router of one row gives.
ValueId SharedExpert(Network& net, ValueId x, const FeedForwardConfig& config) {
  constexpr Name kRouter = {"model.layers.*.mlp.shared_expert_gate", "blk.*.ffn_gate_inp_shexp"};
  constexpr FeedForwardNames kNames = {
      .gate = {"model.layers.*.mlp.shared_expert.gate_proj", "blk.*.ffn_gate_shexp"},
      .up = {"model.layers.*.mlp.shared_expert.up_proj", "blk.*.ffn_up_shexp"},
      .down = {"model.layers.*.mlp.shared_expert.down_proj", "blk.*.ffn_down_shexp"}};
  const ValueId share =
      net.builder.Activate(Project(net, x, kRouter, 1), ops::Activation::kSigmoid);
  return net.builder.MixExperts(FeedForward(net, x, config, kNames), share);
}

ValueId AddFeedForward(Network& net, const LayerConfig& layer, ValueId x) {
  constexpr Name kSecondNorm = {tensor::kFeedForwardNorm.folder, "blk.*.post_attention_norm"};
  GraphBuilder& builder = net.builder;
  const ValueId normed = Norm(net, x, kSecondNorm, layer.norm);
  if (layer.experts.count == 0) return builder.Add(x, FeedForward(net, normed, layer.feed_forward));
  x = builder.Add(x, SharedExpert(net, normed, layer.feed_forward));
  return builder.Add(x, MixtureOfExperts(net, normed, layer));
}

ValueId RecurrentLayer(Network& net, const LayerConfig& layer, ValueId x,
                       const DeltaNetConfig& delta) {
  const ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  return AddFeedForward(net, layer, net.builder.Add(x, GatedDeltaNet(net, normed, layer, delta)));
}

Recipe ReadQwen35With(Settings& settings, DecoderDefaults defaults) {
  defaults.heads = 16;
  defaults.head_size = 256;
  defaults.trained_context = 32768;
  defaults.rope.share = 0.25;
  DecoderConfig config = ReadDecoderConfig(settings, defaults);
  ReadAttentionBias(settings, config);
  int period = 4;
  ReadSize(settings, {"full_attention_interval", "*.full_attention_interval"}, kMaxLayers, period);
  const std::vector<bool> recurrent =
      ReadLayerTypes(settings, static_cast<int>(config.layers.size()), "linear_attention",
                     "*.attention.recurrent_layers", {.period = period});
  for (LayerConfig& layer : config.layers) {
    layer.recurrent = recurrent[layer.index];
    // The converter adds it.
    layer.norm.gain_offset = settings.container() == Container::kFolder ? 1 : 0;
    if (layer.experts.count == 0) continue;
    layer.experts.renormalise = true;
    ReadSize(settings, {"shared_expert_intermediate_size", "*.expert_shared_feed_forward_length"},
             kMaxWidth, layer.feed_forward.width, 512);
  }
  const DeltaNetConfig delta = ReadDeltaNet(settings);
  Recipe recipe = DecoderRecipe(config, [delta](Network& net, const LayerConfig& layer, ValueId x) {
    return layer.recurrent ? RecurrentLayer(net, layer, x, delta)
                           : qwen35::AttendingLayer(net, layer, x);
  });
  recipe.add_heads = qwen35::HeadOf(config);
  return recipe;
}

}  // namespace

ValueId qwen35::AttendingLayer(Network& net, const LayerConfig& layer, ValueId x) {
  const ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  return AddFeedForward(net, layer, net.builder.Add(x, GatedAttention(net, normed, layer)));
}

Recipe ReadQwen35(Settings& settings) {
  return ReadQwen35With(settings, {.feed_forward = 12288, .kv_heads = 4});
}

Recipe ReadQwen35Moe(Settings& settings) {
  return ReadQwen35With(settings, {.layers = 40,
                                   .width = 2048,
                                   .kv_heads = 2,
                                   .experts = {.count = 256, .used = 8, .width = 512}});
}

}  // namespace isofuse
