#pragma once

#include <array>
#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/driver/resources.h"
#include "backends/cuda/weights/packed_matrix.h"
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
  explicit Weights(const Graph& graph) : graph_(graph) {}

  const PackedMatrix& Matrix(const MatrixRecipe& recipe) { return Stack({recipe}); }
  // The first of several matrices that are alike, whose tiles follow one another.
  const PackedMatrix& Stack(const std::vector<MatrixRecipe>& recipes);
  const float* Floats(WeightId id) { return floats_[id]; }

  void Place(Region& region);
  absl::Status Upload(const Hardware& hardware, const BackendHooks& hooks,
                      cudaStream_t stream) const;

  // The device memory that Upload borrows.
  size_t upload_bytes() const;

 private:
  std::vector<MatrixUpload> ListUploads() const;

  const Graph& graph_;
  std::map<std::vector<MatrixRecipe>, PackedMatrix> matrices_;
  std::map<WeightId, float*> floats_;
  std::map<Format, uint4*> codebooks_;
};

}  // namespace isofuse::cuda
