#pragma once

#include <array>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/common/flat_step.h"
#include "backends/contract/adjustment.h"
#include "backends/cpu/driver/memory.h"
#include "backends/cpu/driver/thread_pool.h"
#include "backends/cpu/kernels/kv_cache.h"
#include "backends/cpu/kernels/matrix.h"
#include "backends/cpu/kernels/operands.h"
#include "backends/cpu/kernels/row_math.h"
#include "graph/plan/plan.h"

namespace isofuse::cpu {

// The most tokens and columns that one task of a product takes.
inline constexpr int kTaskTokens = 256;
inline constexpr int kTaskColumns = 256;

// The token in one row of a step. A fixed row has no id.
struct StepToken {
  TokenId id;
  int position;
  int last_seen;  // The position up to which it attends, unless to all of a fixed cache.
  const TokenRun* run;
};

// All that kernels work with: a plan's memory and threads, and the step that is running.
class Workspace {
 public:
  static absl::StatusOr<Workspace> Create(const Plan& plan, int threads, const BackendHooks& hooks);

  // `step` must live until its last kernel has run.
  void Begin(const Step& step);

  // With `hidden`, kernels see no tokens before the first whose logits are wanted.
  void HideUnwantedTokens(bool hidden) { first_row_ = hidden ? first_wanted_row_ : 0; }

  const Graph& graph() const { return plan_->graph; }
  const Step& step() const { return *step_; }
  const StepToken& token(int row) const { return tokens_[first_row_ + row]; }
  StepToken token(ValueId id, int row) const {
    if (graph().rows(id).fixed == 0) return token(row);
    return {.position = row,
            .last_seen = row,
            .run = step_->runs.empty() ? nullptr : step_->runs.data()};
  }
  std::vector<Choice>& choices() { return choices_; }
  std::vector<RankedToken>& alternatives() { return alternatives_; }
  std::vector<Adjustment>& adjustments() { return adjustments_; }
  ThreadPool& pool() const { return *pool_; }
  StateMemory& state() { return state_; }
  std::span<std::byte> arena() const { return {arena_.at(), plan_->arena_bytes}; }

  // The rows that a value has in this step; of a cache, those that are written to it.
  Matrix operator[](ValueId id) const;

  // One row of a value; empty if the operand is absent.
  Row RowOf(std::optional<ValueId> id, int row) const { return id ? (*this)[*id][row] : Row(); }

  // A gain, or a bias row after row, or a short convolution's filters tap after tap.
  ConstRow Vector(WeightId id) const { return vectors_[static_cast<size_t>(id)]; }

  // Scratch for products: their input, and for each thread the results of one task or one input
  // row.
  Operand ProductOperand(Rounding rounding, int tokens) const;
  Matrix TaskResults(int thread, int rows, int columns) const;

  // Scratch for the slots that an ExpertProduct mixes.
  Matrix SlotResults(int rows, int columns) const;

  // Notes a fault in a row of `value` unless `numbers` are within `limit`. Any thread may call it.
  void Check(ValueId value, int row, ConstRow numbers,
             float limit = std::numeric_limits<float>::max());
  // Writes one head of a row to its cache, and checks it.
  void Store(ValueId cache, int row, int head, ConstRow numbers);

  StepResult TakeResult() { return {choices_, TakeFaults(faults_), std::move(alternatives_)}; }

  // Calls work(row) for each row of `value`, each row being one task.
  template <typename Work>
  void ForEachRow(ValueId value, Work work) const {
    pool_->Run((*this)[value].rows, [&](int row, int /*thread*/) { work(row); });
  }

  // Weights, activations, scratch and the pages of the cache that have been used.
  size_t bytes() const;

 private:
  const Plan* plan_ = nullptr;
  std::unique_ptr<ThreadPool> pool_;
  LazyMemory arena_;
  StateMemory state_;
  std::vector<std::vector<float>> vectors_;  // By WeightId.
  std::array<LazyMemory, kRoundings> operands_;
  LazyMemory slot_results_;
  LazyMemory thread_scratch_;
  size_t floats_per_thread_ = 0;

  const Step* step_ = nullptr;
  StepSize size_;
  std::vector<StepToken> tokens_;
  int first_wanted_row_ = 0;
  int first_row_ = 0;
  std::vector<uint32_t> faults_;  // By row.
  std::vector<Choice> choices_;   // The previous step's, until this one samples.
  std::vector<RankedToken> alternatives_;
  std::vector<Adjustment> adjustments_;  // Of the last step that had any.
};

}  // namespace isofuse::cpu
