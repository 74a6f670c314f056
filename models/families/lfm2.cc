// LFM2 and LFM2.5: in most layers, a short convolution between two gates takes attention's place.
#include <algorithm>
#include <utility>
#include <vector>

#include "graph/arithmetic.h"
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

// A folder states a width from which the real one is worked out.
int ReadLfm2FeedForward(Settings& settings, int width) {
  ReadSize(settings, {.folder = "block_ff_dim"}, kMaxWidth, width);
  if (!settings.Find<bool>({.folder = "block_auto_adjust_ff_dim"}).value_or(true)) return width;
  float multiplier = 1;
  int multiple = 256;
  ReadPositive(settings, {.folder = "block_ffn_dim_multiplier"}, multiplier, /*may_be_off=*/true);
  ReadSize(settings, {.folder = "block_multiple_of"}, kMaxWidth, multiple);
  width = 2 * width / 3;
  if (!(multiplier > 0)) return width;
  const double scaled = std::min<double>(double{multiplier} * width, kMaxWidth);
  return RoundUp(static_cast<int>(scaled), multiple);
}

void ReadLfm2Folder(Settings& settings, DecoderConfig& config) {
  const int layers = static_cast<int>(config.layers.size());
  const std::vector<bool> listed =
      ReadLayerTypes(settings, layers, "conv", "", {.leading = layers});
  const bool by_number =
      !settings.Has({.folder = "layer_types"}) && settings.Has({.folder = "full_attn_idxs"});
  const std::vector<int> attending = settings.FindList<int>("full_attn_idxs");
  const int width = ReadLfm2FeedForward(settings, config.layers.front().feed_forward.width);
  for (LayerConfig& layer : config.layers) {
    layer.recurrent =
        by_number ? std::ranges::count(attending, layer.index) == 0 : listed[layer.index];
    layer.feed_forward.width = width;
    ReadPositive(settings, {.folder = "norm_eps"}, layer.norm.epsilon);
  }
  settings.Read({.folder = "tie_embedding"}, config.tied_head);
  if (settings.Find<bool>({.folder = "conv_bias"}).value_or(false))
    settings.RefuseAsUnsupported("\"conv_bias\" is not supported");
}

ValueId GatedConvolution(Network& net, ValueId x, int taps) {
  constexpr Name kIn = {"model.layers.*.conv.in_proj", "blk.*.shortconv.in_proj"};
  constexpr Name kFilters = {"model.layers.*.conv.conv", "blk.*.shortconv.conv"};
  constexpr Name kOut = {"model.layers.*.conv.out_proj", "blk.*.shortconv.out_proj"};
  GraphBuilder& builder = net.builder;
  const int width = net.columns(x);
  const std::vector<Linear> parts =
      Split(TakeLinear(net, kIn, 3 * width, width), {width, width, width});
  const ValueId gate_before = Apply(net, x, parts[0]);
  const ValueId gate_after = Apply(net, x, parts[1]);
  const ValueId gated = builder.Multiply(gate_before, Apply(net, x, parts[2]));
  const WeightId filters = builder.Constant(net.tensors.TakeFloats(kFilters, width, taps));
  return Project(net, builder.Multiply(gate_after, builder.ShortConvolution(gated, filters)), kOut,
                 width);
}

ValueId Lfm2Layer(Network& net, const LayerConfig& layer, ValueId x, int taps) {
  constexpr AttentionNames kAttention = {
      .query_norm = {"model.layers.*.self_attn.q_layernorm", tensor::kQueryNorm.gguf},
      .key_norm = {"model.layers.*.self_attn.k_layernorm", tensor::kKeyNorm.gguf},
      .output = {"model.layers.*.self_attn.out_proj", tensor::kAttentionOutput.gguf}};
  constexpr FeedForwardNames kFeedForward = {
      .gate = {"model.layers.*.feed_forward.w1", tensor::kGate.gguf},
      .up = {"model.layers.*.feed_forward.w3", tensor::kUp.gguf},
      .down = {"model.layers.*.feed_forward.w2", tensor::kDown.gguf}};
  ValueId normed = Norm(net, x, {"model.layers.*.operator_norm", "blk.*.attn_norm"}, layer.norm);
  x = net.builder.Add(x, layer.recurrent ? GatedConvolution(net, normed, taps)
                                         : SelfAttention(net, normed, layer, kAttention));
  normed = Norm(net, x, {"model.layers.*.ffn_norm", "blk.*.ffn_norm"}, layer.norm);
  return net.builder.Add(x, FeedForward(net, normed, layer.feed_forward, kFeedForward));
}

absl::StatusOr<Graph> BuildLfm2(Network net, const DecoderConfig& config, int taps) {
  const WeightId embedding = TakeEmbedding(net, tensor::kEmbedding, config.width());
  const ValueId x = EmitLayers(net, config, Embed(net, embedding, tensor::kEmbedding),
                               [taps](Network& net, const LayerConfig& layer, ValueId x) {
                                 return Lfm2Layer(net, layer, x, taps);
                               });
  return FinishDecoder(std::move(net), config, x, embedding,
                       {"model.embedding_norm", "token_embd_norm"});
}

}  // namespace

Recipe ReadLfm2(Settings& settings) {
  DecoderConfig config = ReadDecoderConfig(settings, {.width = 2560,
                                                      .feed_forward = 12288,
                                                      .kv_heads = 8,
                                                      .trained_context = 128000,
                                                      .norm_epsilon = 1e-5f,
                                                      .tied_head = true,
                                                      .rope = {.base = 1e6}});
  if (settings.container() == Container::kFolder) {
    ReadLfm2Folder(settings, config);
  } else {
    ReadWindows(settings, config, 0);
  }
  for (LayerConfig& layer : config.layers) layer.attention.normed_heads = true;
  int taps = 3;
  ReadSize(settings, {"conv_L_cache", "*.shortconv.l_cache"}, ops::ShortConvolution::kMaxTaps,
           taps);
  return {.description = DescribeDecoder(config),
          .build = [config, taps](Network net) { return BuildLfm2(std::move(net), config, taps); }};
}

}  // namespace isofuse
