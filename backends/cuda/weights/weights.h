#pragma once

#include <array>
#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/driver/conveyor.h"
#include "backends/cuda/driver/resources.h"
#include "backends/cuda/weights/packed_matrix.h"
#include "backends/cuda/weights/seating.h"
#include "backends/cuda/weights/upload.h"
#include "graph/graph.h"

namespace isofuse::cuda {

// A way to pack one matrix, or two that are interleaved (see PackedMatrix::pair_stride).
struct MatrixRecipe {
  struct Side {
    WeightId weight;
    std::optional<WeightId> bias;
  };

  static MatrixRecipe Single(const Side& side, int pair_stride = kTilePairs) {
    return {{side.weight, side.weight}, {side.bias, side.bias}, pair_stride};
  }
  static MatrixRecipe Interleaved(const Side& top, const Side& bottom) {
    return {{top.weight, bottom.weight}, {top.bias, bottom.bias}, 0};
  }

  auto operator<=>(const MatrixRecipe&) const = default;

  std::array<WeightId, 2> weights;                // For top rows and for bottom rows.
  std::array<std::optional<WeightId>, 2> biases;  // With a row for each matrix of a stack.
  int pair_stride;
};

// A graph's weights in the forms that its kernels read. Until Place, asking for one only notes that
// it is needed, and gives null pointers.
class Weights {
 public:
  explicit Weights(const Plan& plan) : graph_(plan.graph), placement_(plan.placement) {}

  const PackedMatrix& Matrix(const MatrixRecipe& recipe) { return Stack({recipe}); }
  // The first of several matrices that are alike, whose tiles follow one another.
  const PackedMatrix& Stack(const std::vector<MatrixRecipe>& recipes);
  const float* Floats(WeightId id) { return floats_[id]; }

  // What has to be fetched for an op, if anything.
  const Seating* SeatingOf(const ops::Product& op) const;
  const Parcel* ParcelOf(const ops::Product& op) const;
  bool has_parcels() const { return !parcels_.empty(); }
  size_t fetched_expert_bytes() const;

  void Place(Region& device, Region& host);
  absl::Status Upload(const Hardware& hardware, const BackendHooks& hooks, cudaStream_t stream,
                      std::byte* staged) const;

  // The device memory that Upload borrows, at `staged`.
  size_t upload_bytes() const;

 private:
  std::vector<MatrixUpload> ListUploads() const;

  // homes.cc
  Home HomeOf(const std::vector<MatrixRecipe>& recipes) const {
    return placement_[recipes.back().weights[0]];
  }
  int ResidentIn(const std::vector<MatrixRecipe>& recipes) const;
  std::byte* PlaceWindows(Region& device, Region& host);
  void PlaceSlabs(Region& device, Region& host);
  absl::Status SeatExperts(cudaStream_t stream) const;

  const Graph& graph_;
  const Placement& placement_;
  std::map<std::vector<MatrixRecipe>, PackedMatrix> matrices_;
  std::map<const PackedMatrix*, std::byte*> host_slabs_;  // Of all but its resident matrices.
  std::map<WeightId, Seating> seatings_;                  // By a stack's first weight.
  std::map<int, Parcel> parcels_;                         // By Home::fetch.
  std::map<WeightId, float*> floats_;
  std::map<Format, uint4*> codebooks_;
};

}  // namespace isofuse::cuda
