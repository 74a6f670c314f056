// The text models of Gemma 4: Gemma 3's layers, with larger heads where there is no window and a
// norm over the values too. The small ones give each layer an embedding of its own, and their last
// layers read earlier ones' caches. In the large ones, layers without a window use their keys as
// values, and one has experts beside its dense blocks.
#include "models/families/gemma4.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

ValueId NormWithoutGain(Network& net, ValueId x, int group, float epsilon) {
  const Weight ones = Weight::FromFloats("ones", 1, std::vector<float>(group, 1));
  return net.builder.RmsNorm(x, net.builder.Constant(ones), epsilon);
}

// Two products of one matrix fuse where one product with two readers would not.
std::pair<ValueId, ValueId> KeysTwice(Network& net, ValueId x, const LayerConfig& layer) {
  const AttentionConfig& attention = layer.attention;
  const Linear keys = TakeLinear(net, tensor::kKey, attention.kv_heads * attention.head_size,
                                 layer.width, {attention.qkv_bias});
  if (keys.update) {
    const ValueId both = Apply(net, x, keys);
    return {both, both};
  }
  const WeightId weight = net.builder.Constant(keys.weight);
  const auto project = [&] {
    const ValueId product = net.builder.Product(x, weight);
    return keys.bias ? net.builder.AddBias(product, net.builder.Constant(*keys.bias)) : product;
  };
  return {project(), project()};
}

ValueId Gemma4Attention(Network& net, ValueId x, const Gemma4Config& config,
                        const LayerConfig& layer, SharedCaches& shared) {
  const AttentionConfig& attention = layer.attention;
  const int query_rows = attention.heads * attention.head_size;
  const bool caches_itself = layer.index < config.cached_layers;
  const bool has_values = caches_itself && (HasWindow(layer) || !config.keys_as_values);
  Qkv qkv = {};
  if (has_values || net.tensors.Find({.gguf = tensor::kQkv.gguf})) {
    const auto [q, k, v] = TakeQkv(net, layer, query_rows);
    qkv.q = Apply(net, x, q);
    if (caches_itself) qkv = {qkv.q, Apply(net, x, k), Apply(net, x, v)};
  } else {
    qkv.q = Project(net, x, tensor::kQuery, query_rows, {attention.qkv_bias});
    if (caches_itself) std::tie(qkv.k, qkv.v) = KeysTwice(net, x, layer);
  }
  const ValueId queries =
      RotateQueries(net, NormHeads(net, qkv.q, tensor::kQueryNorm, layer), attention);
  Caches& caches = shared[HasWindow(layer) ? 1 : 0];
  if (caches_itself) {
    const ValueId keys = NormHeads(net, qkv.k, tensor::kKeyNorm, layer);
    const ValueId values = NormWithoutGain(net, qkv.v, attention.head_size, layer.norm.epsilon);
    caches = WriteCaches(net, keys, values, attention);
  } else {
    // Published files have them all the same.
    for (const Name name : {tensor::kKey, tensor::kValue, tensor::kKeyNorm}) {
      net.tensors.Drop(name);
      net.adapter.Drop(net.InAdapter(name));
    }
  }
  return Project(net, AttendTo(net, queries, caches, attention), tensor::kAttentionOutput,
                 layer.width, {attention.output_bias});
}

// Each expert's result has a scale, which GGUF keeps as that of its last matrix.
Experts TakeScaledExperts(Network& net, const LayerConfig& layer) {
  constexpr Name kScales = {"model.layers.*.router.per_expert_scale", "blk.*.ffn_down_exps.scale"};
  const Weight scales = net.tensors.Take(kScales, 1, layer.experts.count, "");
  Experts experts = TakeExperts(net, layer,
                                {.gate = "model.layers.*.experts.#.gate_proj",
                                 .up = "model.layers.*.experts.#.up_proj",
                                 .down = "model.layers.*.experts.#.down_proj",
                                 .stacks = "model.layers.*.experts."});
  if (!net.tensors.ok()) return experts;
  for (auto down = experts.downs.weights.begin(); const float scale : scales.Decode()) {
    *down = Times(*down, scale);
    ++down;
  }
  return experts;
}

ValueId Gemma4Experts(Network& net, ValueId x, const LayerConfig& layer) {
  constexpr Name kGain = {"model.layers.*.router.scale", "blk.*.ffn_gate_inp.scale"};
  constexpr Name kRouter = {"model.layers.*.router.proj", tensor::kRouter.gguf};
  constexpr Name kBefore = {"model.layers.*.pre_feedforward_layernorm_2", "blk.*.pre_ffw_norm_2"};
  constexpr Name kAfter = {"model.layers.*.post_feedforward_layernorm_2", "blk.*.post_ffw_norm_2"};
  GraphBuilder& builder = net.builder;
  const auto shrink = [&](float gain) { return static_cast<float>(gain / std::sqrt(layer.width)); };
  const WeightId gain = builder.Constant(net.tensors.TakeFloats(kGain, 1, layer.width, "", shrink));
  const ValueId logits =
      Project(net, builder.RmsNorm(x, gain, layer.norm.epsilon), kRouter, layer.experts.count);
  const ops::Route route = builder.Route(logits, layer.experts.used, /*among_chosen=*/true);
  const ValueId normed = Norm(net, x, kBefore, layer.norm);
  const ValueId mixed =
      MixExperts(net, normed, TakeScaledExperts(net, layer), route, layer.feed_forward.activation);
  return Norm(net, mixed, kAfter, layer.norm);
}

// Those of all layers, side by side, from the tokens and from their embeddings `x`.
ValueId LayerInputs(Network& net, ValueId x, const Gemma4Config& config, int vocabulary) {
  constexpr Name kTable = {"model.embed_tokens_per_layer", "per_layer_token_embd"};
  constexpr Name kProjection = {"model.per_layer_model_projection", "per_layer_model_proj"};
  constexpr Name kNorm = {"model.per_layer_projection_norm", "per_layer_proj_norm"};
  GraphBuilder& builder = net.builder;
  const LayerConfig& first = config.decoder.layers.front();
  const int columns = config.layer_input * static_cast<int>(config.decoder.layers.size());
  const ValueId own = builder.Scale(Embed(net, net.Take(kTable, vocabulary, columns), kTable),
                                    static_cast<float>(std::sqrt(config.layer_input)));
  const ValueId projected = builder.Scale(Project(net, x, kProjection, columns),
                                          static_cast<float>(1 / std::sqrt(first.width)));
  const ValueId sum = builder.Add(Norm(net, projected, kNorm, first.norm, config.layer_input), own);
  return builder.Scale(sum, std::numbers::sqrt2_v<float> / 2);
}

ValueId AddLayerInput(Network& net, ValueId x, ValueId input, const LayerConfig& layer) {
  constexpr Name kGate = {"model.layers.*.per_layer_input_gate", "blk.*.inp_gate"};
  constexpr Name kProjection = {"model.layers.*.per_layer_projection", "blk.*.proj"};
  constexpr Name kNorm = {"model.layers.*.post_per_layer_input_norm", "blk.*.post_norm"};
  GraphBuilder& builder = net.builder;
  const ValueId gate = builder.Gelu(Project(net, x, kGate, net.columns(input)));
  const ValueId projected = Project(net, builder.Multiply(gate, input), kProjection, layer.width);
  return builder.Add(x, Norm(net, projected, kNorm, layer.norm));
}

// The models with embeddings for their layers always have values.
bool LacksFullLayersValues(Network& net, const Gemma4Config& config) {
  const auto has_values = [&](const LayerConfig& layer) {
    net.tensors.SetLayer(std::to_string(layer.index));
    return !HasWindow(layer) && net.tensors.Find(tensor::kValue);
  };
  return config.layer_input == 0 && std::ranges::none_of(config.decoder.layers, has_values);
}

absl::StatusOr<Graph> BuildGemma4(Network net, Gemma4Config config) {
  const DecoderConfig& decoder = config.decoder;
  if (net.tensors.container() == Container::kGguf) {
    config.keys_as_values = LacksFullLayersValues(net, config);
    if (!net.tensors.Find(tensor::kRopeDivisors))
      net.tensors.Refuse(net.tensors.FullName(tensor::kRopeDivisors), "is missing");
  }
  const WeightId embedding = TakeEmbedding(net, tensor::kEmbedding, decoder.width());
  ValueId x = net.builder.Scale(Embed(net, embedding, tensor::kEmbedding), decoder.embedding_scale);
  std::optional<ValueId> inputs;
  if (config.layer_input > 0)
    inputs = LayerInputs(net, x, config, net.builder.graph()[embedding].rows);
  SharedCaches caches = {};
  x = EmitLayers(net, decoder, x, [&](Network& net, const LayerConfig& layer, ValueId x) {
    return Gemma4Layer(net, layer, x, config, caches, inputs);
  });
  return FinishDecoder(std::move(net), decoder, x, embedding);
}

Recipe Gemma4Recipe(const Gemma4Config& config) {
  return {.description = DescribeDecoder(config.decoder),
          .build = [config](Network net) { return BuildGemma4(std::move(net), config); }};
}

}  // namespace

ValueId Gemma4Layer(Network& net, const LayerConfig& layer, ValueId x, const Gemma4Config& config,
                    SharedCaches& caches, std::optional<ValueId> inputs) {
  constexpr Name kAfterDense = {"model.layers.*.post_feedforward_layernorm_1",
                                "blk.*.post_ffw_norm_1"};
  constexpr Name kScale = {"model.layers.*.layer_scalar", "blk.*.layer_output_scale.weight"};
  GraphBuilder& builder = net.builder;
  const auto norm = [&](ValueId y, Name name) { return Norm(net, y, name, layer.norm); };
  const ValueId attended =
      Gemma4Attention(net, norm(x, tensor::kAttentionNorm), config, layer, caches);
  x = builder.Add(x, norm(attended, gemma::kAfterAttention));
  ValueId fed = FeedForward(net, norm(x, gemma::kBeforeFeedForward), layer.feed_forward);
  if (layer.experts.count > 0) {
    fed = norm(fed, kAfterDense);
    fed = builder.Add(fed, Gemma4Experts(net, x, layer));
  }
  x = builder.Add(x, norm(fed, gemma::kAfterFeedForward));
  if (inputs) {
    const int width = config.layer_input;
    x = AddLayerInput(net, x, builder.Columns(*inputs, layer.index * width, width), layer);
  }
  const Weight scale = net.tensors.Take(kScale, 1, 1, "");
  return net.tensors.ok() ? builder.Scale(x, scale.Decode().front()) : x;
}

Recipe ReadGemma4(Settings& settings) {
  return Gemma4Recipe(ReadGemma4Config(settings, {.window = 512}, /*layer_input=*/256));
}

Recipe ReadGemma4Unified(Settings& settings) {
  return Gemma4Recipe(
      ReadGemma4Config(settings, {.trained_context = 262144, .window = 1024}, /*layer_input=*/0));
}

}  // namespace isofuse
