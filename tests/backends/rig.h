#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backends/contract/backend.h"

namespace isofuse::testing {

// `graph` through Fuse. Fails unless each of `rules` fired.
absl::StatusOr<Graph> FuseFor(const Backend& backend, const Graph& graph,
                              const std::vector<std::string>& rules);

// A graph compiled for a back end. Its arena and cache start full of NaN.
class Rig {
 public:
  static absl::StatusOr<Rig> Create(Backend& backend, Graph graph, Limits limits,
                                    PlanOptions options = {});

  const Plan& plan() const { return *plan_; }
  Program& program() const { return *program_; }

  absl::Status Write(ValueId value, std::span<const float> rows) const;
  absl::StatusOr<std::vector<float>> Read(ValueId value, size_t rows) const;
  absl::StatusOr<std::vector<Choice>> Run(const Step& step) const;

  absl::Status PoisonArena() const;
  // Fails if anything but the rows of `step` has been written since PoisonArena.
  absl::Status CheckGuards(const Step& step) const;

 private:
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Program> program_;
};

}  // namespace isofuse::testing
