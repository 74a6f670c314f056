#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/status.h"

namespace isofuse {

// What happens between attention's scores and its softmax, in this order.
struct Scoring {
  float scale = 1;
  float soft_cap = 0;
  std::optional<WeightId> slopes;
  std::optional<ValueId> mask;
  bool causal = true;
  int window = 0;
  std::optional<WeightId> sinks;
};

// Emits plain ops (see ops.h) and infers their shapes. Finish reports any mismatch, so calls nest.
class GraphBuilder {
 public:
  explicit GraphBuilder(int context) { graph_.context = context; }

  // Adds to a finished graph. Of the weights that it adds, equal ones of one name are one.
  explicit GraphBuilder(Graph graph);

  const Graph& graph() const { return graph_; }

  // Starts the names of the values that follow, as in "layer3.".
  void SetScope(std::string scope) { scope_ = std::move(scope); }

  // The inputs and embeddings that follow are of this entry point. Any other op is of the one
  // that its operands are.
  void SetEntry(const std::string& name);

  void MakeBidirectional() { graph_.bidirectional = true; }

  void SetHeads(const DraftHeads& heads) { graph_.heads = heads; }
  void WriteOver(ValueId home, ValueId value);

  WeightId Constant(Weight weight);
  ValueId Input(int columns, Rows rows = Rows::kTokens);
  void Output(ValueId value) { graph_.outputs.push_back(value); }

  ValueId Embed(WeightId table);
  ValueId EmbedPositions(WeightId table, Rows rows = Rows::kTokens);
  ValueId SelectOutputs(ValueId x);
  ValueId Columns(ValueId x, int first, int count);
  ValueId Add(ValueId a, ValueId b);
  ValueId AddBias(ValueId x, WeightId bias);
  ValueId Multiply(ValueId a, ValueId b);
  ValueId Scale(ValueId x, float factor);
  ValueId Silu(ValueId x) { return Activate(x, ops::Activation::kSilu); }
  ValueId Gelu(ValueId x) { return Activate(x, ops::Activation::kGelu); }
  ValueId Activate(ValueId x, ops::Activation activation);
  ValueId SoftCap(ValueId x, float cap);
  ValueId RmsNorm(ValueId x, WeightId gain, float epsilon);
  ValueId LayerNorm(ValueId x, WeightId gain, WeightId bias, float epsilon);
  ValueId Product(ValueId x, WeightId weight);
  ValueId Im2col(ValueId x, ops::Sweep down, ops::Sweep across);
  ops::Route Route(ValueId logits, int slots, bool among_chosen);
  ValueId ExpertProduct(ValueId x, std::vector<WeightId> weights, ValueId experts);
  ValueId ExpertRows(WeightId table, ValueId experts);
  ValueId MixExperts(ValueId x, ValueId shares);
  ValueId Rope(ValueId x, ops::Rotation rotation);
  ValueId CacheWrite(ValueId x, CacheLayout layout);  // Returns a new cache.
  ValueId AttentionScores(ValueId queries, ValueId key_cache);
  ValueId Alibi(ValueId x, WeightId slopes);
  ValueId AddMask(ValueId x, ValueId mask);
  ValueId CausalMask(ValueId x, int window = 0);
  ValueId Softmax(ValueId x, int width, std::optional<WeightId> sinks = {});
  ValueId AttentionValues(ValueId weights, ValueId value_cache);
  ValueId ShortConvolution(ValueId x, WeightId filters);
  ValueId DeltaRule(ValueId qkv, ValueId alpha, ValueId beta, const ops::DeltaHeads& heads);
  void Sample(ValueId logits);

  // All the plain ops from the scores to the values.
  ValueId Attention(ValueId queries, ValueId key_cache, ValueId value_cache,
                    const Scoring& scoring);

  // `filters` has a row for each channel of the result, ordered as files order it: by the input's
  // channel, then down, then across.
  ValueId Convolution(ValueId x, const Weight& filters, ops::Sweep down, ops::Sweep across);

  absl::StatusOr<Graph> Finish() &&;

 private:
  template <typename T>
  ValueId Emit(T op, Shape shape, ValueId T::*result = &T::out);

  ValueId AddResult(const Op& op, const std::string& name, Shape shape);
  ValueId EmitProduct(ops::Product op, Shape shape);

  Graph graph_;
  std::string scope_;
  EntryId entry_ = 0;
  std::optional<size_t> first_added_weight_;
};

}  // namespace isofuse
