// Brings weights that live on the host within reach of their products (graph/plan/placement.h).
// These launches go before the one that is being put together, and leave its accesses alone.
#include "backends/vulkan/lowering/lowering.h"

namespace isofuse::vulkan {
namespace {

Launch FetchLaunch(const Lowering& to, const Op* op, const Overflow& overflow, Address moves) {
  const Kernel kernel = {Shader::kFetch, static_cast<uint>(to.settings.row_subgroup)};
  return {.origin = {.stage = "fetch", .op = op},
          .kernel = kernel,
          .grid = {CeilDiv(overflow.slot_bytes / 16, kernel.threads)},
          .constants = PushConstants::Of(
              FetchParams{moves, overflow.host.address, overflow.window.address,
                          overflow.device.address, overflow.tally.address, overflow.slot_bytes}),
          .writes = {overflow.window, overflow.device, overflow.host}};
}

}  // namespace

Address Lowering::Tiles(const PackedMatrix& matrix, std::optional<ValueId> experts) {
  if (!matrix.overflow) return matrix.tiles.address;
  const Overflow& overflow = *matrix.overflow;
  if (experts) {
    FetchExperts(overflow, matrix.tiles, *experts);
  } else {
    FetchAhead(overflow);
  }
  // All of the window, since a launch that joins this one waits for nothing itself.
  Read(overflow.whole_window);
  Read(overflow.device);
  return Read(matrix.tiles);
}

// There is one queue, so the copy runs beside the last product that read the other window.
void Lowering::FetchAhead(const Overflow& overflow) {
  if (std::exchange(fetching_for_, op_) != op_) next_fetch_ = after_fetched_product_;
  launches_.insert(launches_.begin() + next_fetch_++, FetchLaunch(*this, op_, overflow, 0));
  after_fetched_product_ = std::ssize(launches_) + 1;
}

void Lowering::FetchExperts(const Overflow& overflow, const Region& addresses, ValueId experts) {
  const Region moves = Take(resources.Scratch("moves", (1 + kMaxExperts) * 2 * sizeof(uint)));
  const Region chosen = RegionOf(experts);
  const SeatParams params = {
      .experts = chosen.address,
      .seats = overflow.seats.address,
      .addresses = addresses.address,
      .moves = moves.address,
      .device = overflow.device.address,
      .window = overflow.window.address,
      .tokens = RowsOf(experts),
      .token_uses = ColumnsOf(experts),
      .count = static_cast<uint>(addresses.bytes / sizeof(Address)),
      .resident = static_cast<uint>(overflow.device.bytes / overflow.slot_bytes),
      .slot_bytes = overflow.slot_bytes,
      .pull = Heat::Pull(static_cast<int>(RowsOf(experts))),
      .lead = Heat::kLead};
  launches_.push_back({.origin = {.stage = "seats", .op = op_},
                       .kernel = {Shader::kSeatExperts, static_cast<uint>(settings.row_subgroup)},
                       .constants = PushConstants::Of(params),
                       .reads = {chosen},
                       .writes = {overflow.seats, addresses, moves}});
  launches_.push_back(FetchLaunch(*this, op_, overflow, moves.address));
  launches_.back().reads = {moves};
}

}  // namespace isofuse::vulkan
