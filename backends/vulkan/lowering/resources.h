#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "backends/vulkan/driver/memory.h"
#include "backends/vulkan/driver/settings.h"
#include "backends/vulkan/lowering/step_tables.h"
#include "backends/vulkan/weights/packing.h"
#include "backends/vulkan/weights/strips.h"
#include "graph/plan/plan.h"

namespace isofuse::vulkan {

// Each set of shaders has its own.
struct Packing {
  static Packing For(const Settings& settings) {
    return settings.matrices ? Packing{TileBytes, PackRow} : Packing{StripTileBytes, PackStrips};
  }

  size_t (*tile_bytes)(Format format, int columns);
  void (*pack_row)(const Weight& weight, int source_row, int row, std::span<std::byte> tile);
};

struct Projection {
  WeightId weight;
  std::optional<WeightId> bias;  // With a row for each expert.
};

// Weights of one format and depth, multiplied as one matrix.
struct Stack {
  uint rows(const Graph& graph) const;  // Of one expert.

  std::vector<Projection> parts;
  bool interleaved =
      false;         // Two parts that take turns, row by row; otherwise one follows another.
  uint experts = 1;  // Each has an equal share of the parts, and starts a new tile.
};

// What a matrix keeps on the host and copies to the device, in slots: one, or one for each expert.
struct Overflow {
  Region host;
  Region window;  // Mirrors `host`.
  Region whole_window;
  Region device;  // The other experts' slots.
  Region seats;
  Region tally;
  uint slot_bytes = 0;
};

struct PackedMatrix {
  size_t expert_bytes() const { return CeilDiv(rows, kTileRows) * tile_bytes; }

  Region tiles;  // Or for experts with an overflow, the address of each.
  size_t tile_bytes = 0;
  uint rows = 0;  // Of one expert.
  std::optional<Overflow> overflow;
};

struct StepTables {
  StepShape shape;
  Region region;
};

// What a plan has on the device. Each thing is made when it is first asked for.
class Resources {
 public:
  Resources(const Plan& plan, Packing packing, Memory& memory, const BackendHooks& hooks)
      : plan_(plan), packing_(packing), memory_(memory), hooks_(hooks) {}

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

  size_t fetched_bytes() const;

 private:
  using StackKey = std::pair<std::vector<WeightId>, bool>;

  // matrices.cc
  absl::Status StoreWhole(const Stack& stack, std::span<const std::byte> codebook, Home home,
                          PackedMatrix& matrix);
  absl::Status StoreSwapped(const Stack& stack, std::span<const std::byte> codebook,
                            PackedMatrix& matrix);
  absl::StatusOr<Overflow> MakeOverflow(Home home, const Region& host, size_t slot_bytes);

  absl::Status Pack(const Stack& stack, const PackedMatrix& matrix, size_t first_tile,
                    const Region& target);
  // Tells the hooks of progress, until they first refuse.
  absl::Status Report(size_t file_bytes);
  absl::StatusOr<Region> Upload(std::span<const std::byte> bytes);

  const Plan& plan_;
  const Packing packing_;
  Memory& memory_;
  const BackendHooks& hooks_;
  absl::Status cancellation_;
  std::map<std::pair<std::string, size_t>, Region> scratch_;
  std::map<ValueId, Region> caches_;
  std::map<StackKey, PackedMatrix> matrices_;
  std::map<std::pair<Home::Kind, int>, Region> windows_;
  std::map<int, size_t> window_used_;  // By fetch.
  std::map<StackKey, Region> biases_;
  std::map<WeightId, Region> floats_;
  std::map<int, StepTables> fixed_tables_;
};

}  // namespace isofuse::vulkan
