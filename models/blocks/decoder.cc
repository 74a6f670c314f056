#include "models/blocks/decoder.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/blocks/linear.h"

namespace isofuse {
namespace {

// What an embedder or a reranker has in place of logits. Sampling then only checks that they are
// finite.
ValueId RetrievalHead(Network& net, ValueId x) {
  constexpr int kYesAndNo = 2;
  net.tensors.Drop(tensor::kHead);
  x = net.builder.SelectOutputs(x);
  return net.ending == Ending::kStates ? x : Project(net, x, {.gguf = "cls.output"}, kYesAndNo);
}

}  // namespace

WeightId TakeEmbedding(Network& net, Name name, int width) {
  const Weight* table = net.tensors.Find(name);
  return net.Take(name, table ? table->rows : 1, width);
}

ValueId Embed(Network& net, WeightId table, Name name) {
  GraphBuilder& builder = net.builder;
  const ValueId x = builder.Embed(table);
  const bool converted = net.adapter.container() == Container::kGguf;
  const std::optional<LowRank> update =
      net.adapter.Take(net.InAdapter(name), net.columns(x), builder.graph()[table].rows, converted);
  if (!update) return x;
  const Weight by_token = converted ? update->down : net.tensors.Transposed(update->down);
  return AddExpanded(net, x, builder.Embed(builder.Constant(by_token)), *update);
}

ValueId EmitLayers(Network& net, const DecoderConfig& config, ValueId x, const EmitLayer& emit) {
  const int layers = static_cast<int>(config.layers.size());
  for (int i = 0; i < config.draft_layers; ++i) net.tensors.DropLayer(layers + i);
  for (int i = 0; i < layers && net.tensors.ok(); ++i) {
    net.builder.SetScope(absl::StrCat("layer", i, "."));
    net.tensors.SetLayer(absl::StrCat(i));
    x = emit(net, config.layers[i], x);
  }
  net.builder.SetScope("");
  return x;
}

ValueId Head(Network& net, ValueId x, Name name, WeightId embedding, bool tied) {
  x = net.builder.SelectOutputs(x);
  const int vocabulary = net.builder.graph()[embedding].rows;
  if (!tied || net.tensors.Find(name)) return Project(net, x, name, vocabulary);
  return AddUpdate(net, net.builder.Product(x, embedding), x,
                   net.adapter.Take(net.InAdapter(name), vocabulary, net.columns(x)));
}

absl::StatusOr<Graph> FinishDecoder(Network net, const DecoderConfig& config, ValueId x,
                                    WeightId embedding, Name norm) {
  x = Norm(net, x, norm, config.layers.back().norm);
  ValueId logits = net.ending == Ending::kLogits
                       ? Head(net, x, tensor::kHead, embedding, config.tied_head)
                       : RetrievalHead(net, x);
  if (config.logit_cap > 0) logits = net.builder.SoftCap(logits, config.logit_cap);
  net.builder.Output(logits);
  net.builder.Sample(logits);
  return std::move(net).Finish();
}

absl::StatusOr<Graph> BuildDecoder(Network net, const DecoderConfig& config,
                                   const EmitLayer& emit) {
  const WeightId embedding = TakeEmbedding(net, tensor::kEmbedding, config.width());
  ValueId x = Embed(net, embedding, tensor::kEmbedding);
  if (config.embedding_scale != 1) x = net.builder.Scale(x, config.embedding_scale);
  x = EmitLayers(net, config, x, emit);
  return FinishDecoder(std::move(net), config, x, embedding);
}

ValueId PreNormLayer(Network& net, const LayerConfig& layer, ValueId x) {
  ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer));
  normed = Norm(net, x, tensor::kFeedForwardNorm, layer.norm);
  return net.builder.Add(x, FeedForward(net, normed, layer.feed_forward));
}

}  // namespace isofuse
