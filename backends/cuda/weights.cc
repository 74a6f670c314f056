#include "backends/cuda/weights.h"

#include <vector>

#include "backends/cuda/upload.h"

namespace isofuse::cuda {
namespace {

std::vector<MatrixUpload> ListUploads(const Graph& graph,
                                      const std::map<MatrixRecipe, PackedMatrix>& matrices,
                                      const std::map<WeightId, float*>& floats) {
  std::vector<MatrixUpload> uploads;
  for (const auto& [recipe, matrix] : matrices) {
    MatrixUpload& upload = uploads.emplace_back(MatrixUpload{matrix});
    for (const int side : {0, 1}) {
      upload.sources[side] = &graph[recipe.weights[side]];
      if (const auto& bias = recipe.biases[side]) upload.biases[side] = floats.at(*bias);
    }
  }
  return uploads;
}

}  // namespace

const PackedMatrix& Weights::Matrix(const MatrixRecipe& recipe) {
  const auto [entry, is_new] = matrices_.try_emplace(recipe);
  if (is_new) {
    const Weight& weight = graph_[recipe.weights[0]];
    entry->second = {.format = weight.format,
                     .slab = SlabOf(weight.format),
                     .rows = weight.rows,
                     .columns = weight.columns,
                     .pair_stride = recipe.pair_stride};
    for (const auto& bias : recipe.biases) {
      if (bias) Floats(*bias);
    }
  }
  return entry->second;
}

void Weights::Place(Region& region) {
  for (auto& [id, floats] : floats_) {
    floats = region.Take<float>(static_cast<size_t>(graph_[id].rows) * graph_[id].columns);
  }
  for (auto& [recipe, matrix] : matrices_) {
    matrix.affine = region.Take<PairAffine>(static_cast<size_t>(matrix.tiles()) * kTilePairs);
    // All warps of a tiled product read a tile, whether or not they have one.
    matrix.slabs = region.Take(RoundUp(matrix.tiles(), kWarps) * matrix.tile_bytes());
  }
}

absl::Status Weights::Upload(const Hardware& hardware, const BackendHooks& hooks,
                             cudaStream_t stream) const {
  for (const auto& [id, floats] : floats_) {
    const std::vector<float> decoded = graph_[id].Decode();
    // From pageable memory, the call returns only when `decoded` is no longer needed.
    CUDA_TRY(cudaMemcpyAsync(floats, decoded.data(), decoded.size() * sizeof(float),
                             cudaMemcpyHostToDevice, stream));
    RETURN_IF_ERROR(hooks.after_weights(graph_[id].data.size()));
  }
  CUDA_TRY(cudaStreamSynchronize(stream));
  return UploadMatrices(ListUploads(graph_, matrices_, floats_), hardware, hooks);
}

size_t Weights::upload_bytes() const {
  return UploadBufferBytes(ListUploads(graph_, matrices_, floats_));
}

}  // namespace isofuse::cuda
