#include "backends/vulkan/lowering/resources.h"

#include <algorithm>
#include <atomic>

#include "backends/vulkan/driver/parallel.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

// Enough work to be worth a thread.
constexpr size_t kTaskBytes = 256 << 10;

struct PartRow {
  const Projection* part;
  int row;
};

PartRow Locate(const Graph& graph, const Stack& stack, size_t expert, int row) {
  const Projection* part = &stack.parts[expert * stack.parts.size() / stack.experts];
  if (stack.interleaved) return {part + row % 2, row / 2};
  for (; row >= graph[part->weight].rows; ++part) row -= graph[part->weight].rows;
  return {part, row};
}

// Returns the bytes of the file that went into it.
size_t PackTile(const Graph& graph, Packing packing, const Stack& stack, uint rows, size_t index,
                std::span<std::byte> tile) {
  const uint tiles = CeilDiv(rows, kTileRows);
  const uint first = index % tiles * kTileRows;
  std::ranges::fill(tile, std::byte{0});
  size_t bytes = 0;
  for (uint row = first; row < std::min(first + kTileRows, rows); ++row) {
    const PartRow source = Locate(graph, stack, index / tiles, static_cast<int>(row));
    const Weight& weight = graph[source.part->weight];
    packing.pack_row(weight, source.row, static_cast<int>(row - first), tile);
    bytes += weight.row_bytes();
  }
  return bytes;
}

}  // namespace

uint Stack::rows(const Graph& graph) const {
  uint sum = 0;
  for (const Projection& part : parts) sum += graph[part.weight].rows;
  return sum / experts;
}

absl::StatusOr<Region> Resources::Scratch(const std::string& purpose, size_t bytes) {
  Region& region = scratch_[{purpose, bytes}];
  if (region.address == 0) {
    ASSIGN_OR_RETURN(region, memory_.Allocate(bytes));
  }
  return region;
}

absl::StatusOr<Region> Resources::Value(ValueId value) {
  const Shape& shape = plan_.graph[value].shape;
  if (!shape.is_state()) {
    ASSIGN_OR_RETURN(const Region arena, Arena());
    return arena.Part(plan_.buffer(value).offset, plan_.buffer(value).bytes);
  }
  Region& cache = caches_[plan_.graph.HomeOf(value)];
  if (cache.address == 0) {
    ASSIGN_OR_RETURN(
        cache, memory_.Allocate(PageBytes(shape) * plan_.groups[plan_.buffer(value).group].pages));
  }
  return cache;
}

absl::Status Resources::Pack(const Stack& stack, const PackedMatrix& matrix, size_t first_tile,
                             const Region& target) {
  if (memory_.rehearsing()) return absl::OkStatus();
  const size_t tile_bytes = matrix.tile_bytes;
  const size_t tiles = target.bytes / tile_bytes;
  const size_t claim_tiles = Memory::kMaxClaim / tile_bytes;
  const size_t task_tiles = CeilDiv(kTaskBytes, tile_bytes);
  for (size_t first = 0; first < tiles; first += claim_tiles) {
    const size_t count = std::min(claim_tiles, tiles - first);
    ASSIGN_OR_RETURN(const std::span<std::byte> space,
                     memory_.Claim(target.Part(first * tile_bytes, count * tile_bytes)));
    std::atomic<size_t> file_bytes = 0;
    InParallel(CeilDiv(count, task_tiles), [&](size_t task) {
      // Put together in the processor's cache, since the target may be uncached.
      std::vector<std::byte> tile(tile_bytes);
      for (size_t i = task * task_tiles; i < std::min((task + 1) * task_tiles, count); ++i) {
        file_bytes +=
            PackTile(plan_.graph, packing_, stack, matrix.rows, first_tile + first + i, tile);
        std::ranges::copy(tile, &space[i * tile_bytes]);
      }
    });
    RETURN_IF_ERROR(Report(file_bytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<Region> Resources::Biases(const Stack& stack) {
  const Graph& graph = plan_.graph;
  if (std::ranges::none_of(stack.parts, [](auto& part) { return part.bias.has_value(); })) {
    return Region{};
  }
  StackKey key = {{}, stack.interleaved};
  for (const Projection& part : stack.parts) key.first.push_back(part.bias.value_or(part.weight));
  if (biases_.contains(key)) return biases_[key];

  std::map<WeightId, std::vector<float>> decoded;
  for (const Projection& part : stack.parts) {
    if (!part.bias || decoded.contains(*part.bias)) continue;
    decoded[*part.bias] = graph[*part.bias].Decode();
    RETURN_IF_ERROR(Report(graph[*part.bias].data.size()));
  }
  const uint rows = stack.rows(graph);
  const size_t stride = RoundUp(rows, kTileRows);
  std::vector<float> biases(stride * stack.experts);
  for (size_t expert = 0; expert < stack.experts; ++expert) {
    for (uint row = 0; row < rows; ++row) {
      const auto [part, own] = Locate(graph, stack, expert, static_cast<int>(row));
      if (!part->bias) continue;
      biases[expert * stride + row] =
          decoded[*part->bias][expert * graph[*part->bias].columns + own];
    }
  }
  ASSIGN_OR_RETURN(const Region region, Upload(std::as_bytes(std::span(biases))));
  return biases_[key] = region;
}

absl::StatusOr<Region> Resources::Floats(WeightId id) {
  if (floats_.contains(id)) return floats_[id];
  const Weight& weight = plan_.graph[id];
  if (memory_.rehearsing()) {
    ASSIGN_OR_RETURN(floats_[id], memory_.Allocate(sizeof(float) * weight.rows * weight.columns));
    return floats_[id];
  }
  const bool as_stored = weight.format == Format::kF32 && !weight.scales.values;
  const std::vector<float> decoded = as_stored ? std::vector<float>() : weight.Decode();
  ASSIGN_OR_RETURN(const Region region,
                   Upload(decoded.empty() ? weight.data : std::as_bytes(std::span(decoded))));
  RETURN_IF_ERROR(Report(weight.data.size()));
  return floats_[id] = region;
}

absl::StatusOr<StepTables> Resources::FixedTables(int rows) {
  if (fixed_tables_.contains(rows)) return fixed_tables_[rows];
  const EncodedStep step(rows);
  std::vector<std::byte> tables(step.shape().bytes());
  step.WriteTo(tables.data());
  ASSIGN_OR_RETURN(const Region region, Upload(tables));
  return fixed_tables_[rows] = {step.shape(), region};
}

absl::Status Resources::Report(size_t file_bytes) {
  if (cancellation_.ok() && !memory_.rehearsing()) cancellation_ = hooks_.after_weights(file_bytes);
  return cancellation_;
}

absl::StatusOr<Region> Resources::Upload(std::span<const std::byte> bytes) {
  ASSIGN_OR_RETURN(const Region region, memory_.Allocate(bytes.size()));
  RETURN_IF_ERROR(memory_.Write(region, bytes));
  return region;
}

}  // namespace isofuse::vulkan
