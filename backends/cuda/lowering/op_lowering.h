#pragma once

#include <optional>
#include <span>
#include <utility>
#include <variant>

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/kernels/product.h"
#include "backends/cuda/kernels/recurrent.h"
#include "backends/cuda/lowering/chain.h"
#include "backends/cuda/weights/weights.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

// Adds the kernels of one op to a chain.
class OpLowering {
 public:
  OpLowering(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
             const StepBinding& step, const Op& op, Chain& chain)
      : plan_(plan),
        graph_(plan.graph),
        hardware_(hardware),
        weights_(weights),
        storage_(storage),
        step_(step),
        op_(op),
        chain_(chain),
        scratch_(storage.scratch) {}

  // The op's own kernels, with whatever brings their weights from the host.
  void Run();

  // row_ops.cc
  void Lower(const ops::Embed& op);
  void Lower(const ops::EmbedPositions& op);
  void Lower(const ops::SelectOutputs& op);
  void Lower(const ops::Columns& op);
  void Lower(const ops::Add& op);
  void Lower(const ops::AddBias& op);
  void Lower(const ops::Multiply& op);
  void Lower(const ops::Scale& op);
  void Lower(const ops::Activate& op);
  void Lower(const ops::SoftCap& op);
  void Lower(const ops::RmsNorm& op);
  void Lower(const ops::LayerNorm& op);
  void Lower(const ops::Softmax& op);
  void Lower(const ops::Im2col& op);
  void Lower(const ops::Sample& op);

  // products.cc
  void Lower(const ops::Product& op);

  // experts.cc
  void Lower(const ops::Route& op);
  void Lower(const ops::ExpertRows& op);
  void Lower(const ops::MixExperts& op);

  // recurrent.cc
  void Lower(const ops::ShortConvolution& op);
  void Lower(const ops::DeltaRule& op);

  // attention.cc
  void Lower(const ops::Rope& op);
  void Lower(const ops::CacheWrite& op);
  void Lower(const ops::AttentionScores& op);
  void Lower(const ops::Alibi& op);
  void Lower(const ops::AddMask& op);
  void Lower(const ops::CausalMask& op);
  void Lower(const ops::AttentionValues& op);
  void Lower(const ops::Attention& op);

  int RowsOf(ValueId value) const { return step_.shape.RowsOf(graph_[value]); }

  size_t scratch_bytes() const { return scratch_.used(); }

 private:
  void Emit(Launch launch, LaunchOrigin origin = {});

  template <typename Formula>
  void Map(ValueId out, const Formula& formula, std::optional<ValueId> squares = {},
           const char* stage = "") {
    Emit(Elementwise({RowsOf(out), graph_.columns(out), Data(out), Data(squares), TablesOf(out)},
                     formula, hardware_),
         {stage});
  }

  // For state, those of its group.
  StepTables TablesOf(ValueId value) const {
    const int group = plan_.buffer(value).group;
    StepTables tables =
        step_.tables.empty() ? StepTables{} : step_.tables[FlatGroupFor(plan_, op_, value)];
    if (group < 0 && graph_.rows(value).fixed > 0) tables.rows = storage_.fixed_rows;
    return tables;
  }

  // Null for a cache, or for no value.
  float* Data(std::optional<ValueId> value) const {
    if (!value || storage_.arena == nullptr || graph_.rows(*value).is_cache()) return nullptr;
    return reinterpret_cast<float*>(storage_.arena + plan_.buffer(*value).offset);
  }

  // Null if the next op is of another kind.
  template <typename Kind>
  const Kind* NextOp() const {
    return &op_ == &graph_.ops.back() ? nullptr : std::get_if<Kind>(&op_ + 1);
  }

  void NormaliseRows(const auto& op, const float* gain, const float* bias, float epsilon);
  ProductInput InputOf(const ops::Prologue& input, int depth);
  void Stage(const ProductInput& input, int rows, StagedInput& staged);
  void Multiply(const ops::Product& op, std::span<const ProductPart> parts);
  const TokenRow* RowsFor(const ops::Product& op) const;
  ProductPart PlainPart(const ops::Part& part);
  ProductPart GatedPart(const ops::Product& op);
  void MultiplyHeads(const ops::Product& op);
  bool NextOpCanChoose(const ops::Route& route);
  ExpertParams UsesOf(const ops::Product& op);
  void MultiplyByExperts(const ops::Product& op);
  void MultiplyBySharedExpert(const ops::Product& op);
  ProductPart ExpertPart(const ops::Product& op, int uses);
  void MultiplyInGroups(ExpertParams params, bool chosen_before);
  bool TryToMixAtOnce(const ExpertParams& params, const ops::Part& part);
  void Mix(const ExpertParams& params, const ops::Part& part);
  Mixing MixingOf(const ops::Part& part) const;
  ProductPart IntoScratch(const PackedMatrix& matrix, int tokens);
  AttentionParams AttentionOf(const ops::Attention& op) const;
  bool NextOpCanFinishHeads(const ops::Product& product) const;
  void AttendToSequences(const AttentionParams& params, const TableShape& shape);
  void AttendInArena(const AttentionParams& params);
  SplitParams WithStates(const AttentionParams& params, int spans);
  std::byte* PagesOf(ValueId state) const;
  Recurrence RecurrenceOf(ValueId state) const;
  Cache CacheOf(ValueId cache) const;
  formulas::Attended Attended(ValueId queries, ValueId cache) const;
  Rotation RotationOf(const ops::Rotation& rotation);

  const Plan& plan_;
  const Graph& graph_;
  const Hardware& hardware_;
  Weights& weights_;
  const Storage& storage_;
  const StepBinding& step_;
  const Op& op_;
  Chain& chain_;
  Region scratch_;
};

}  // namespace isofuse::cuda
