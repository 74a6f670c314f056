#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/vulkan/driver/memory.h"
#include "backends/vulkan/lowering/step_tables.h"
#include "backends/vulkan/weights/packing.h"
#include "graph/plan/plan.h"

namespace isofuse::vulkan {

struct Projection {
  WeightId weight;
  std::optional<WeightId> bias;  // With a row for each expert.
};

// Weights of one format and depth, multiplied as one matrix.
struct Stack {
  std::vector<Projection> parts;
  bool interleaved =
      false;         // Two parts that take turns, row by row; otherwise one follows another.
  uint experts = 1;  // Each has an equal share of the parts, and starts a new tile.
};

struct PackedMatrix {
  Region tiles;
  size_t tile_bytes = 0;
  uint rows = 0;  // Of one expert.
};

struct StepTables {
  StepShape shape;
  Region region;
};

// What a plan has on the device. Each thing is made when it is first asked for.
class Resources {
 public:
  // About how much memory the plan will take.
  static size_t ExpectedBytes(const Plan& plan);

  Resources(const Plan& plan, Memory& memory, const BackendHooks& hooks)
      : plan_(plan), memory_(memory), hooks_(hooks) {}

  // Memory for one purpose, which all that ask for the same size share.
  absl::StatusOr<Region> Scratch(const std::string& purpose, size_t bytes);

  absl::StatusOr<Region> Arena() { return Scratch("arena", plan_.arena_bytes); }

  // Its part of the arena, or all its pages if it is state.
  absl::StatusOr<Region> Value(ValueId value);

  absl::StatusOr<PackedMatrix> Matrix(const Stack& stack);

  // As f32, in the order of the stack's rows. Empty if no part has a bias.
  absl::StatusOr<Region> Biases(const Stack& stack);

  // As f32.
  absl::StatusOr<Region> Floats(WeightId id);

  // The tables of so many fixed rows, which never change.
  absl::StatusOr<StepTables> FixedTables(int rows);

 private:
  using StackKey = std::pair<std::vector<WeightId>, bool>;

  absl::Status Pack(const Stack& stack, const PackedMatrix& matrix);
  // Tells the hooks of progress, until they first refuse.
  absl::Status Report(size_t file_bytes);
  absl::StatusOr<Region> Upload(std::span<const std::byte> bytes);

  const Plan& plan_;
  Memory& memory_;
  const BackendHooks& hooks_;
  absl::Status cancellation_;
  std::map<std::pair<std::string, size_t>, Region> scratch_;
  std::map<ValueId, Region> caches_;
  std::map<StackKey, PackedMatrix> matrices_;
  std::map<StackKey, Region> biases_;
  std::map<WeightId, Region> floats_;
  std::map<int, StepTables> fixed_tables_;
};

}  // namespace isofuse::vulkan
