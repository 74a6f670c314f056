#include "models/blocks/attention.h"

#include <cmath>
#include <utility>
#include <vector>

namespace isofuse {
namespace {

std::vector<float> TakeDivisors(Name name, int pairs, TensorSupply& tensors) {
  const Weight weight = tensors.Take(name, 1, pairs);
  if (!tensors.ok()) return {};
  std::vector<float> divisors = weight.Decode();
  if (!AreDivisors(divisors, pairs))
    tensors.Refuse(weight.name, "holds a value that is not positive");
  return divisors;
}

std::vector<float> DivisorsOf(Network& net, const RopeConfig& rope, int pairs) {
  TensorSupply& tensors = net.tensors;
  if (rope.scaling != RopeScaling::kLongRope) {
    return rope.divided && tensors.IsInSomeLayer(tensor::kRopeDivisors)
               ? TakeDivisors(tensor::kRopeDivisors, pairs, tensors)
               : std::vector<float>();
  }
  if (tensors.container() == Container::kFolder)
    return net.options.long_rope ? rope.long_divisors : rope.short_divisors;
  std::vector<float> for_short = TakeDivisors(tensor::kShortRopeDivisors, pairs, tensors);
  std::vector<float> for_long = TakeDivisors(tensor::kLongRopeDivisors, pairs, tensors);
  return net.options.long_rope ? for_long : for_short;
}

ValueId Rotate(Network& net, ValueId x, const RopeConfig& rope, int head_size) {
  GraphBuilder& builder = net.builder;
  for (const auto& [config, rotation] : net.rotations) {
    if (config == rope && builder.graph().head_size(rotation) == head_size)
      return builder.Rope(x, rotation);
  }
  const std::vector<float> divisors = DivisorsOf(net, rope, rope.RotatedOf(head_size) / 2);
  Weight table = MakeRopeTable(rope, head_size, builder.graph().context, divisors);
  const int repeats = (head_size - table.columns) / 2;
  net.rotations.push_back({rope, {builder.Constant(std::move(table)), rope.pairing, repeats}});
  return builder.Rope(x, net.rotations.back().rotation);
}

RopeConfig WithoutGrowth(RopeConfig rope) {
  rope.query_growth = 0;
  return rope;
}

int RotatedOf(const AttentionConfig& attention) {
  return attention.rope ? attention.rope->RotatedOf(attention.head_size) : attention.head_size;
}

// The converter joins Q, K and V only in the layers where it can.
bool IsJoined(const Network& net, Name joined) {
  return net.tensors.Find(joined) ||
         (net.tensors.IsInSomeLayer(joined) && !net.tensors.IsInSomeLayer(tensor::kQuery) &&
          !net.tensors.IsInSomeLayer(tensor::kKey));
}

// A window that holds the whole context hides nothing, and need not ask anything of a back end.
int WindowOf(const Network& net, const AttentionConfig& attention) {
  return attention.window < net.builder.graph().context ? attention.window : 0;
}

}  // namespace

std::array<Linear, 3> TakeQkv(Network& net, const LayerConfig& layer, int query_rows,
                              const AttentionNames& names) {
  const int kv_rows = layer.attention.kv_heads * layer.attention.head_size;
  const Storage storage = {layer.attention.qkv_bias, names.transposed};
  const std::vector<Piece> pieces = {
      {tensor::kQuery, query_rows}, {tensor::kKey, kv_rows}, {tensor::kValue, kv_rows}};
  std::vector<Linear> parts = names.always_joined || IsJoined(net, names.joined)
                                  ? TakeJoined(net, names.joined, pieces, layer.width, storage)
                                  : TakeApart(net, pieces, layer.width, storage);
  if (layer.attention.interleaved_in_gguf) {
    for (const int i : {0, 1}) MatchRows(net, parts[i], {2, layer.attention.head_size / 2});
  }
  return {parts[0], parts[1], parts[2]};
}

Linear InRotaryOrder(Network& net, const Linear& linear, int heads,
                     const AttentionConfig& attention) {
  const int size = attention.head_size;
  if (RotatedOf(attention) == size && linear.weight.rows == heads * size) return linear;
  return PickInHeads(net, linear, heads, RotaryOrder(size, RotatedOf(attention)), "rotary");
}

ValueId NormHeads(Network& net, ValueId x, Name name, const LayerConfig& layer) {
  const int size = layer.attention.head_size;
  Weight gain = TakeGain(net, name, size, layer.norm);
  if (const int rotated = RotatedOf(layer.attention); rotated < size)
    gain = PickColumns(gain, RotaryOrder(size, rotated), "rotary");
  return net.builder.RmsNorm(x, net.builder.Constant(std::move(gain)), layer.norm.epsilon);
}

ValueId RotateQueries(Network& net, ValueId queries, const AttentionConfig& attention) {
  return attention.rope ? Rotate(net, queries, *attention.rope, attention.head_size) : queries;
}

Caches WriteCaches(Network& net, ValueId keys, ValueId values, const AttentionConfig& attention,
                   bool lasting) {
  GraphBuilder& builder = net.builder;
  if (attention.rope) keys = Rotate(net, keys, WithoutGrowth(*attention.rope), attention.head_size);
  const bool of_tokens = builder.graph().rows(keys) == Rows::kTokens;
  const CacheLayout layout = {.head_size = attention.head_size,
                              .format = of_tokens ? net.options.cache_format : Format::kF16,
                              .window = WindowOf(net, attention),
                              .lasting = lasting};
  return {builder.CacheWrite(keys, layout.As(CacheRole::kKeys)),
          builder.CacheWrite(values, layout.As(CacheRole::kValues))};
}

ValueId AttendTo(Network& net, ValueId queries, Caches caches, const AttentionConfig& attention) {
  const Graph& graph = net.builder.graph();
  const int divisor = attention.divisor > 0 ? attention.divisor : attention.head_size;
  Scoring scoring = {.scale = static_cast<float>(1 / std::sqrt(divisor)),
                     .soft_cap = attention.soft_cap,
                     .causal = graph.rows(caches.keys) == Rows::kCache,
                     .window = WindowOf(net, attention)};
  if (attention.sinks) {
    constexpr Name kSinks = {"model.layers.*.self_attn.sinks", "blk.*.attn_sinks.weight"};
    scoring.sinks = net.builder.Constant(net.tensors.TakeFloats(kSinks, 1, attention.heads, ""));
  }
  return net.builder.Attention(queries, caches.keys, caches.values, scoring);
}

ValueId Attend(Network& net, Qkv qkv, const AttentionConfig& attention) {
  const Graph& graph = net.builder.graph();
  const ValueId queries = RotateQueries(net, qkv.q, attention);
  return AttendTo(
      net, queries,
      WriteCaches(net, qkv.k, qkv.v, attention, graph[qkv.k].entry != graph[qkv.q].entry),
      attention);
}

ValueId SelfAttention(Network& net, ValueId x, const LayerConfig& layer,
                      const AttentionNames& names) {
  const AttentionConfig& attention = layer.attention;
  const auto [q, k, v] = TakeQkv(net, layer, attention.heads * attention.head_size, names);
  Qkv qkv = {Apply(net, x, InRotaryOrder(net, q, attention.heads, attention)),
             Apply(net, x, InRotaryOrder(net, k, attention.kv_heads, attention)), Apply(net, x, v)};
  if (attention.normed_heads) {
    qkv.q = NormHeads(net, qkv.q, names.query_norm, layer);
    qkv.k = NormHeads(net, qkv.k, names.key_norm, layer);
  }
  return Project(net, Attend(net, qkv, attention), names.output, layer.width,
                 {attention.output_bias, names.transposed});
}

}  // namespace isofuse
