// Qwen3.5's draft head: one layer with attention, whose input is a token's embedding and the hidden
// state that chose the token. Its own hidden state stands in for that in the next guess.
//
// The main entry point fills the head's cache as it goes, so that is shared, evicted and saved with
// the model's. A token's place in it depends on no later one, and the first has zeros before it.
#include <algorithm>
#include <utility>
#include <variant>

#include "graph/arithmetic.h"
#include "models/blocks/attention.h"
#include "models/blocks/heads.h"
#include "models/families/qwen35.h"

namespace isofuse::qwen35 {
namespace {

// Byte-pair encoding numbers tokens about as their frequency falls.
constexpr int kCommonShare = 4;
constexpr int kCommonGrain = 16;

ValueId LayerInput(Network& net, const Trunk& trunk, const LayerConfig& layer, ValueId hidden) {
  constexpr Name kTokenNorm = {"model.pre_fc_norm_embedding", "blk.*.nextn.enorm"};
  constexpr Name kHiddenNorm = {"model.pre_fc_norm_hidden", "blk.*.nextn.hnorm"};
  constexpr Name kProjection = {"model.fc", "blk.*.nextn.eh_proj"};
  const ValueId token = Norm(net, net.builder.Embed(trunk.embedding), kTokenNorm, layer.norm);
  return ProjectPair(net, token, Norm(net, hidden, kHiddenNorm, layer.norm), kProjection,
                     layer.width);
}

// For each token, the row of the one before.
ValueId Delayed(Network& net, ValueId x) {
  std::vector<float> taps;
  for (int column = 0; column < net.columns(x); ++column) taps.insert(taps.end(), {1, 0});
  return net.builder.ShortConvolution(
      x, net.builder.Constant(Weight::FromFloats("delay", net.columns(x), std::move(taps))));
}

Caches FillCaches(Network& net, const Trunk& trunk, const LayerConfig& layer) {
  const AttentionConfig& attention = layer.attention;
  ValueId x = LayerInput(net, trunk, layer, Delayed(net, trunk.hidden));
  x = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  const auto [q, k, v] = TakeQkv(net, layer, 2 * attention.heads * attention.head_size);
  const ValueId keys = Apply(net, x, InRotaryOrder(net, k, attention.kv_heads, attention));
  const ValueId values = Apply(net, x, v);
  return WriteCaches(net, NormHeads(net, keys, tensor::kKeyNorm, layer), values, attention);
}

Guess MakeGuess(Network& net, const Trunk& trunk, const LayerConfig& layer, Caches caches,
                ValueId hidden, WeightId output) {
  constexpr Name kNorm = {"model.norm", "blk.*.nextn.shared_head_norm"};
  GraphBuilder& builder = net.builder;
  const ValueId x = AttendingLayer(net, layer, LayerInput(net, trunk, layer, hidden));
  const Caches own = Trunk(builder.graph()).caches.back();
  builder.WriteOver(caches.keys, own.keys);
  builder.WriteOver(caches.values, own.values);
  const ValueId normed = Norm(net, x, kNorm, layer.norm);
  return {normed, builder.Product(builder.SelectOutputs(normed), output)};
}

// A table has a row for each position, which is too much to keep twice.
void ShareRopeTable(Network& net, const AttentionConfig& attention) {
  for (const Op& op : net.builder.graph().ops) {
    if (const auto* rope = std::get_if<ops::Rope>(&op))
      net.rotations = {{attention.rope.value(), rope->rotation}};
  }
}

absl::StatusOr<Graph> AddHead(Network net, const LayerConfig& layer) {
  GraphBuilder& builder = net.builder;
  const Trunk trunk(builder.graph());
  ShareRopeTable(net, layer.attention);
  net.tensors.SetLayer(std::to_string(layer.index));
  // Copies of the model's.
  net.tensors.Drop({.gguf = "blk.*.nextn.embed_tokens"});
  net.tensors.Drop({.gguf = "blk.*.nextn.shared_head_head"});
  const TensorSupply tensors = net.tensors;  // Each entry point takes them anew.
  builder.SetScope("head.");
  const Caches caches = FillCaches(net, trunk, layer);
  builder.Output(trunk.hidden_outputs);

  const Weight output = builder.graph()[trunk.output];
  DraftHeads heads = {.hidden = trunk.hidden_outputs,
                      .cache_tokens = true,
                      .common_tokens = std::min(
                          RoundUp(CeilDiv(output.rows, kCommonShare), kCommonGrain), output.rows)};
  const auto add_entry = [&](const std::string& name, WeightId scored) {
    net.tensors = tensors;
    return AddGuessEntry(net, name, heads, [&](ValueId hidden) {
      return MakeGuess(net, trunk, layer, caches, hidden, scored);
    });
  };
  heads.entry = add_entry("guess", trunk.output);
  heads.common_entry =
      add_entry("guess_common", builder.Constant(output.RowRange(0, heads.common_tokens)));
  builder.SetHeads(heads);
  return std::move(net).Finish();
}

}  // namespace

AddHeads HeadOf(const DecoderConfig& config) {
  const auto attending = std::ranges::find(config.layers, false, &LayerConfig::recurrent);
  if (attending == config.layers.end()) return nullptr;
  LayerConfig layer = *attending;
  layer.index = static_cast<int>(config.layers.size());
  return [layer](Network net, const ModelDescription& /*model*/) {
    return AddHead(std::move(net), layer);
  };
}

}  // namespace isofuse::qwen35
