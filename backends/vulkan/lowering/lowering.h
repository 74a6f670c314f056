// From the ops of a plan to the launches of one shape of step.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/vulkan/driver/settings.h"
#include "backends/vulkan/kernels/recording.h"
#include "backends/vulkan/lowering/resources.h"
#include "backends/vulkan/lowering/step_tables.h"

namespace isofuse::vulkan {

// Host memory for one step in flight.
struct Mailbox {
  Region tables;
  Region choices;
  Region alternatives;
  Region faults;
  Region adjustments;
};

// What the functions below work with. Getting an address through Read or Write records the access
// for the next launch, so barriers follow from the parameters themselves. After an error addresses
// are 0, and Run reports it.
class Lowering {
 public:
  Lowering(const Plan& plan, const Settings& settings, const StepShape& shape,
           const Mailbox& mailbox, Resources& resources)
      : plan(plan),
        graph(plan.graph),
        settings(settings),
        shape(shape),
        mailbox(mailbox),
        resources(resources) {}

  absl::StatusOr<std::vector<Launch>> Run() &&;

  template <typename T>
  T Take(absl::StatusOr<T> result) {
    status_.Update(result.status());
    return std::move(result).value_or(T{});
  }

  // Scratch memory with room for the most rows that `like` can have.
  Region RowScratch(const std::string& purpose, ValueId like, size_t row_bytes);

  Region RegionOf(ValueId value) { return Take(resources.Value(value)); }
  Address Read(const Region& region) { return next_.reads.emplace_back(region).address; }
  Address Write(const Region& region) { return next_.writes.emplace_back(region).address; }
  Address Read(std::optional<ValueId> value) { return value ? Read(RegionOf(*value)) : 0; }
  Address Write(std::optional<ValueId> value) { return value ? Write(RegionOf(*value)) : 0; }
  Address Floats(WeightId weight) { return Take(resources.Floats(weight)).address; }

  // Fetches what the matrix has on the host, for the product that is emitted next.
  Address Tiles(const PackedMatrix& matrix, std::optional<ValueId> experts);

  // Those that describe the rows of `value`: the step's, unless they are fixed.
  StepTables TablesOf(ValueId value);
  Address TokenRows(ValueId value);  // For state, those of its group.
  Address OutputRows() { return Read(Tables()) + shape.outputs_offset(); }
  Region Choices();
  Region Adjustments();
  // Every writer stores the same, so this needs no barriers.
  Address Faults() const { return mailbox.faults.address; }

  uint RowsOf(ValueId value) const { return shape.size.RowsOf(graph[value]); }
  uint ColumnsOf(ValueId value) const { return graph.columns(value); }

  // No window is one over all positions of `value`.
  uint Window(int window, ValueId value) const {
    return window > 0 ? window : graph.positions(value);
  }

  bool portable() const { return !settings.matrices; }

  // The `width` of a kernel that may be unrolled for it.
  uint Unrolled(uint width) const { return settings.unroll ? width : 0; }

  // `part` tells the launch from its op's others in a profile.
  Launch& Emit(const Kernel& kernel, Grid grid, const auto& params, const char* part = nullptr) {
    next_.origin = {.stage = part ? part : "", .op = op_};
    next_.kernel = kernel;
    next_.kernel.portable |= portable();
    next_.grid = grid;
    next_.constants = PushConstants::Of(params);
    return launches_.emplace_back(std::exchange(next_, {}));
  }

  const Plan& plan;
  const Graph& graph;
  const Settings& settings;
  const StepShape& shape;
  const Mailbox& mailbox;
  Resources& resources;
  std::optional<ValueId> sorted_routes;  // The last that SortByExpert has sorted.

 private:
  Region Tables();
  void FetchAhead(const Overflow& overflow);
  void FetchExperts(const Overflow& overflow, const Region& addresses, ValueId experts);

  absl::Status status_;
  const Op* op_ = nullptr;
  Launch next_;
  std::vector<Launch> launches_;
  const Op* fetching_for_ = nullptr;
  ptrdiff_t next_fetch_ = 0;  // Places in launches_.
  ptrdiff_t after_fetched_product_ = 0;
};

// Rows of a step's tokens or outputs are padded to this in scratch memory.
inline constexpr uint kRowsGrain = 64;

// rows.cc
void Lower(Lowering& to, const ops::Embed& op);
void Lower(Lowering& to, const ops::SelectOutputs& op);
void Lower(Lowering& to, const ops::Columns& op);
void Lower(Lowering& to, const ops::Add& op);
void Lower(Lowering& to, const ops::AddBias& op);
void Lower(Lowering& to, const ops::Multiply& op);
void Lower(Lowering& to, const ops::Scale& op);
void Lower(Lowering& to, const ops::Activate& op);
void Lower(Lowering& to, const ops::RmsNorm& op);
void Lower(Lowering& to, const ops::CausalMask& op);
void Lower(Lowering& to, const ops::EmbedPositions& op);
void Lower(Lowering& to, const ops::SoftCap& op);
void Lower(Lowering& to, const ops::Route& op);
void Lower(Lowering& to, const ops::ExpertRows& op);
void Lower(Lowering& to, const ops::MixExperts& op);
void Lower(Lowering& to, const ops::AddMask& op);
void Lower(Lowering& to, const ops::Alibi& op);
void Lower(Lowering& to, const ops::Im2col& op);

// As shaders/interface.h numbers it.
uint NumberOf(ops::Activation activation);

// Fills in `params.result` and `params.columns`.
void EmitElementwise(Lowering& to, ElementwiseParams params, ValueId out,
                     const char* part = nullptr);

RowSource SourceOf(Lowering& to, const ops::Prologue& input);

// reductions.cc
void Lower(Lowering& to, const ops::LayerNorm& op);
void LowerWithOwnSquares(Lowering& to, const ops::RmsNorm& op);
void Lower(Lowering& to, const ops::Softmax& op);

// products.cc
void Lower(Lowering& to, const ops::Product& op);

// A lone token's staged inputs fill 32 KB of shared memory at this depth.
inline constexpr uint kMaxLoneDepth = 16384;

// sampling.cc
void Lower(Lowering& to, const ops::Sample& op);

// recurrent.cc
void Lower(Lowering& to, const ops::ShortConvolution& op);
void Lower(Lowering& to, const ops::DeltaRule& op);

// attention.cc
void Lower(Lowering& to, const ops::Rope& op);
void Lower(Lowering& to, const ops::CacheWrite& op);
void Lower(Lowering& to, const ops::AttentionScores& op);
void Lower(Lowering& to, const ops::AttentionValues& op);
void Lower(Lowering& to, const ops::Attention& op);

// The parts of a product that heads.comp finishes. Any may be null.
struct HeadParts {
  HeadParts(const Graph& graph, const ops::Product& op);

  bool Has(const ops::Part& part) const {
    return &part == queries || &part == keys || &part == values;
  }

  const ops::Part* queries = nullptr;
  const ops::Part* keys = nullptr;
  const ops::Part* values = nullptr;
};

// `sums` has those parts side by side.
void FinishHeads(Lowering& to, const ops::Product& op, const HeadParts& heads, const Region& sums);

}  // namespace isofuse::vulkan
