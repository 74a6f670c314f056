#pragma once

#include <optional>
#include <random>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace isofuse::testing {

// The formats that go through the whole suite. format_test.cc has the others.
inline std::span<const FormatInfo> BasicFormats() {
  return AllFormats().first(static_cast<size_t>(Format::kQ6_K) + 1);
}

struct Heads {
  int size;
  int group;  // Query heads for each head of the cache.
  int cached;
};

struct AttentionOptions {
  int window = 0;
  float soft_cap = 0;
  Format cache = Format::kF16;
  bool causal = true;
  bool alibi = false;
  std::optional<ValueId> mask;
  bool sinks = false;
};

struct QkvOptions {
  Heads heads;
  Format q = Format::kF16;
  Format k = Format::kF16;
  Format v = Format::kF16;
  ops::Pairing pairing = ops::Pairing::kHalves;
  bool biases = false;
  bool head_norms = false;
  AttentionOptions attention;
};

// A graph builder with seeded random weights, and the blocks that models are made of.
class TestGraph : public GraphBuilder {
 public:
  static constexpr int kDefaultContext = 320;
  static constexpr EntryId kFixedEntry = 1;

  explicit TestGraph(int context = kDefaultContext) : GraphBuilder(context) {}

  // Fixed rows get an entry point of their own.
  ValueId Input(int columns, Rows rows = Rows::kTokens);
  ValueId EmbedPositions(WeightId table, Rows rows = Rows::kTokens);

  // Weights of about `magnitude`, at an odd address. Block formats get random bytes and scales.
  WeightId Matrix(Format format, int rows, int columns, float magnitude);
  Weight RandomWeight(Format format, int rows, int columns, float magnitude);
  // Random minimums make a matrix nearly constant over each group, and attention on such weights
  // magnifies any rounding tenfold. Later matrices get centred groups, as a quantiser leaves them.
  void CentreGroups() { centred_ = true; }
  WeightId Vector(int columns, float mean, float deviation);
  ops::Rotation Rotation(int head_size, ops::Pairing pairing);

  ValueId Norm(ValueId x) { return NormGroups(x, graph().columns(x)); }
  ValueId NormGroups(ValueId x, int size);
  ValueId CentredNorm(ValueId x);  // A layer norm.

  // A product whose results are about as large as its inputs.
  ValueId Linear(ValueId x, Format format, int columns, bool bias = false);
  ValueId Gated(ValueId x, Format gate, Format up, int columns, bool biases = false);

  // Likewise with one weight for each expert.
  ValueId Experts(ValueId x, const ops::Route& route, Format format, int depth, int columns);
  ValueId GatedExperts(ValueId x, const ops::Route& route, Format format, int columns);

  ValueId Attend(ValueId queries, ValueId keys, ValueId values, int head_size,
                 const AttentionOptions& options = {});
  // From the three products to attention. The rotated queries become an output of the graph.
  ValueId SelfAttention(ValueId x, const QkvOptions& options);

  // Two whole layers, from the embedding to sampling. Returns the logits, which are an output.
  ValueId LanguageModel(Format format, int vocabulary);

 private:
  std::mt19937_64 random_{1};
  bool centred_ = false;
};

}  // namespace isofuse::testing
