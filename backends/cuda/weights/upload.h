// Brings matrices from their files into their packed form.
#pragma once

#include <array>
#include <span>

#include "backends/contract/hooks.h"
#include "backends/cuda/weights/packed_matrix.h"
#include "graph/status.h"
#include "graph/weight.h"

namespace isofuse::cuda {

struct MatrixUpload {
  PackedMatrix matrix;
  bool to_host = false;                    // Whether its slabs are there.
  std::array<const Weight*, 2> sources{};  // For top rows and for bottom rows.
  std::array<const float*, 2> biases{};    // On the device, or null.
};

absl::Status UploadMatrices(std::span<const MatrixUpload> uploads, const Hardware& hardware,
                            const BackendHooks& hooks, std::byte* staged);

// The device memory that UploadMatrices holds while it runs.
size_t UploadBufferBytes(std::span<const MatrixUpload> uploads);

}  // namespace isofuse::cuda
