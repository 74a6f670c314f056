// Gives each packed matrix the memory that the plan's placement calls for.
#include <algorithm>

#include "backends/cuda/weights/weights.h"

namespace isofuse::cuda {
namespace {

// For `count` matrices in a row. All warps of a tiled product read a tile, whether or not they have
// one, and a tile's last slab may reach past it.
size_t SlabBytes(const PackedMatrix& matrix, size_t count) {
  const size_t tiles =
      count == 1 ? RoundUp(matrix.tiles(), kWarps) : count * matrix.tiles() + kWarps;
  return RoundUp(tiles * matrix.tile_bytes() + matrix.slab.bytes, kBufferAlignment);
}

}  // namespace

int Weights::ResidentIn(const std::vector<MatrixRecipe>& recipes) const {
  return static_cast<int>(std::ranges::count(recipes, Home::Kind::kDevice, [&](auto& recipe) {
    return placement_[recipe.weights[0]].kind;
  }));
}

// Returns the window of the experts.
std::byte* Weights::PlaceWindows(Region& device, Region& host) {
  size_t expert_bytes = 0;
  parcels_.clear();
  for (const auto& [recipes, matrix] : matrices_) {
    const Home home = HomeOf(recipes);
    if (home.kind == Home::Kind::kSwapped)
      expert_bytes =
          std::max(expert_bytes, SlabBytes(matrix, recipes.size() - ResidentIn(recipes)));
    if (home.kind != Home::Kind::kFetched) continue;
    parcels_[home.fetch].bytes += SlabBytes(matrix, 1);
    parcels_[home.fetch].window = home.window();
  }
  for (int window = 0; window < kFetchWindows; ++window) {
    size_t bytes = 0;
    for (const auto& [fetch, parcel] : parcels_)
      bytes = std::max(bytes, parcel.window == window ? parcel.bytes : 0);
    std::byte* const start = device.Take(bytes);
    for (auto& [fetch, parcel] : parcels_) {
      if (parcel.window != window) continue;
      parcel.from = host.Take(parcel.bytes);
      parcel.to = start;
    }
  }
  return device.Take(expert_bytes);
}

void Weights::PlaceSlabs(Region& device, Region& host) {
  std::byte* const window = PlaceWindows(device, host);
  std::map<int, std::pair<Region, Region>> parcel_parts;
  for (const auto& [fetch, parcel] : parcels_)
    parcel_parts[fetch] = {Region(parcel.from), Region(parcel.to)};
  for (auto& [recipes, matrix] : matrices_) {
    const size_t bytes = SlabBytes(matrix, recipes.size());
    switch (const Home home = HomeOf(recipes); home.kind) {
      case Home::Kind::kDevice:
        matrix.slabs = device.Take(bytes);
        break;
      case Home::Kind::kHost:
        matrix.slabs = host_slabs_[&matrix] = host.Take(bytes);
        break;
      case Home::Kind::kFetched:
        host_slabs_[&matrix] = parcel_parts[home.fetch].first.Take(bytes);
        matrix.slabs = parcel_parts[home.fetch].second.Take(bytes);
        break;
      case Home::Kind::kSwapped: {
        const int experts = static_cast<int>(recipes.size());
        const int resident = ResidentIn(recipes);
        const Seating& seating = seatings_[recipes.front().weights[0]] = {
            .experts = experts,
            .resident = resident,
            .slot_bytes = matrix.bytes(),
            .device = device.Take(SlabBytes(matrix, resident)),
            .host = host.Take((experts - resident) * matrix.bytes()),
            .window = window,
            .seats = device.Take<Seat>(experts),
            .slabs = device.Take<const std::byte*>(experts),
            .readers = device.Take<unsigned>(1),
            .fetched = host.Take<uint64_t>(1)};
        host_slabs_[&matrix] = seating.host;
        matrix.slabs = seating.device;
        matrix.expert_slabs = seating.slabs;
      }
    }
  }
}

absl::Status Weights::SeatExperts(cudaStream_t stream) const {
  for (const auto& [first, seating] : seatings_) {
    std::vector<Seat> seats(seating.experts);
    for (int expert = 0; expert < seating.experts; ++expert) seats[expert].slot = expert;
    CUDA_TRY(cudaMemcpyAsync(seating.seats, seats.data(), seats.size() * sizeof(Seat),
                             cudaMemcpyHostToDevice, stream));
    CUDA_TRY(cudaMemsetAsync(seating.readers, 0, sizeof(unsigned), stream));
    *seating.fetched = 0;
  }
  return absl::OkStatus();
}

const Seating* Weights::SeatingOf(const ops::Product& op) const {
  const auto found = seatings_.find(op.parts[0].weights[0]);
  return found == seatings_.end() ? nullptr : &found->second;
}

const Parcel* Weights::ParcelOf(const ops::Product& op) const {
  const Home home = placement_[op.parts[0].weights[0]];
  const auto found = parcels_.find(home.fetch);
  return home.kind != Home::Kind::kFetched || found == parcels_.end() ? nullptr : &found->second;
}

size_t Weights::fetched_expert_bytes() const {
  size_t bytes = 0;
  for (const auto& [first, seating] : seatings_)
    bytes += *static_cast<const volatile uint64_t*>(seating.fetched) * seating.slot_bytes;
  return bytes;
}

}  // namespace isofuse::cuda
