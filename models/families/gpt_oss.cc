// gpt-oss: attention with sinks, a window in every other layer, and experts with biases and a
// clamped gate. A folder has the rows of an expert's gate and up matrices by turns.
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

constexpr Name kGatesAndUps = {.folder = "model.layers.*.mlp.experts.gate_up_proj"};
constexpr Name kDowns = {.folder = "model.layers.*.mlp.experts.down_proj"};

constexpr int kFp4Block = 32;
constexpr int kFp4CodeBytes = kFp4Block / 2;

// Of `parts` runs of `count` numbers that take turns, run `part`.
std::vector<int> ByTurns(int count, int part, int parts) {
  std::vector<int> numbers(count);
  for (int i = 0; i < count; ++i) numbers[i] = i * parts + part;
  return numbers;
}

// A folder's byte holds the codes of two neighbours, and GGUF's those of two weights 16 apart.
std::byte* WriteFp4Block(std::byte exponent, const std::byte* codes, std::byte* to) {
  *to++ = exponent;
  for (int i = 0; i < kFp4CodeBytes / 2; ++i) {
    const std::byte early = codes[i];
    const std::byte late = codes[i + kFp4CodeBytes / 2];
    *to++ = (early & std::byte{0x0f}) | late << 4;
    *to++ = early >> 4 | (late & std::byte{0xf0});
  }
  return to;
}

// The `parts` matrices of `rows` rows that each expert has under `name`.
std::vector<ExpertMatrices> TakeFp4Experts(TensorSupply& tensors, Name name, int count, int rows,
                                           int columns, int parts) {
  const size_t blocks = columns / kFp4Block;
  const int64_t all_rows = int64_t{count} * rows * parts;
  const Weight codes =
      tensors.TakeUnscaled(tensors.FullName(name, "_blocks"), all_rows * blocks, kFp4CodeBytes);
  const Weight exponents =
      tensors.TakeUnscaled(tensors.FullName(name, "_scales"), all_rows, blocks);
  if (columns % kFp4Block != 0 || BytesOf(codes.format, 1) != 1 ||
      BytesOf(exponents.format, 1) != 1)
    tensors.Refuse(codes.name, "and its scales are not whole MXFP4 blocks of bytes");
  std::vector<ExpertMatrices> matrices;
  for (int part = 0; part < parts; ++part) {
    const Weight shape = {codes.name + std::string(part, '\''), Format::kMXFP4, count * rows,
                          columns};
    const Weight stack = tensors.Make(shape, [&](std::byte* to) {
      for (size_t row = part; row < all_rows; row += parts) {
        for (size_t block = row * blocks; block < (row + 1) * blocks; ++block)
          to = WriteFp4Block(exponents.data[block], &codes.data[block * kFp4CodeBytes], to);
      }
    });
    matrices.push_back(Unstack(stack, count, rows));
  }
  return matrices;
}

// Likewise from a folder that is not quantised, whose matrices have a row for each input.
std::vector<ExpertMatrices> TakeTransposedExperts(TensorSupply& tensors, Name name, int count,
                                                  int rows, int columns, int parts) {
  const Weight stack = tensors.Take(tensors.FullName(name, ""), columns, rows * parts, count);
  std::vector<ExpertMatrices> matrices(parts);
  for (const Weight& stored : Unstack(stack, count, columns).weights) {
    const Weight whole = tensors.Transposed(stored);
    for (int part = 0; part < parts; ++part) {
      matrices[part].weights.push_back(
          parts == 1 ? whole
                     : tensors.PickRows(whole, ByTurns(rows, part, parts), part ? "up" : "gate"));
    }
  }
  return matrices;
}

Experts TakeGptOssExperts(Network& net, const LayerConfig& layer) {
  TensorSupply& tensors = net.tensors;
  const int count = layer.experts.count;
  const int hidden = layer.experts.width;
  if (tensors.container() == Container::kGguf) {
    Experts experts = TakeExperts(net, layer);
    experts.gates.biases = tensors.TakeFloats(tensor::kGateStack, count, hidden, ".bias");
    experts.ups.biases = tensors.TakeFloats(tensor::kUpStack, count, hidden, ".bias");
    experts.downs.biases = tensors.TakeFloats(tensor::kDownStack, count, layer.width, ".bias");
    return experts;
  }
  const auto take =
      tensors.IsInSomeLayer(kDowns, "_blocks") ? TakeFp4Experts : TakeTransposedExperts;
  std::vector<ExpertMatrices> inputs = take(tensors, kGatesAndUps, count, hidden, layer.width, 2);
  Experts experts = {std::move(inputs[0]), std::move(inputs[1]),
                     take(tensors, kDowns, count, layer.width, hidden, 1).front()};
  const Weight biases = tensors.Take(kGatesAndUps, count, 2 * hidden, "_bias");
  experts.gates.biases = PickColumns(biases, ByTurns(hidden, 0, 2), "gate");
  experts.ups.biases = PickColumns(biases, ByTurns(hidden, 1, 2), "up");
  experts.downs.biases = tensors.TakeFloats(kDowns, count, layer.width, "_bias");
  return experts;
}

ValueId ClampedExperts(Network& net, ValueId x, const LayerConfig& layer) {
  constexpr Name kRouter = {"model.layers.*.mlp.router", tensor::kRouter.gguf};
  GraphBuilder& builder = net.builder;
  const ValueId logits = Project(net, x, kRouter, layer.experts.count, {.bias = true});
  const ops::Route route = builder.Route(logits, layer.experts.used, /*among_chosen=*/true);
  const Experts experts = TakeGptOssExperts(net, layer);
  const ValueId gate = builder.Activate(ApplyExperts(net, x, experts.gates, route.experts),
                                        ops::Activation::kClampedSilu);
  const ValueId up = builder.Activate(ApplyExperts(net, x, experts.ups, route.experts),
                                      ops::Activation::kClampedPlusOne);
  const ValueId slots = ApplyExperts(net, builder.Multiply(gate, up), experts.downs, route.experts);
  return builder.MixExperts(slots, route.shares);
}

ValueId GptOssLayer(Network& net, const LayerConfig& layer, ValueId x) {
  constexpr Name kSecondNorm = {tensor::kFeedForwardNorm.folder, "blk.*.post_attention_norm"};
  ValueId normed = Norm(net, x, tensor::kAttentionNorm, layer.norm);
  x = net.builder.Add(x, SelfAttention(net, normed, layer));
  normed = Norm(net, x, kSecondNorm, layer.norm);
  return net.builder.Add(x, ClampedExperts(net, normed, layer));
}

}  // namespace

Recipe ReadGptOss(Settings& settings) {
  const bool folder = settings.container() == Container::kFolder;
  if (folder && !settings.Has({"rope_parameters"}) && !settings.Has({"rope_scaling"}))
    settings.Refuse("key \"rope_parameters\" is missing");
  // Older converters drop "truncate", which every published model turns off.
  DecoderConfig config =
      ReadDecoderConfig(settings, {.layers = 36,
                                   .width = 2880,
                                   .feed_forward = 2880,
                                   .heads = 64,
                                   .kv_heads = 8,
                                   .head_size = 64,
                                   .trained_context = 131072,
                                   .norm_epsilon = 1e-5f,
                                   .experts = {.count = 128, .used = 4},
                                   .rope = {.base = 1.5e5, .whole_pairs = folder}});
  config.tied_head &= folder;
  ReadAttentionBias(settings, config, /*absent=*/true);
  ReadWindows(settings, config, 128, {.period = 2});
  for (LayerConfig& layer : config.layers) layer.attention.sinks = true;
  for (const auto& [key, supported] : {std::pair{"swiglu_limit", 7.f}, {"swiglu_alpha", 1.702f}}) {
    if (settings.Find<float>({key}).value_or(supported) != supported)
      settings.RefuseAsUnsupported(Quoted(key), " other than ", supported, " is not supported");
  }
  return DecoderRecipe(config, GptOssLayer);
}

}  // namespace isofuse
