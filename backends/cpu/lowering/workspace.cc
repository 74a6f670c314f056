#include "backends/cpu/lowering/workspace.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <variant>

#include "backends/cpu/kernels/attention_math.h"
#include "backends/cpu/kernels/dot_products.h"

namespace isofuse::cpu {
namespace {

// A task takes whole heads.
static_assert(std::max(kTaskColumns, kMaxHeadSize) <= kMostProductRows);

// The odd number of cache lines keeps neighbouring rows out of each other's cache sets.
constexpr size_t ResultStride(int columns) { return RoundUp(columns, kMostStripRows) + 16; }

// The most that any product needs.
struct ProductScratch {
  int depth = 1;
  std::array<size_t, kRoundings> operand_bytes = {};
  size_t slot_floats = 0;
};

ProductScratch ScratchFor(const Plan& plan) {
  const Graph& graph = plan.graph;
  const size_t step_rows = std::max(plan.limits.tokens, plan.limits.outputs);
  ProductScratch scratch;
  for (const Op& op : graph.ops) {
    const auto* product = std::get_if<ops::Product>(&op);
    if (!product) continue;
    const ops::Part& part = product->parts[0];
    const Weight& weight = graph[part.weights[0]];
    const size_t rows = std::max<size_t>(step_rows, graph.rows(product->input.x).fixed) *
                        (product->experts ? graph.columns(*product->experts) : 1);
    scratch.depth = std::max(scratch.depth, weight.columns);
    for (const ops::Part& each : product->parts) {
      const Rounding rounding = RoundingFor(graph[each.weights[0]].format);
      size_t& bytes = scratch.operand_bytes[static_cast<size_t>(rounding)];
      bytes = std::max(bytes, Operand::Bytes(rounding, rows, weight.columns));
    }
    if (part.Find<ops::stage::Mix>())
      scratch.slot_floats = std::max(scratch.slot_floats, rows * weight.rows);
  }
  return scratch;
}

// The matrices that are read as vectors are.
std::set<WeightId> SmallTables(const Graph& graph) {
  std::set<WeightId> tables;
  for (const Op& op : graph.ops) {
    const auto* product = std::get_if<ops::Product>(&op);
    if (!product) continue;
    for (const ops::Part& part : product->parts) {
      if (const auto* bias = part.Find<ops::stage::Bias>()) tables.insert(bias->bias);
    }
  }
  return tables;
}

std::vector<float> Transposed(const Weight& weight) {
  const std::vector<float> by_row = weight.Decode();
  std::vector<float> by_column(by_row.size());
  for (size_t i = 0; i < by_row.size(); ++i)
    by_column[i % weight.columns * weight.rows + i / weight.columns] = by_row[i];
  return by_column;
}

}  // namespace

absl::StatusOr<Workspace> Workspace::Create(const Plan& plan, int threads,
                                            const BackendHooks& hooks) {
  Workspace space;
  space.plan_ = &plan;
  space.faults_.resize(MostRows(plan));
  ASSIGN_OR_RETURN(space.pool_, ThreadPool::Create(threads));
  ASSIGN_OR_RETURN(space.arena_,
                   LazyMemory::Reserve(plan.arena_bytes + kOverreadBytes, "activations", hooks));
  ASSIGN_OR_RETURN(space.state_, StateMemory::Create(plan, space.arena_.at(), hooks));
  const std::set<WeightId> tables = SmallTables(plan.graph);
  for (const Weight& weight : plan.graph.weights) {
    const bool is_small =
        weight.rows == 1 || tables.contains(static_cast<WeightId>(space.vectors_.size()));
    space.vectors_.push_back(is_small ? weight.Decode() : std::vector<float>());
    PageIn(weight.data);
    RETURN_IF_ERROR(hooks.after_weights(weight.data.size()));
  }
  for (const Op& op : plan.graph.ops) {
    if (const auto* convolution = std::get_if<ops::ShortConvolution>(&op)) {
      space.vectors_[static_cast<size_t>(convolution->filters)] =
          Transposed(plan.graph[convolution->filters]);
    }
  }
  const ProductScratch scratch = ScratchFor(plan);
  for (int i = 0; i < kRoundings; ++i) {
    ASSIGN_OR_RETURN(space.operands_[i],
                     LazyMemory::Reserve(scratch.operand_bytes[i], "activations", hooks));
  }
  ASSIGN_OR_RETURN(space.slot_results_,
                   LazyMemory::Reserve(sizeof(float) * scratch.slot_floats, "experts", hooks));
  space.floats_per_thread_ =
      std::max(kTaskTokens * ResultStride(kMostProductRows), ResultStride(scratch.depth));
  ASSIGN_OR_RETURN(
      space.thread_scratch_,
      LazyMemory::Reserve(sizeof(float) * threads * space.floats_per_thread_, "threads", hooks));
  return space;
}

void Workspace::Begin(const Step& step) {
  step_ = &step;
  size_ = StepSize::Of(step);
  std::ranges::fill(faults_, 0);
  tokens_.clear();
  for (const TokenRun& run : step.runs) {
    for (int group = 0; group < std::ssize(plan_->groups); ++group) {
      state_.Use(group, run.pages[group]);
      if (plan_->groups[group].trail_pages > 0) state_.Use(group, run.trail);
    }
    int position = run.first_position;
    const int last = position + static_cast<int>(run.tokens.size()) - 1;
    for (const TokenId id : run.tokens) {
      tokens_.push_back({id >= 0 ? id : choices_[OutputOf(id)].token, position,
                         graph().bidirectional ? last : position, &run});
      ++position;
    }
  }
  choices_.clear();
  first_wanted_row_ = step.rows();
  for (const Output& output : step.outputs)
    first_wanted_row_ = std::min(first_wanted_row_, output.row);
}

Matrix Workspace::operator[](ValueId id) const {
  const Shape& shape = graph()[id].shape;
  const Matrix all = {arena_.at<float>(plan_->buffer(id).offset), size_.RowsOf(graph()[id]),
                      shape.columns, static_cast<size_t>(shape.columns)};
  const bool hides = shape.rows == Rows::kTokens && all.rows > 0;
  return hides ? all.RowRange(first_row_, all.rows - first_row_) : all;
}

void Workspace::Check(ValueId value, int row, ConstRow numbers, float limit) {
  if (AllWithin(numbers, limit)) return;
  const Rows rows = graph().rows(value);
  if (rows.fixed == 0) row = rows == Rows::kOutputs ? step_->outputs[row].row : first_row_ + row;
  std::atomic_ref(faults_[row]).store(1, std::memory_order_relaxed);
}

void Workspace::Store(ValueId cache, int row, int head, ConstRow numbers) {
  Check(cache, row, numbers, graph().cache(cache).limit());
  const StepToken place = token(cache, row);
  state_.Head(cache, head, place.run).Write(place.position, numbers);
}

Operand Workspace::ProductOperand(Rounding rounding, int tokens) const {
  return {operands_[static_cast<size_t>(rounding)].at(), rounding, tokens};
}

Matrix Workspace::TaskResults(int thread, int rows, int columns) const {
  return {thread_scratch_.at<float>() + thread * floats_per_thread_, rows, columns,
          ResultStride(columns)};
}

Matrix Workspace::SlotResults(int rows, int columns) const {
  return {slot_results_.at<float>(), rows, columns, static_cast<size_t>(columns)};
}

size_t Workspace::bytes() const {
  size_t total = arena_.size() + slot_results_.size() + thread_scratch_.size();
  for (const LazyMemory& operand : operands_) total += operand.size();
  std::set<const std::byte*> counted;  // Tied weights share their bytes.
  for (const Weight& weight : graph().weights) {
    if (counted.insert(weight.data.data()).second) total += weight.data.size();
  }
  return total + state_.used_bytes();
}

}  // namespace isofuse::cpu
