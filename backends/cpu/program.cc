#include "backends/cpu/program.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "backends/common/launch_profile.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/lowering/kernels.h"
#include "graph/plan/demand.h"
#include "graph/traffic.h"

namespace isofuse::cpu {
namespace {

// Tells the threads which weights follow each op, so that memory is busy while they wait.
class Forecast {
 public:
  Forecast(const Graph& graph, const ThreadPool& pool) {
    for (const Op& op : graph.ops) {
      const auto* product = std::get_if<ops::Product>(&op);
      if (product && !product->experts && graph.rows(product->input.x).fixed == 0)
        by_product_.push_back(FirstReads(*product, graph, pool));
      next_product_.push_back(by_product_.size());
    }
  }

  // The last ops are followed by the next step's first product.
  const Reads* After(size_t op) const {
    return by_product_.empty() ? nullptr
                               : by_product_[next_product_[op] % by_product_.size()].data();
  }

 private:
  std::vector<std::vector<Reads>> by_product_;
  std::vector<size_t> next_product_;  // By op.
};

// The caller's thread is one of the workers, so a step runs when somebody needs its results. A
// token then reaches the caller before the step that was queued behind it starts.
class CpuProgram final : public Program {
 public:
  CpuProgram(const Plan& plan, Workspace space)
      : plan_(plan),
        forecast_(plan.graph, space.pool()),
        space_(std::move(space)),
        for_outputs_(OpsForOutputsOnly(plan.graph)) {}

  absl::Status Submit(const Step& step) override {
    if (queued_.size() + finished_.size() == kMaxStepsInFlight) {
      return absl::FailedPreconditionError("too many steps are in flight");
    }
    queued_.push_back(step);
    return absl::OkStatus();
  }

  absl::Status Adjust(std::span<const Adjustment> adjustments) override {
    space_.adjustments().assign(adjustments.begin(), adjustments.end());
    return absl::OkStatus();
  }

  absl::StatusOr<StepResult> Wait() override {
    if (finished_.empty()) {
      if (queued_.empty()) return absl::FailedPreconditionError("no step is in flight");
      RunOldest();
    }
    StepResult result = std::move(finished_.front());
    finished_.pop_front();
    return result;
  }

  absl::Status Discard() override {
    queued_.clear();
    finished_.clear();
    return absl::OkStatus();
  }

  absl::Status Upload(size_t offset, std::span<const std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::span<std::byte> target, SettledArena(offset, bytes.size()));
    std::ranges::copy(bytes, target.begin());
    return absl::OkStatus();
  }

  absl::Status Download(size_t offset, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::span<std::byte> source, SettledArena(offset, bytes.size()));
    std::ranges::copy(source, bytes.begin());
    return absl::OkStatus();
  }

  absl::Status UploadPage(int group, PageId page, std::span<const std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::span<std::byte> target, SettledPage(group, page, bytes.size()));
    space_.state().Use(group, {&page, 1});
    std::ranges::copy(bytes, target.begin());
    return absl::OkStatus();
  }

  absl::Status DownloadPage(int group, PageId page, std::span<std::byte> bytes) override {
    ASSIGN_OR_RETURN(const std::span<std::byte> source, SettledPage(group, page, bytes.size()));
    std::ranges::copy(source, bytes.begin());
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& step) override {
    if (!queued_.empty() || !finished_.empty()) {
      return absl::FailedPreconditionError("cannot profile while a step is in flight");
    }
    std::vector<KernelProfile> profile;
    ForEachOp(step, [&](const Op& op) {
      const auto start = std::chrono::steady_clock::now();
      RunOp(op);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      profile.push_back({NameOf(op), elapsed.count(), BytesRead(step, op)});
    });
    return profile;
  }

  size_t peak_bytes() const override { return space_.bytes(); }

 private:
  // Those that have rows to compute in this step.
  void ForEachOp(const Step& step, absl::FunctionRef<void(const Op&)> visit) {
    space_.Begin(step);
    const bool streamed = step.rows() <= kStreamedTokens;
    for (size_t i = 0; const Op& op : plan_.graph.ops) {
      space_.pool().PrefetchWhileWaiting(streamed ? forecast_.After(i) : nullptr);
      space_.HideUnwantedTokens(for_outputs_[i++]);
      if (space_[Graph::Domain(op)].rows > 0) visit(op);
    }
  }

  void RunOp(const Op& op) {
    std::visit([this](const auto& typed) { Run(typed, space_); }, op);
  }

  void RunOldest() {
    ForEachOp(queued_.front(), [this](const Op& op) { RunOp(op); });
    finished_.push_back(space_.TakeResult());
    queued_.pop_front();
  }

  absl::StatusOr<std::span<std::byte>> SettledArena(size_t offset, size_t bytes) {
    if (offset > plan_.arena_bytes || bytes > plan_.arena_bytes - offset) {
      return absl::OutOfRangeError(
          absl::StrCat(bytes, " bytes at ", offset, " do not fit an arena of ", plan_.arena_bytes));
    }
    while (!queued_.empty()) RunOldest();
    return space_.arena().subspan(offset, bytes);
  }

  absl::StatusOr<std::span<std::byte>> SettledPage(int group, PageId page, size_t bytes) {
    const StateGroup& pool = plan_.groups[group];
    if (page < 0 || page >= pool.pages || bytes != pool.page_bytes) {
      return absl::OutOfRangeError(absl::StrCat("page ", page, " of ", bytes,
                                                " bytes is not one of ", pool.pages, " pages of ",
                                                pool.page_bytes));
    }
    while (!queued_.empty()) RunOldest();
    return space_.state().Page(group, page);
  }

  size_t BytesRead(const Step& step, const Op& op) const {
    std::optional<int> experts;
    if (const auto* product = std::get_if<ops::Product>(&op); product && product->experts) {
      const Matrix slots = space_[*product->experts];
      experts = CountExperts({slots.data, slots.rows * slots.stride});
    }
    return WeightBytesRead(plan_.graph, op, step.rows(), experts) +
           StateBytesRead(plan_.graph, op, step);
  }

  const Plan& plan_;
  Forecast forecast_;  // Outlives the threads.
  Workspace space_;
  std::vector<bool> for_outputs_;
  std::deque<Step> queued_;
  std::deque<StepResult> finished_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Program>> MakeProgram(const Plan& plan, int threads,
                                                     const BackendHooks& hooks) {
  ASSIGN_OR_RETURN(Workspace space, Workspace::Create(plan, threads, hooks));
  return std::make_unique<CpuProgram>(plan, std::move(space));
}

}  // namespace isofuse::cpu
