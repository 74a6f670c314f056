// Codes that are indices into a codebook, which a kernel keeps at the end of its shared memory.
#pragma once

#include "backends/cuda/weights/packed_codebook.h"
#include "backends/cuda/weights/packed_codes.cuh"
#include "backends/cuda/weights/packed_matrix.h"

namespace isofuse::cuda {

__device__ inline uint4* SharedCodebook(int bytes) {
  extern __shared__ uint4 dynamic_shared[];
  return dynamic_shared + (DynamicSharedBytes() - bytes) / sizeof(uint4);
}

// A whole block calls this before it decodes `matrix`, and need not have awaited its inputs.
__device__ inline void StageCodebook(const PackedMatrix& matrix) {
  const int bytes = matrix.slab.codebook_bytes;
  if (bytes == 0) return;
  const int words = bytes / static_cast<int>(sizeof(uint4));
  // No lane may branch alone here. The compiler would keep the rest of the kernel off the uniform
  // registers, which makes a product's loop a sixth longer. Nor may it use cp.async: one of those
  // anywhere in a kernel has ptxas put four idle loads before each of its fences.
#pragma unroll 1
  for (int first = 0; first < words; first += kThreads) {
    const int i = first + threadIdx.x;
    StoreSharedIf(i < words, SharedCodebook(bytes) + i, matrix.codebook[min(i, words - 1)]);
  }
  __syncthreads();
}

// A lane's indices of kBits, each for kRunWeights, counted as 2 * run + side. Its words are their
// low bytes, any signs, and a plane of their other bits. The codebook is as PackCodebook writes it.
template <int kRunWeights, int kBits, bool kHasSigns>
struct CodebookCodes {
  static constexpr int kRun = kRunWeights;
  static constexpr int kHigh = kBits - 8;
  static constexpr int kLowWords = 128 / kRun / 4;
  static constexpr int kSignWords = kHasSigns ? 4 : 0;
  static constexpr int kWideWords = kLowWords + kSignWords;  // Loaded four at a time.
  static constexpr int kWords = kWideWords + kLowWords * kHigh / 8;
  static constexpr int kCodebookBytes = kCodebookHeaderBytes + (4 << kBits);

  struct alignas(16) Packed {
    __device__ static int Place(int word, int lane) {
      return word < kWideWords ? (word / 4 * kWarpSize + lane) * 4 + word % 4
                               : word * kWarpSize + lane;
    }

    uint32_t words[kWords * kWarpSize];
  };

  __host__ __device__ static constexpr int Gain(int) { return 1; }

  // The sign of a column of run `index`. A word has those of 16 columns of both rows.
  __device__ static int SignBit(int index, int column) {
    if (kRun == 4) return 8 * column + 7 - index % 8;
    return 4 * CodebookNibble(column) + index % 4;
  }

  __device__ void Load(const Packed& packed, int lane) {
#pragma unroll
    for (int i = 0; i < kWideWords; i += 4) {
      const uint4 four = *reinterpret_cast<const uint4*>(&packed.words[Packed::Place(i, lane)]);
      words[i] = four.x, words[i + 1] = four.y, words[i + 2] = four.z, words[i + 3] = four.w;
    }
#pragma unroll
    for (int i = kWideWords; i < kWords; ++i) words[i] = packed.words[Packed::Place(i, lane)];
    const uint4* codebook = SharedCodebook(kCodebookBytes);
    entries = SharedAddress(codebook) + kCodebookHeaderBytes;
    if (kRun == 8) levels = *reinterpret_cast<const uint64_t*>(codebook);
  }

  __device__ uint32_t Entry(int index) const {
    uint32_t high = 0;
    if constexpr (kHigh > 0) high = Codes<8>::Field<kHigh, 0>(words + kWideWords, index / 4);
    const uint32_t two = PickBytes(words[index / 4], high, index % 4 < 2 ? 0x5140 : 0x7362);
    return LoadConstantShared(AddHalf(entries, 4, two, index % 2));
  }

  __device__ uint2 Subnormals(int step, int side) const {
    const int index = 4 * step / kRun * 2 + side;
    const uint32_t* signs = words + kLowWords;
    uint32_t entry = Entry(index);
    if constexpr (kRun == 4) {
      // Each magnitude becomes the low byte of an f16, and its sign the high one.
      const uint32_t tops = signs[index / 8] << index % 8 & 0x80808080;
      return {PickBytes(entry, tops, 0x5140), PickBytes(entry, tops, 0x7362)};
    } else {
      if constexpr (kHasSigns) {
        const uint32_t word = signs[index / 4];
        entry |= (index % 4 == 3 ? word >> 1 : word << (2 - index % 4)) & 0x44444444;
      }
      const uint32_t picks = step % 2 == 0 ? entry : AddHalf(0, 1, entry, 1);
      return SpreadQuad(PickBytes(levels, picks), side == 0 ? Pipe::kLogic : Pipe::kMultiply);
    }
  }

  uint32_t words[kWords];
  uint32_t entries;  // Their address in shared memory.
  uint64_t levels;
};

}  // namespace isofuse::cuda
