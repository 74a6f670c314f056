// A row goes to a team: a warp when rows are short and many, and otherwise a block. Its threads
// hold it in registers, so it is read only once, unless it is too long or not made of whole quads.
// When there are blocks to spare, several make a row's sums, and each writes a slice of it.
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

  // Calls visit(index, unit) in order, for the units from `begin`, a multiple of kTeam, to `end`.
  template <typename Visit>
  __device__ void ForEach(int begin, int end, Visit visit) const {
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (i * kTeam >= begin && IndexOf(i) < end) visit(IndexOf(i), held_[i]);
    }
    if constexpr (kHeld == 0) {
#pragma unroll 4
      for (int index = begin + IndexOf(0); index < end; index += kTeam) visit(index, Load(index));
    }
  }

  // The means of the two numbers term(x) over the row. The whole team calls this.
  template <typename Term>
  __device__ float2 Means(float2 (&strands)[kThreads], Term term) const {
    float2 sums = {};
    ForEach(0, units_, [&](int /*index*/, const Unit& unit) {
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

struct SlicedParams : LayerNormParams {
  int slices;
};

template <int kTeam, int kUnit, int kHeld>
__global__ void __launch_bounds__(kThreads)
    Centre(const __grid_constant__ SlicedParams p, Stamp stamp) {
  using Unit = Floats<kUnit>;
  __shared__ float2 strands[2][kThreads];
  StartNextKernel();
  const int slices = kTeam == kThreads ? p.slices : 1;
  const int row = blockIdx.x / slices * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int slice_units = RoundUp(CeilDiv(p.width / kUnit, slices), kTeam);
  const int begin = blockIdx.x % slices * slice_units;
  const int end = min(begin + slice_units, p.width / kUnit);
  AwaitInputs(stamp);
  if (row >= p.groups || begin >= end) return;

  const RowPart<kTeam, kUnit, kHeld> part(p, row);
  if (p.term)
    part.ForEach(begin, end, [&](int index, const Unit& unit) { part.Store(p.sum, index, unit); });
  const bool centres = p.bias != nullptr;
  const float mean = centres ? part.Means(strands[0], [](float x) { return float2{x, 0}; }).x : 0;
  const float2 moments = part.Means(strands[1], [&](float x) {
    return float2{x - mean, (x - mean) * (x - mean)};
  });
  const float error = centres ? moments.x : 0;
  const float factor = rsqrtf(fmaxf(moments.y - error * error, 0) + p.epsilon);
  part.ForEach(begin, end, [&](int index, Unit unit) {
    const Unit gain = LoadConstant(Unit::In(p.gain) + index);
    const Unit bias = centres ? LoadConstant(Unit::In(p.bias) + index) : Unit{};
#pragma unroll
    for (int i = 0; i < kUnit; ++i)
      unit.at[i] = fmaf((unit.at[i] - mean - error) * factor, gain.at[i], bias.at[i]);
    part.Store(p.out, index, unit);
  });
}

using Kernel = void (*)(SlicedParams, Stamp);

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
  const SlicedParams p = {params, std::max(hardware.multiprocessors / params.groups, 1)};
  if (p.groups <= hardware.multiprocessors) return Launch::Resident(ByBlock(p.width), p, hardware);
  if (p.width % 4 == 0 && p.width / 4 <= kThreads)
    return {ByWarp(p.width / 4), p, dim3(CeilDiv(p.groups, kWarps))};
  return {ByBlock(p.width), p, dim3(p.groups)};
}

}  // namespace isofuse::cuda
