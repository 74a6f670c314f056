// GPT-2: layer norms, learnt positions, biases everywhere and a feed-forward block without a gate.
#include <string>
#include <utility>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

void RefuseGpt2Variants(Settings& settings) {
  const auto activation = settings.Find<std::string>({.folder = "activation_function"});
  if (activation && activation != "gelu_new" && activation != "gelu_pytorch_tanh") {
    settings.RefuseAsUnsupported("activation ", Quoted(*activation),
                                 " is not supported (supported: gelu_new)");
  }
  if (!settings.Find<bool>({.folder = "scale_attn_weights"}).value_or(true) ||
      settings.Find<bool>({.folder = "scale_attn_by_inverse_layer_idx"}).value_or(false)) {
    settings.RefuseAsUnsupported("GPT-2 with another scale of attention is not supported");
  }
}

DecoderConfig ReadGpt2Config(Settings& settings) {
  LayerConfig layer = {.width = 768,
                       .norm = {.epsilon = 1e-5f, .centred = true},
                       .attention = {.heads = 12, .qkv_bias = true, .output_bias = true},
                       .feed_forward = {.activation = ops::Activation::kGelu, .bias = true}};
  AttentionConfig& attention = layer.attention;
  DecoderConfig config = {.trained_context = 1024, .tied_head = true};
  int layers = 12;
  ReadSize(settings, {"n_layer", "*.block_count"}, kMaxLayers, layers);
  ReadSize(settings, {"n_embd", "*.embedding_length"}, kMaxWidth, layer.width);
  ReadSize(settings, {"n_inner", "*.feed_forward_length"}, kMaxWidth, layer.feed_forward.width,
           4 * layer.width);
  ReadSize(settings, {"n_head", "*.attention.head_count"}, kMaxHeads, attention.heads);
  ReadSize(settings, {"n_positions", "*.context_length"}, kMaxContext, config.trained_context);
  ReadPositive(settings, {"layer_norm_epsilon", "*.attention.layer_norm_epsilon"},
               layer.norm.epsilon);
  settings.Read({.folder = "tie_word_embeddings"}, config.tied_head);
  RefuseGpt2Variants(settings);
  if (layer.width % attention.heads != 0)
    settings.Refuse(attention.heads, " heads do not divide the width ", layer.width);
  attention.kv_heads = attention.heads;
  attention.head_size = layer.width / attention.heads;
  config.layers.assign(layers, layer);
  return config;
}

ValueId Gpt2Layer(Network& net, const LayerConfig& layer, ValueId x) {
  constexpr AttentionNames kAttention = {.joined = {"h.*.attn.c_attn", "blk.*.attn_qkv"},
                                         .output = {"h.*.attn.c_proj", "blk.*.attn_output"},
                                         .always_joined = true,
                                         .transposed = true};
  constexpr Name kUp = {"h.*.mlp.c_fc", "blk.*.ffn_up"};
  constexpr Name kDown = {"h.*.mlp.c_proj", "blk.*.ffn_down"};
  ValueId normed = Norm(net, x, {"h.*.ln_1", "blk.*.attn_norm"}, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer, kAttention));
  normed = Norm(net, x, {"h.*.ln_2", "blk.*.ffn_norm"}, layer.norm);
  return net.builder.Add(
      x, UngatedFeedForward(net, normed, layer.feed_forward, kUp, kDown, /*transposed=*/true));
}

absl::StatusOr<Graph> BuildGpt2(Network net, const DecoderConfig& config) {
  const WeightId embedding = TakeEmbedding(net, tensor::kGpt2Embedding, config.width());
  const WeightId positions =
      net.Take({"wpe", "position_embd"}, config.trained_context, config.width());
  ValueId x = Embed(net, embedding, tensor::kGpt2Embedding);
  x = net.builder.Add(x, net.builder.EmbedPositions(positions));
  x = EmitLayers(net, config, x, Gpt2Layer);
  return FinishDecoder(std::move(net), config, x, embedding, {"ln_f", "output_norm"});
}

}  // namespace

Recipe ReadGpt2(Settings& settings) {
  const DecoderConfig config = ReadGpt2Config(settings);
  Recipe recipe = {.description = DescribeDecoder(config),
                   .build = [config](Network net) { return BuildGpt2(std::move(net), config); }};
  recipe.description.max_context = config.trained_context;
  return recipe;
}

}  // namespace isofuse
