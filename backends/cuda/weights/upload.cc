// One thread cannot read a mapped file as fast as the bus takes it. So several each copy a chunk of
// rows to a pinned buffer, send it and have the device pack it. Tiles for the host come back in one
// copy, since packing makes stores that are too small for the bus.
#include "backends/cuda/weights/upload.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <future>
#include <numeric>
#include <thread>
#include <vector>

#include "backends/cuda/driver/launcher.h"

namespace isofuse::cuda {
namespace {

constexpr size_t kChunkBytes = size_t{4} << 20;
constexpr size_t kMaxWorkers = 12;

struct Chunk {
  int sides() const { return upload->matrix.pair_stride == 0 ? 2 : 1; }
  size_t file_bytes() const { return rows * upload->sources[0]->row_bytes(); }  // Of one side.

  // A side's rows are followed by their scales.
  size_t scales_offset() const { return RoundUp(file_bytes(), sizeof(float)); }
  size_t side_bytes(int side) const {
    return scales_offset() + sizeof(float) * rows * upload->sources[side]->scales_in_row();
  }
  size_t bytes() const { return side_bytes(0) + (sides() == 2 ? side_bytes(1) : 0); }

  int tile_rows() const { return kTileRows / sides(); }
  int tiles() const { return CeilDiv(rows, tile_rows()); }
  size_t packed_offset() const { return RoundUp(bytes(), kBufferAlignment); }
  size_t returned_bytes() const {
    return upload->to_host ? tiles() * upload->matrix.tile_bytes() : 0;
  }

  // Copies a side to `pinned`, and says where it will be once that is copied to `staged`.
  FileRows Stage(int side, std::byte* pinned, const std::byte* staged) const {
    const Weight& weight = *upload->sources[side];
    const size_t start = side * side_bytes(0);
    std::memcpy(pinned + start, &weight.data[first_row * weight.row_bytes()], file_bytes());
    auto* scales = reinterpret_cast<float*>(pinned + start + scales_offset());
    for (int row = 0; row < rows && weight.scales.values; ++row) {
      scales = std::ranges::copy(weight.ScalesOf(first_row + row), scales).out;
    }
    return {staged + start, reinterpret_cast<const float*>(staged + start + scales_offset()),
            weight.scales_in_row(), weight.scales.columns, upload->biases[side]};
  }

  const MatrixUpload* upload;
  int first_row;
  int rows;
};

class Job {
 public:
  explicit Job(std::span<const MatrixUpload> uploads) {
    size_t total = 0;
    for (const MatrixUpload& upload : uploads) {
      // Chunks hold whole tiles, and both rows of each pair.
      const PackedMatrix& matrix = upload.matrix;
      const Chunk least = {&upload, 0, std::lcm(kTileRows, std::max(2 * matrix.pair_stride, 1))};
      const int rows =
          least.rows * static_cast<int>(std::max<size_t>(kChunkBytes / least.bytes(), 1));
      for (int row = 0; row < matrix.rows; row += rows) {
        const Chunk& chunk =
            chunks_.emplace_back(Chunk{&upload, row, std::min(rows, matrix.rows - row)});
        const size_t bytes =
            RoundUp(chunk.packed_offset() + chunk.returned_bytes(), kBufferAlignment);
        worker_bytes_ = std::max(worker_bytes_, bytes);
        total += chunk.packed_offset();
      }
    }
    workers_ = std::min({CeilDiv(total, 8 * kChunkBytes), kMaxWorkers,
                         size_t{std::max(std::thread::hardware_concurrency(), 1U)}});
  }

  size_t buffer_bytes() const { return workers_ * worker_bytes_; }

  absl::Status Run(const Hardware& hardware, const BackendHooks& hooks, std::byte* staged) {
    if (chunks_.empty()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const PinnedMemory pinned, AllocatePinned(buffer_bytes(), hooks));
    std::vector<std::future<absl::Status>> helpers;
    for (size_t offset = worker_bytes_; offset < buffer_bytes(); offset += worker_bytes_) {
      helpers.push_back(std::async(std::launch::async, [&, offset] {
        return Work(hardware, pinned.get() + offset, staged + offset, absl::OkStatus);
      }));
    }
    // The calling thread works too, and reports everyone's progress.
    const auto report = [&] { return hooks.after_weights(unreported_bytes_.exchange(0)); };
    absl::Status status = Work(hardware, pinned.get(), staged, report);
    next_ = chunks_.size();
    for (std::future<absl::Status>& helper : helpers) status.Update(helper.get());
    return status.ok() ? report() : status;
  }

 private:
  absl::Status Work(const Hardware& hardware, std::byte* pinned, std::byte* staged,
                    const std::function<absl::Status()>& after_chunk) {
    CUDA_TRY(cudaSetDevice(hardware.device));
    ASSIGN_OR_RETURN(const Stream stream, CreateStream());
    Launcher launcher(hardware, stream.get());
    for (size_t index = next_++; index < chunks_.size(); index = next_++) {
      const Chunk& chunk = chunks_[index];
      const FileRows tops = chunk.Stage(0, pinned, staged);
      const FileRows bottoms = chunk.sides() == 2 ? chunk.Stage(1, pinned, staged) : tops;
      CUDA_TRY(
          cudaMemcpyAsync(staged, pinned, chunk.bytes(), cudaMemcpyHostToDevice, stream.get()));
      PackParams params = {.matrix = chunk.upload->matrix,
                           .first_tile = chunk.first_row / chunk.tile_rows(),
                           .first_row = chunk.first_row,
                           .sides = {tops, bottoms},
                           .row_bytes = chunk.upload->sources[0]->row_bytes()};
      std::byte* const home = params.matrix.slabs + params.first_tile * params.matrix.tile_bytes();
      params.packed = chunk.upload->to_host ? staged + chunk.packed_offset() : home;
      const Launch pack = PackTiles(params, chunk.tiles());
      RETURN_IF_ERROR(launcher.Run({&pack, 1}));
      if (chunk.upload->to_host) {
        CUDA_TRY(cudaMemcpyAsync(home, params.packed, chunk.returned_bytes(),
                                 cudaMemcpyDeviceToHost, stream.get()));
      }
      CUDA_TRY(cudaStreamSynchronize(stream.get()));
      unreported_bytes_ += chunk.sides() * chunk.file_bytes();
      RETURN_IF_ERROR(after_chunk());
    }
    return absl::OkStatus();
  }

  std::vector<Chunk> chunks_;
  size_t workers_ = 0;
  size_t worker_bytes_ = 0;
  std::atomic<size_t> next_ = 0;
  std::atomic<size_t> unreported_bytes_ = 0;
};

}  // namespace

absl::Status UploadMatrices(std::span<const MatrixUpload> uploads, const Hardware& hardware,
                            const BackendHooks& hooks, std::byte* staged) {
  return Job(uploads).Run(hardware, hooks, staged);
}

size_t UploadBufferBytes(std::span<const MatrixUpload> uploads) {
  return Job(uploads).buffer_bytes();
}

}  // namespace isofuse::cuda
