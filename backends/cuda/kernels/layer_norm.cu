// A row goes to a team: a warp when rows are short and many, and otherwise a block. Its threads
// hold it in registers, so it is read only once, unless it is too long or not made of whole quads.
//
// A row is a run of units, of four columns or of one, and unit u is in strand u % 256. A strand
// adds its units in order, lane l adds strands l, l + 32 and so on, and a butterfly adds the lanes.
// A block has a thread for each strand. A warp has rows of at most 256 units, whose strands are
// single units, so it makes the same sums.
//
// The variance comes from deviations, so nothing large cancels. Their sum also gives the error of
// the first mean, which matters when that is large.
#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/norms.h"

namespace isofuse::cuda {
namespace {

// The read-only path tells the compiler that no store overlaps these, so it can load them early.
__device__ Floats<1> LoadConstant(const Floats<1>* from) { return {__ldg(from->at)}; }

__device__ Floats<4> LoadConstant(const Floats<4>* from) {
  const float4 quad = __ldg(reinterpret_cast<const float4*>(from));
  return {quad.x, quad.y, quad.z, quad.w};
}

// A thread's part of a row. With kHeld of 0 it stays in memory.
template <int kTeam, int kUnit, int kHeld>
class RowPart {
 public:
  using Unit = Floats<kUnit>;

  __device__ RowPart(const LayerNormParams& p, int row)
      : p_(p), units_(p.width / kUnit), first_(row * units_) {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) held_[i] = Load(min(IndexOf(i), units_ - 1));
  }

  // Calls visit(index, unit) in order.
  template <typename Visit>
  __device__ void ForEach(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (IndexOf(i) < units_) visit(IndexOf(i), held_[i]);
    }
    if constexpr (kHeld == 0) {
#pragma unroll 4
      for (int index = IndexOf(0); index < units_; index += kTeam) visit(index, Load(index));
    }
  }

  // The means of the two numbers term(x) over the row. The whole team calls this.
  template <typename Term>
  __device__ float2 Means(float2 (&strands)[kThreads], Term term) const {
    float2 sums = {};
    ForEach([&](int /*index*/, const Unit& unit) {
      float2 own = {};
#pragma unroll
      for (const float x : unit.at) own = Sum(own, term(x));
      sums = Sum(sums, own);
    });
    if constexpr (kTeam == kThreads) {
      strands[threadIdx.x] = sums;
      __syncthreads();
      sums = {};
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp)
        sums = Sum(sums, strands[warp * kWarpSize + Lane()]);
    }
    return {LaneSum(sums.x) / p_.width, LaneSum(sums.y) / p_.width};
  }

  __device__ void Store(float* matrix, int index, const Unit& unit) const {
    Unit::In(matrix)[first_ + index] = unit;
  }

 private:
  __device__ static int IndexOf(int i) { return i * kTeam + threadIdx.x % kTeam; }
  __device__ static float2 Sum(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }

  __device__ Unit Load(int index) const {
    Unit unit = Unit::In(p_.x)[first_ + index];
    if (p_.term) {
      const Unit term = Unit::In(p_.term)[first_ + index];
#pragma unroll
      for (int i = 0; i < kUnit; ++i) unit.at[i] += term.at[i];
    }
    return unit;
  }

  const LayerNormParams& p_;
  int units_;
  int first_;
  Unit held_[std::max(kHeld, 1)];
};

template <int kTeam, int kUnit, int kHeld>
__global__ void __launch_bounds__(kThreads)
    Centre(const __grid_constant__ LayerNormParams p, Stamp stamp) {
  using Unit = Floats<kUnit>;
  __shared__ float2 strands[2][kThreads];
  StartNextKernel();
  AwaitInputs(stamp);
  const int row = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  if (row >= p.groups) return;

  const RowPart<kTeam, kUnit, kHeld> part(p, row);
  if (p.term) part.ForEach([&](int index, const Unit& unit) { part.Store(p.sum, index, unit); });
  const float mean = part.Means(strands[0], [](float x) { return float2{x, 0}; }).x;
  const float2 moments = part.Means(strands[1], [&](float x) {
    return float2{x - mean, (x - mean) * (x - mean)};
  });
  const float error = moments.x;
  const float factor = rsqrtf(fmaxf(moments.y - error * error, 0) + p.epsilon);
  part.ForEach([&](int index, Unit unit) {
    const Unit gain = LoadConstant(Unit::In(p.gain) + index);
    const Unit bias = LoadConstant(Unit::In(p.bias) + index);
#pragma unroll
    for (int i = 0; i < kUnit; ++i)
      unit.at[i] = fmaf((unit.at[i] - mean - error) * factor, gain.at[i], bias.at[i]);
    part.Store(p.out, index, unit);
  });
}

using Kernel = void (*)(LayerNormParams, Stamp);

Kernel ByWarp(int quads) {
  const int held = CeilDiv(quads, kWarpSize);
  return held <= 3   ? Centre<kWarpSize, 4, 3>
         : held <= 6 ? Centre<kWarpSize, 4, 6>
                     : Centre<kWarpSize, 4, kWarps>;
}

Kernel ByBlock(int width) {
  if (width % 4 != 0) return Centre<kThreads, 1, 0>;
  const int held = CeilDiv(width / 4, kThreads);
  return held <= 2    ? Centre<kThreads, 4, 2>
         : held <= 4  ? Centre<kThreads, 4, 4>
         : held <= 16 ? Centre<kThreads, 4, 16>
                      : Centre<kThreads, 4, 0>;
}

}  // namespace

Launch LayerNorm(const LayerNormParams& params, const Hardware& hardware) {
  if (params.groups <= hardware.multiprocessors)
    return Launch::Resident(ByBlock(params.width), params, hardware);
  if (params.width % 4 == 0 && params.width / 4 <= kThreads)
    return {ByWarp(params.width / 4), params, dim3(CeilDiv(params.groups, kWarps))};
  return {ByBlock(params.width), params, dim3(params.groups)};
}

}  // namespace isofuse::cuda
