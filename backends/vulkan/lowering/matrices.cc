// Gives each packed matrix the memory that the plan's placement calls for.
#include <algorithm>

#include "backends/vulkan/lowering/resources.h"

namespace isofuse::vulkan {
namespace {

// At least what it adds to a window, in any stack.
size_t WindowShare(const Weight& weight, Packing packing) {
  return CodebookOf(weight.format).size() + CeilDiv<size_t>(weight.rows, kTileRows) *
                                                packing.tile_bytes(weight.format, weight.columns);
}

// That of `home`, which holds what any one op brings there.
size_t WindowBytes(const Plan& plan, Packing packing, Home home) {
  size_t most = 0;
  for (const Op& op : plan.graph.ops) {
    size_t bytes = 0;
    for (const WeightId id : OperandsOf(op).weights) {
      const Home own = plan.placement[id];
      if (own.kind == home.kind && own.window() == home.window())
        bytes += WindowShare(plan.graph[id], packing);
    }
    most = std::max(most, bytes);
  }
  return most;
}

}  // namespace

absl::StatusOr<PackedMatrix> Resources::Matrix(const Stack& stack) {
  StackKey key = {{}, stack.interleaved};
  for (const Projection& part : stack.parts) key.first.push_back(part.weight);
  if (matrices_.contains(key)) return matrices_[key];

  const Weight& first = plan_.graph[stack.parts.front().weight];
  PackedMatrix matrix = {.tile_bytes = packing_.tile_bytes(first.format, first.columns),
                         .rows = stack.rows(plan_.graph)};
  const Home home = plan_.placement[stack.parts.back().weight];
  RETURN_IF_ERROR(home.kind == Home::Kind::kSwapped
                      ? StoreSwapped(stack, CodebookOf(first.format), matrix)
                      : StoreWhole(stack, CodebookOf(first.format), home, matrix));
  return matrices_[key] = matrix;
}

absl::Status Resources::StoreWhole(const Stack& stack, std::span<const std::byte> codebook,
                                   Home home, PackedMatrix& matrix) {
  const size_t bytes = stack.experts * matrix.expert_bytes();
  ASSIGN_OR_RETURN(const Region both,
                   memory_.Allocate(codebook.size() + bytes, home.kind != Home::Kind::kDevice));
  RETURN_IF_ERROR(memory_.Write(both.Part(0, codebook.size()), codebook));
  matrix.tiles = both.Part(codebook.size(), bytes);
  RETURN_IF_ERROR(Pack(stack, matrix, 0, matrix.tiles));
  if (home.kind != Home::Kind::kFetched) return absl::OkStatus();

  ASSIGN_OR_RETURN(matrix.overflow, MakeOverflow(home, both, both.bytes));
  matrix.tiles = matrix.overflow->window.Part(codebook.size(), bytes);
  return absl::OkStatus();
}

absl::Status Resources::StoreSwapped(const Stack& stack, std::span<const std::byte> codebook,
                                     PackedMatrix& matrix) {
  const auto stays = [&](const Projection& part) {
    return plan_.placement[part.weight].kind == Home::Kind::kDevice;
  };
  const size_t resident =
      std::ranges::count_if(stack.parts, stays) * stack.experts / stack.parts.size();
  const size_t slot_bytes = matrix.expert_bytes();
  const size_t address_bytes = stack.experts * sizeof(Address);
  ASSIGN_OR_RETURN(const Region both, memory_.Allocate(codebook.size() + address_bytes));
  RETURN_IF_ERROR(memory_.Write(both.Part(0, codebook.size()), codebook));
  matrix.tiles = both.Part(codebook.size(), address_bytes);

  ASSIGN_OR_RETURN(const Region host,
                   memory_.Allocate((stack.experts - resident) * slot_bytes, /*on_host=*/true));
  ASSIGN_OR_RETURN(matrix.overflow, MakeOverflow({Home::Kind::kSwapped}, host, slot_bytes));
  Overflow& overflow = *matrix.overflow;
  ASSIGN_OR_RETURN(overflow.device, memory_.Allocate(resident * slot_bytes));
  std::vector<Seat> seats(stack.experts);
  for (uint expert = 0; expert < stack.experts; ++expert) seats[expert].slot = expert;
  ASSIGN_OR_RETURN(overflow.seats, Upload(std::as_bytes(std::span(seats))));
  RETURN_IF_ERROR(Pack(stack, matrix, 0, overflow.device));
  return Pack(stack, matrix, overflow.device.bytes / matrix.tile_bytes, host);
}

absl::StatusOr<Overflow> Resources::MakeOverflow(Home home, const Region& host, size_t slot_bytes) {
  Region& window = windows_[{home.kind, home.window()}];
  if (window.address == 0) {
    ASSIGN_OR_RETURN(window, memory_.Allocate(WindowBytes(plan_, packing_, home)));
  }
  // The matrices of one op lie side by side.
  const size_t offset =
      home.kind == Home::Kind::kFetched
          ? std::exchange(window_used_[home.fetch], window_used_[home.fetch] + host.bytes)
          : 0;
  if (offset + host.bytes > window.bytes || slot_bytes > UINT32_MAX)
    return absl::InternalError("a matrix is too large for its window");
  ASSIGN_OR_RETURN(const Region tally, memory_.Allocate(sizeof(uint), /*on_host=*/true));
  RETURN_IF_ERROR(memory_.Write(tally, std::array<std::byte, sizeof(uint)>{}));
  return Overflow{.host = host,
                  .window = window.Part(offset, host.bytes),
                  .whole_window = window,
                  .tally = tally,
                  .slot_bytes = static_cast<uint>(slot_bytes)};
}

size_t Resources::fetched_bytes() const {
  size_t bytes = 0;
  for (const auto& [key, matrix] : matrices_) {
    if (const std::optional<Overflow>& overflow = matrix.overflow)
      bytes += size_t{*reinterpret_cast<const volatile uint*>(overflow->tally.mapped)} *
               overflow->slot_bytes;
  }
  return bytes;
}

}  // namespace isofuse::vulkan
