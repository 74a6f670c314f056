#include "backends/cuda/weights/weights.h"

namespace isofuse::cuda {

const PackedMatrix& Weights::Stack(const std::vector<MatrixRecipe>& recipes) {
  const auto [entry, is_new] = matrices_.try_emplace(recipes);
  if (is_new) {
    const MatrixRecipe& recipe = recipes.front();
    const Weight& weight = graph_[recipe.weights[0]];
    entry->second = {.format = weight.format,
                     .slab = SlabOf(weight.format),
                     .rows = weight.rows,
                     .columns = weight.columns,
                     .pair_stride = recipe.pair_stride};
    if (entry->second.slab.codebook_bytes > 0) codebooks_.try_emplace(weight.format);
    for (const auto& bias : recipe.biases) {
      if (bias) Floats(*bias);
    }
  }
  return entry->second;
}

void Weights::Place(Region& device, Region& host) {
  for (auto& [id, floats] : floats_) {
    floats = device.Take<float>(static_cast<size_t>(graph_[id].rows) * graph_[id].columns);
  }
  for (auto& [format, codebook] : codebooks_) {
    codebook = device.Take<uint4>(SlabOf(format).codebook_bytes / sizeof(uint4));
  }
  for (auto& [recipes, matrix] : matrices_) {
    if (matrix.slab.codebook_bytes > 0) matrix.codebook = codebooks_.at(matrix.format);
    const size_t tiles = recipes.size() * matrix.tiles();
    matrix.scales = device.Take<float2>(tiles * kTilePairs);
    if (const auto& biases = recipes.front().biases; biases[0] || biases[1])
      matrix.biases = device.Take<float2>(tiles * kTilePairs);
  }
  PlaceSlabs(device, host);
}

std::vector<MatrixUpload> Weights::ListUploads() const {
  std::vector<MatrixUpload> uploads;
  for (const auto& [recipes, stack] : matrices_) {
    const int resident = ResidentIn(recipes);
    PackedMatrix matrix = stack;
    for (const MatrixRecipe& recipe : recipes) {
      const ptrdiff_t index = &recipe - recipes.data();
      if (index == resident) matrix.slabs = host_slabs_.at(&stack);
      MatrixUpload& upload = uploads.emplace_back(MatrixUpload{matrix, index >= resident});
      for (const int side : {0, 1}) {
        upload.sources[side] = &graph_[recipe.weights[side]];
        if (const auto& bias = recipe.biases[side])
          upload.biases[side] = floats_.at(*bias) + index * matrix.rows;
      }
      matrix.slabs += matrix.bytes();
      const size_t pairs = static_cast<size_t>(matrix.tiles()) * kTilePairs;
      matrix.scales += pairs;
      if (matrix.biases != nullptr) matrix.biases += pairs;
    }
  }
  return uploads;
}

absl::Status Weights::Upload(const Hardware& hardware, const BackendHooks& hooks,
                             cudaStream_t stream, std::byte* staged) const {
  for (const auto& [id, floats] : floats_) {
    const std::vector<float> decoded = graph_[id].Decode();
    // From pageable memory, the call returns only when `decoded` is no longer needed.
    CUDA_TRY(cudaMemcpyAsync(floats, decoded.data(), decoded.size() * sizeof(float),
                             cudaMemcpyHostToDevice, stream));
    RETURN_IF_ERROR(hooks.after_weights(graph_[id].data.size()));
  }
  for (const auto& [format, codebook] : codebooks_) {
    const std::vector<uint32_t> words = CodebookOf(format);
    CUDA_TRY(cudaMemcpyAsync(codebook, words.data(), words.size() * sizeof(uint32_t),
                             cudaMemcpyHostToDevice, stream));
  }
  RETURN_IF_ERROR(SeatExperts(stream));
  CUDA_TRY(cudaStreamSynchronize(stream));
  return UploadMatrices(ListUploads(), hardware, hooks, staged);
}

size_t Weights::upload_bytes() const { return UploadBufferBytes(ListUploads()); }

}  // namespace isofuse::cuda
