#include "tests/backends/test_graph.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

#include "backends/cpu/driver/half.h"

namespace isofuse::testing {
namespace {

// Rounds towards zero.
uint8_t ToE4m3(float value) {
  const int half = cpu::ToFiniteHalf(value / 256);
  return (half >> 8 & 0x80) | (half >> 7 & 0x7f);
}

// Writes the floating-point fields of a block whose other bytes are random. The divisors are about
// the root mean square of what multiplies a scale.
void SetScales(Format format, float value, std::byte* block) {
  const auto put = [&](int offset, auto bits) { std::memcpy(block + offset, &bits, sizeof(bits)); };
  const auto put_pair = [&](int offset, float first, float second) {
    put(offset, std::array{cpu::ToFiniteHalf(first), cpu::ToFiniteHalf(second)});
  };
  switch (format) {
    case Format::kF32:
      return put(0, value);
    case Format::kF16:
      return put(0, cpu::ToFiniteHalf(value));
    case Format::kBF16:
      return put(0, static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16));
    case Format::kQ8_0:
      return put(0, cpu::ToFiniteHalf(value / 74));
    case Format::kQ4_0:
      return put(0, cpu::ToFiniteHalf(value / 4.6f));
    case Format::kQ5_0:
      return put(0, cpu::ToFiniteHalf(value / 9.2f));
    case Format::kQ4_K:
      return put_pair(0, std::abs(value) / 260, std::abs(value) / 35);
    case Format::kQ6_K:
      return put(208, cpu::ToFiniteHalf(value / 1370));
    case Format::kQ4_1:
      return put_pair(0, value / 4.6f, value * -1.6f);
    case Format::kQ5_1:
      return put_pair(0, value / 9.2f, value * -1.7f);
    case Format::kQ2_K:
      return put_pair(80, std::abs(value) / 14, std::abs(value) / 9);
    case Format::kQ3_K:
      return put(108, cpu::ToFiniteHalf(value / 43));
    case Format::kQ5_K:
      return put_pair(0, std::abs(value) / 540, std::abs(value) / 35);
    case Format::kIQ4_NL:
      return put(0, cpu::ToFiniteHalf(value / 67));
    case Format::kIQ4_XS:
      return put(0, cpu::ToFiniteHalf(value / 1240));
    case Format::kMXFP4:
      return put(0, static_cast<uint8_t>(std::bit_cast<uint32_t>(value / 2) >> 23));
    case Format::kIQ1_S:
    case Format::kIQ2_XXS:
    case Format::kIQ2_XS:
    case Format::kIQ2_S:
      return put(0, cpu::ToFiniteHalf(value / (format == Format::kIQ1_S ? 7.3f : 52)));
    case Format::kIQ1_M:
      for (int i = 0; i < 4; ++i) {
        const auto nibble = static_cast<std::byte>(cpu::ToFiniteHalf(value / 7.3f) >> 4 * i << 4);
        block[49 + 2 * i] = (block[49 + 2 * i] & std::byte{15}) | nibble;
      }
      return;
    case Format::kIQ3_XXS:
    case Format::kIQ3_S:
      return put(0, cpu::ToFiniteHalf(value / 150));
    case Format::kTQ1_0:
    case Format::kTQ2_0:
      return put(Info(format).block_bytes - 2, cpu::ToFiniteHalf(value));
    case Format::kQ1_0:
    case Format::kQ2_0:
      return put(0, cpu::ToFiniteHalf(value));
    case Format::kNVFP4:
      for (int i = 0; i < 4; ++i) put(i, ToE4m3(std::abs(value) / static_cast<float>(2 + i)));
      return;
    case Format::kF8_E4M3:
      return put(0, ToE4m3(value));
  }
}

// Makes each group's minimum the one that centres its weights on zero. Ternary codes have no
// minimum, and lose the fourth code, which no quantiser writes.
void CentreBlock(Format format, std::byte* block) {
  const auto copy_low_nibbles = [](std::span<std::byte> bytes) {
    for (std::byte& byte : bytes) byte = (byte & std::byte{15}) | byte << 4;
  };
  if (format == Format::kQ2_K) copy_low_nibbles({block, 16});
  if (format == Format::kQ4_K || format == Format::kQ5_K) {
    std::memcpy(block + 8, block + 4, 4);
    copy_low_nibbles({block + 12, 4});
  }
  if (format == Format::kTQ2_0 || format == Format::kQ2_0) {
    const std::span codes(block + (format == Format::kQ2_0 ? 2 : 0), Info(format).block_bytes - 2);
    for (std::byte& four : codes) four &= ~((four & std::byte{0x55}) << 1);
  }
}

}  // namespace

WeightId TestGraph::Matrix(Format format, int rows, int columns, float magnitude) {
  return Constant(RandomWeight(format, rows, columns, magnitude));
}

Weight TestGraph::RandomWeight(Format format, int rows, int columns, float magnitude) {
  // As in their files, a scale for the whole tensor brings these into the range of E4M3.
  const bool scaled = format == Format::kNVFP4 || format == Format::kF8_E4M3;
  const float stored = scaled ? 200 : magnitude;
  Weight weight = {.name = "weight" + std::to_string(graph().weights.size()),
                   .format = format,
                   .rows = rows,
                   .columns = columns};
  const auto bytes = std::make_shared<std::vector<std::byte>>(1 + rows * weight.row_bytes());
  const std::span<std::byte> data = std::span(*bytes).subspan(1);
  for (std::byte& byte : data) byte = static_cast<std::byte>(random_());
  std::uniform_real_distribution<float> uniform(-1.7f * stored, 1.7f * stored);
  for (size_t at = 0; at < data.size(); at += Info(format).block_bytes) {
    SetScales(format, uniform(random_), &data[at]);
    if (centred_) CentreBlock(format, &data[at]);
  }
  weight.data = data;
  weight.owner = bytes;
  return scaled ? weight.Scaled({magnitude / stored}, rows, columns) : weight;
}

WeightId TestGraph::Vector(int columns, float mean, float deviation) {
  std::normal_distribution<float> normal(mean, deviation);
  std::vector<float> values(columns);
  for (float& value : values) value = normal(random_);
  return Constant(Weight::FromFloats("vector", 1, std::move(values)));
}

ops::Rotation TestGraph::Rotation(int head_size, ops::Pairing pairing) {
  std::vector<float> turns;
  for (int position = 0; position < graph().context; ++position) {
    for (int pair = 0; pair < head_size / 2; ++pair) {
      const double angle = position * std::pow(1000.0, -2.0 * pair / head_size);
      turns.push_back(static_cast<float>(std::cos(angle)));
      turns.push_back(static_cast<float>(std::sin(angle)));
    }
  }
  return {Constant(Weight::FromFloats("rope", graph().context, std::move(turns))), pairing};
}

ValueId TestGraph::Input(int columns, Rows rows) {
  SetEntry(rows.fixed > 0 ? "fixed" : "main");
  return GraphBuilder::Input(columns, rows);
}

ValueId TestGraph::EmbedPositions(WeightId table, Rows rows) {
  SetEntry(rows.fixed > 0 ? "fixed" : "main");
  return GraphBuilder::EmbedPositions(table, rows);
}

ValueId TestGraph::NormGroups(ValueId x, int size) {
  return RmsNorm(x, Vector(size, 1, 0.2f), 1e-5f);
}

ValueId TestGraph::CentredNorm(ValueId x) {
  const WeightId gain = Vector(graph().columns(x), 1, 0.2f);
  return LayerNorm(x, gain, Vector(graph().columns(x), 0, 0.5f), 1e-5f);
}

ValueId TestGraph::Linear(ValueId x, Format format, int columns, bool bias) {
  const int depth = graph().columns(x);
  const float magnitude = 1 / std::sqrt(static_cast<float>(depth));
  const ValueId product = Product(x, Matrix(format, columns, depth, magnitude));
  return bias ? AddBias(product, Vector(columns, 0, 0.5f)) : product;
}

ValueId TestGraph::Gated(ValueId x, Format gate, Format up, int columns, bool biases) {
  const ValueId activation = Silu(Linear(x, gate, columns, biases));
  return Multiply(activation, Linear(x, up, columns, biases));
}

ValueId TestGraph::Experts(ValueId x, const ops::Route& route, Format format, int depth,
                           int columns) {
  std::vector<WeightId> weights(graph().columns(route.logits));
  for (WeightId& weight : weights)
    weight = Matrix(format, columns, depth, 1 / std::sqrt(static_cast<float>(depth)));
  return ExpertProduct(x, std::move(weights), route.experts);
}

ValueId TestGraph::GatedExperts(ValueId x, const ops::Route& route, Format format, int columns) {
  const int depth = graph().columns(x);
  const ValueId activation = Silu(Experts(x, route, format, depth, columns));
  return Multiply(activation, Experts(x, route, format, depth, columns));
}

ValueId TestGraph::Attend(ValueId queries, ValueId keys, ValueId values, int head_size,
                          const AttentionOptions& options) {
  const bool fixed = graph().rows(keys).fixed > 0;
  const CacheLayout layout = {.head_size = head_size,
                              .format = options.cache,
                              .window = fixed ? 0 : options.window,
                              .lasting = fixed && graph().rows(queries).fixed == 0};
  const ValueId key_cache = CacheWrite(keys, layout.As(CacheRole::kKeys));
  const ValueId value_cache = CacheWrite(values, layout.As(CacheRole::kValues));
  Scoring scoring = {.scale = 1 / std::sqrt(static_cast<float>(head_size)),
                     .soft_cap = options.soft_cap,
                     .mask = options.mask,
                     .causal = options.causal,
                     .window = options.window};
  if (options.alibi) scoring.slopes = Vector(graph().columns(queries) / head_size, 0.03f, 0.02f);
  if (options.sinks) scoring.sinks = Vector(graph().columns(queries) / head_size, 1, 3);
  return Attention(queries, key_cache, value_cache, scoring);
}

ValueId TestGraph::SelfAttention(ValueId x, const QkvOptions& options) {
  CentreGroups();
  const Heads& heads = options.heads;
  const ops::Rotation rotation = Rotation(heads.size, options.pairing);
  const auto rotated = [&](Format format, int count) {
    const ValueId product = Linear(x, format, count * heads.size, options.biases);
    return Rope(options.head_norms ? NormGroups(product, heads.size) : product, rotation);
  };
  const ValueId queries = rotated(options.q, heads.group * heads.cached);
  const ValueId keys = rotated(options.k, heads.cached);
  const ValueId values = Linear(x, options.v, heads.cached * heads.size, options.biases);
  Output(queries);
  return Attend(queries, keys, values, heads.size, options.attention);
}

ValueId TestGraph::LanguageModel(Format format, int vocabulary) {
  constexpr int kWidth = 256;
  CentreGroups();
  const WeightId table = Matrix(format, vocabulary, kWidth, 2);
  ValueId x = Embed(table);
  for (const bool first : {true, false}) {
    SetScope(first ? "layer0." : "layer1.");
    const QkvOptions qkv = {.heads = {64, 2, 2},
                            .q = format,
                            .k = format,
                            .v = format,
                            .biases = first,
                            .head_norms = !first};
    x = Add(x, Linear(SelfAttention(Norm(x), qkv), format, kWidth));
    x = Add(x, Linear(Gated(Norm(x), format, format, 2 * kWidth), format, kWidth));
  }
  SetScope("");
  const ValueId logits = Product(SelectOutputs(Norm(x)), table);
  Output(logits);
  Sample(logits);
  return logits;
}

}  // namespace isofuse::testing
