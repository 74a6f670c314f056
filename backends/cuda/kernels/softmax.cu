// Online softmax. A warp holds one piece of a row in registers, and finds its maximum and its sum.
// Lane l then merges the states of pieces l, l + 32 and so on, and butterflies merge the lanes.
// Hidden columns change no state, so a row of scores has the same bits in any size of context.
//
// Loads are 16 bytes from an aligned address, so where a column lands among the 128 floats of a
// warp's load depends on where its row starts. Its sum does not. Each of the 128 adds every 128th
// column, and then they are added 64 apart, 32 apart and so on: a tree that no rotation changes.
#include <bit>

#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/softmax.h"

namespace isofuse::cuda {
namespace {

constexpr int kPieceColumns = SoftmaxParams::kPieceColumns;
constexpr int kLoadColumns = 4 * kWarpSize;
constexpr int kPieceLoads = kPieceColumns / kLoadColumns + 1;  // One more for a skewed start.
constexpr int kShortLoads = 2;
constexpr int kMaxRowWarps = 32;
constexpr int kMaxRowPieces = 256;

// `states` are (maximum, sum).
__device__ float2 MergeStates(const float2* states, int pieces) {
  float peak = -kInfinity;
  float sum = 0;
  for (int piece = Lane(); piece < pieces; piece += kWarpSize) {
    const float2 next = states[piece];
    const float raised = fmaxf(peak, next.x);
    sum = fmaf(next.y, SoftmaxWeight(next.x, raised), sum * SoftmaxWeight(peak, raised));
    peak = raised;
  }
  const float row_peak = LaneMax(peak);
  return {row_peak, LaneSum(sum * SoftmaxWeight(peak, row_peak))};
}

template <int kLoads>
class Piece {
 public:
  using Quad = Floats<4>;

  __device__ void Load(const Groups& p, int row, int piece) {
    const int start = row * p.width + piece * kPieceColumns;
    first_quad_ = start / 4 + Lane();
    first_column_ = 4 * Lane() - start % 4;
    columns_ = min(p.width - piece * kPieceColumns, kPieceColumns);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (Column(i, 0) < columns_) held_[i] = Quad::In(p.x)[first_quad_ + i * kWarpSize];
    }
#pragma unroll
    for (int i = 0; i < 4 * kLoads; ++i) {
      if (!Inside(i / 4, i % 4)) held_[i / 4].at[i % 4] = -kInfinity;
    }
  }

  __device__ static void Prefetch(const Groups& p, int row, int piece) {
    const int quads = min(p.width - piece * kPieceColumns, kPieceColumns) / 4;
    if (quads <= 0) return;
    PrefetchToL2(Quad::In(p.x) + (row * p.width + piece * kPieceColumns) / 4, quads * sizeof(Quad));
  }

  __device__ float2 State() const {
    float peak = -kInfinity;
#pragma unroll
    for (int i = 0; i < 4 * kLoads; ++i) peak = fmaxf(peak, held_[i / 4].at[i % 4]);
    peak = LaneMax(peak);
    float sums[4] = {};
#pragma unroll
    for (int i = 0; i < 4 * kLoads; ++i) sums[i % 4] += SoftmaxWeight(held_[i / 4].at[i % 4], peak);
#pragma unroll
    for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, distance);
    }
    return {peak, (sums[0] + sums[2]) + (sums[1] + sums[3])};
  }

  // The result is aligned as the input is. A quad that a neighbour shares goes column by column.
  __device__ void Store(const Groups& p, float2 row_state) const {
    const float factor = row_state.y == 0 ? 0 : __frcp_rn(row_state.y);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      Quad results;
#pragma unroll
      for (int j = 0; j < 4; ++j)
        results.at[j] = SoftmaxWeight(held_[i].at[j], row_state.x) * factor;
      Quad& to = Quad::In(p.out)[first_quad_ + i * kWarpSize];
      if (Inside(i, 0) && Inside(i, 3)) {
        // Leaves L2 to the pieces that are read twice.
        StoreEvictFirst(reinterpret_cast<float4*>(&to),
                        {results.at[0], results.at[1], results.at[2], results.at[3]});
        continue;
      }
#pragma unroll
      for (int j = 0; j < 4; ++j) StoreIf(Inside(i, j), &to.at[j], results.at[j]);
    }
  }

 private:
  __device__ int Column(int load, int i) const { return first_column_ + load * kLoadColumns + i; }
  __device__ bool Inside(int load, int i) const {
    return (load > 0 || Column(load, i) >= 0) && Column(load, i) < columns_;
  }

  int first_quad_;
  int first_column_;
  int columns_;
  Quad held_[kLoads];
};

struct WholeRowParams : SoftmaxParams {
  int row_warps;  // They take a row's pieces in turn.
};

template <int kLoads>
__global__ void __launch_bounds__(kMaxRowWarps* kWarpSize)
    WholeRows(const __grid_constant__ WholeRowParams p, Stamp stamp) {
  __shared__ float2 states[kMaxRowPieces];
  StartNextKernel();
  AwaitInputs(stamp);
  const int own = Warp() % p.row_warps;
  const int row = (blockIdx.x * (blockDim.x / kWarpSize) + Warp()) / p.row_warps;
  const int pieces = row < p.groups ? p.pieces() : 0;
  float2* row_states = states + (Warp() - own);

  Piece<kLoads> piece;
  int index = own;
#pragma unroll 1
  for (; index < pieces; index += p.row_warps) {
    piece.Prefetch(p, row, index + p.row_warps);
    piece.Load(p, row, index);
    const float2 state = piece.State();
    if (Lane() == 0) row_states[index] = state;
  }
  __syncthreads();
  if (own >= pieces) return;
  const float2 state = MergeStates(row_states, pieces);
  // Backwards: the last piece is still held, and those before it are the likeliest to be cached.
#pragma unroll 1
  while (true) {
    piece.Store(p, state);
    index -= p.row_warps;
    if (index == own) return;
    piece.Load(p, row, index - p.row_warps);
  }
}

template <bool kFinishes>
__global__ void __launch_bounds__(kThreads)
    SplitRows(const __grid_constant__ SoftmaxParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  const int pieces = p.pieces();
  ForEachInWarps(p.groups * pieces, [&](int item) {
    const int row = item / pieces;
    Piece<kPieceLoads> piece;
    piece.Load(p, row, item % pieces);
    if constexpr (kFinishes) {
      piece.Store(p, MergeStates(p.states + row * pieces, pieces));
    } else {
      const float2 state = piece.State();
      if (Lane() == 0) p.states[item] = state;
    }
  });
}

// A warp takes a group. Each lane sums every 32nd weight, and a butterfly adds those.
__global__ void __launch_bounds__(kThreads)
    WithSinks(const __grid_constant__ SinkSoftmaxParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.groups, [&](int group) {
    const size_t first = static_cast<size_t>(group) * p.width;
    const float sink = p.sinks[group % p.heads];
    float peak = sink;
    for (int i = Lane(); i < p.width; i += kWarpSize) peak = fmaxf(peak, p.x[first + i]);
    peak = LaneMax(peak);
    float sum = 0;
    for (int i = Lane(); i < p.width; i += kWarpSize) sum += SoftmaxWeight(p.x[first + i], peak);
    const float inverse = __frcp_rn(LaneSum(sum) + SoftmaxWeight(sink, peak) + Taint(sink));
    for (int i = Lane(); i < p.width; i += kWarpSize)
      p.out[first + i] = SoftmaxWeight(p.x[first + i], peak) * inverse;
  });
}

}  // namespace

bool SplitsRows(const SoftmaxParams& params, const Hardware& hardware) {
  return params.pieces() > (params.groups < hardware.multiprocessors ? kWarps : kMaxRowPieces);
}

Launch SoftmaxOfWholeRows(const SoftmaxParams& params) {
  const int row_warps = std::min<int>(std::bit_ceil<unsigned>(params.pieces()), kMaxRowWarps);
  const int warps = std::max(row_warps, kWarps);
  const bool is_short = params.width + 3 <= kShortLoads * kLoadColumns;
  return {is_short ? WholeRows<kShortLoads> : WholeRows<kPieceLoads>,
          WholeRowParams{params, row_warps}, dim3(CeilDiv(params.groups, warps / row_warps)),
          warps * kWarpSize};
}

Launch SoftmaxWithSinks(const SinkSoftmaxParams& params, const Hardware& hardware) {
  return Launch::Spread(WithSinks, params, params.groups, hardware);
}

Launch SummarisePieces(const SoftmaxParams& params, const Hardware& hardware) {
  return Launch::Spread(SplitRows<false>, params, params.groups * params.pieces(), hardware);
}

Launch SoftmaxOfPieces(const SoftmaxParams& params, const Hardware& hardware) {
  return Launch::Spread(SplitRows<true>, params, params.groups * params.pieces(), hardware);
}

}  // namespace isofuse::cuda
