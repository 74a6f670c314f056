#include "backends/cpu/lowering/workspace.h"

#include <algorithm>
#include <set>
#include <variant>

#include "backends/cpu/kernels/dot_products.h"

namespace isofuse::cpu {
namespace {

constexpr size_t kTaskFloats = size_t{kTaskTokens} * kTaskColumns;

// The most that any product needs.
struct ProductScratch {
  int depth = 1;
  size_t input_floats = InputStride(1);
  size_t slot_floats = 0;
};

ProductScratch ScratchFor(const Plan& plan) {
  const Graph& graph = plan.graph;
  const size_t step_rows = std::max(plan.limits.tokens, plan.limits.outputs);
  ProductScratch scratch;
  const auto note_input = [&](int depth, size_t rows) {
    scratch.depth = std::max(scratch.depth, depth);
    scratch.input_floats = std::max(scratch.input_floats, rows * InputStride(depth));
  };
  const auto note = [&]<typename T>(const T& op) {
    if constexpr (std::is_same_v<T, ops::ExpertProduct>) {
      const size_t slots = step_rows * graph.columns(op.experts);
      note_input(graph[op.weights[0]].columns, slots);
      if (op.shares)
        scratch.slot_floats = std::max(scratch.slot_floats, slots * graph.columns(op.out));
    } else if constexpr (std::is_same_v<T, ops::GatedExperts>) {
      note_input(graph[op.gates[0]].columns, step_rows * graph.columns(op.experts));
    } else if constexpr (requires { op.input; }) {
      note_input(graph.columns(op.input.x),
                 std::max<size_t>(step_rows, graph.rows(op.input.x).fixed));
    }
  };
  for (const Op& op : graph.ops) std::visit(note, op);
  return scratch;
}

}  // namespace

absl::StatusOr<Workspace> Workspace::Create(const Plan& plan, int threads,
                                            const BackendHooks& hooks) {
  Workspace space;
  space.plan_ = &plan;
  ASSIGN_OR_RETURN(space.pool_, ThreadPool::Create(threads));
  ASSIGN_OR_RETURN(space.arena_,
                   LazyMemory::Reserve(plan.arena_bytes + kOverreadBytes, "activations", hooks));
  ASSIGN_OR_RETURN(space.cache_, KvCache::Create(plan, space.arena_.at(), hooks));
  for (const Weight& weight : plan.graph.weights) {
    space.vectors_.push_back(weight.rows == 1 ? weight.Decode() : std::vector<float>());
    PageIn(weight.data);
    RETURN_IF_ERROR(hooks.after_weights(weight.data.size()));
  }
  const ProductScratch scratch = ScratchFor(plan);
  ASSIGN_OR_RETURN(space.product_input_,
                   LazyMemory::Reserve(sizeof(float) * scratch.input_floats, "activations", hooks));
  ASSIGN_OR_RETURN(space.slot_results_,
                   LazyMemory::Reserve(sizeof(float) * scratch.slot_floats, "experts", hooks));
  space.floats_per_thread_ = kTaskFloats + PanelFloats(scratch.depth);
  ASSIGN_OR_RETURN(
      space.thread_scratch_,
      LazyMemory::Reserve(sizeof(float) * threads * space.floats_per_thread_, "threads", hooks));
  return space;
}

void Workspace::Begin(const Step& step) {
  step_ = &step;
  tokens_.clear();
  for (const TokenRun& run : step.runs) {
    cache_.Use(run.pages);
    int position = run.first_position;
    for (const TokenId id : run.tokens) {
      tokens_.push_back({id >= 0 ? id : choices_[OutputOf(id)].token, position++, &run});
    }
  }
  choices_.clear();
  first_wanted_row_ = step.rows();
  for (const Output& output : step.outputs)
    first_wanted_row_ = std::min(first_wanted_row_, output.row);
}

Matrix Workspace::operator[](ValueId id) const {
  const Shape& shape = graph()[id].shape;
  size_t rows = shape.rows == Rows::kOutputs ? step_->outputs.size() : tokens_.size();
  if (shape.rows.fixed > 0) rows = step_->fixed_rows ? shape.rows.fixed : 0;
  const Matrix all = {arena_.at<float>(plan_->buffer(id).offset), static_cast<int>(rows),
                      shape.columns, static_cast<size_t>(shape.columns)};
  return shape.rows == Rows::kTokens ? all.RowRange(first_row_, all.rows - first_row_) : all;
}

Matrix Workspace::ProductInput(int rows, int depth) const {
  return {product_input_.at<float>(), rows, depth, InputStride(depth)};
}

float* Workspace::Panel(int thread) const { return TaskResults(thread, 0, 0).data + kTaskFloats; }

Matrix Workspace::TaskResults(int thread, int rows, int columns) const {
  return {thread_scratch_.at<float>() + thread * floats_per_thread_, rows, columns,
          static_cast<size_t>(columns)};
}

Matrix Workspace::SlotResults(int rows, int columns) const {
  return {slot_results_.at<float>(), rows, columns, static_cast<size_t>(columns)};
}

size_t Workspace::bytes() const {
  size_t total =
      arena_.size() + product_input_.size() + slot_results_.size() + thread_scratch_.size();
  std::set<const std::byte*> counted;  // Tied weights share their bytes.
  for (const Weight& weight : graph().weights) {
    if (counted.insert(weight.data.data()).second) total += weight.data.size();
  }
  return total + cache_.used_bytes();
}

}  // namespace isofuse::cpu
