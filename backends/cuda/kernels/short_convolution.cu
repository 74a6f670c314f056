// A thread takes one channel through a stretch of one run, with its last inputs in registers. A sum
// is one chain of fused multiply-adds, from the oldest tap.
//
// Stretches end where pages do, so each keeps one state at most. The first goes on to a second page
// if need be: it alone reads the state from before the run, which it may be about to overwrite.
#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/recurrent.h"

namespace isofuse::cuda {
namespace {

// With fewer taps, the oldest of these are zeros.
constexpr int kKept = ops::ShortConvolution::kMaxTaps - 1;
constexpr int kRowsAtOnce = 8;

constexpr int StretchesOf(const ConvolutionParams& p) {
  return CeilDiv(p.longest_run, kPageTokens);
}

class Channel {
 public:
  __device__ Channel(const ConvolutionParams& p, const QueryTile& run, int channel)
      : p_(p), run_(run), channel_(channel), unused_(kKept + 1 - p.taps) {
#pragma unroll
    for (int i = 0; i <= kKept; ++i)
      taps_[i] = i < unused_ ? 0 : p.filters[channel * p.taps + i - unused_];
  }

  // Earlier steps wrote it, so this need not wait for the kernel's inputs.
  __device__ void LoadState() {
    const float* state =
        run_.first_position > 0 ? p_.recurrence.After(run_, run_.first_position - 1) : nullptr;
#pragma unroll
    for (int i = 0; i < kKept; ++i) earlier_[i] = state && i >= unused_ ? state[InState(i)] : 0;
  }

  __device__ void LoadRowsBefore(int position) {
#pragma unroll
    for (int i = 0; i < kKept; ++i)
      earlier_[i] = i >= unused_ ? p_.x[InRows(position - kKept + i)] : 0;
  }

  __device__ void Walk(int first, int end) {
#pragma unroll 1
    for (; first < end; first += kRowsAtOnce) {
      float inputs[kRowsAtOnce];
      float* trail[kRowsAtOnce];
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        inputs[i] = p_.x[InRows(min(first + i, end - 1))];
        trail[i] = p_.recurrence.TrailAt(RowAt(min(first + i, end - 1)));
      }
#pragma unroll
      for (int i = 0; i < kRowsAtOnce; ++i) {
        if (first + i >= end) break;
        Advance(first + i, inputs[i]);
        if (first + i == end - 1 || (first + i + 1) % kPageTokens == 0)
          Keep(p_.recurrence.After(run_, first + i));
        Keep(trail[i]);
      }
    }
  }

 private:
  __device__ int InState(int i) const { return (i - unused_) * p_.channels + channel_; }
  __device__ int RowAt(int position) const {
    return run_.first_row + position - run_.first_position;
  }
  __device__ size_t InRows(int position) const {
    return static_cast<size_t>(RowAt(position)) * p_.channels + channel_;
  }

  __device__ void Advance(int position, float x) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kKept; ++i) {
      sum = fmaf(taps_[i], earlier_[i], sum);
      earlier_[i] = i < unused_ ? 0 : i + 1 < kKept ? earlier_[i + 1] : x;
    }
    sum = fmaf(taps_[kKept], x, sum);
    p_.out[InRows(position)] = p_.activation.exists() ? Activate(sum, p_.activation) : sum;
  }

  __device__ void Keep(float* state) const {
#pragma unroll
    for (int i = 0; i < kKept; ++i) {
      if (state && i >= unused_) state[InState(i)] = earlier_[i];
    }
  }

  const ConvolutionParams& p_;
  const QueryTile& run_;
  int channel_;
  int unused_;
  float taps_[kKept + 1];
  float earlier_[kKept];
};

__global__ void __launch_bounds__(kThreads, 2)
    Convolve(const __grid_constant__ ConvolutionParams p, Stamp stamp) {
  StartNextKernel();
  const int row_warps = CeilDiv(p.channels, kWarpSize);
  ForEachInWarps(p.recurrence.run_count * StretchesOf(p) * row_warps, [&](int item) {
    const int stretch = item / row_warps % StretchesOf(p);
    const QueryTile run = p.recurrence.runs[item / row_warps / StretchesOf(p)];
    const int second = RoundUp(run.first_position + kPageTokens, kPageTokens);
    const int first = stretch == 0 ? run.first_position : second + (stretch - 1) * kPageTokens;
    const int end = min(second + stretch * kPageTokens, run.first_position + run.rows);
    const int index = item % row_warps * kWarpSize + Lane();
    if (first >= end || index >= p.channels) return;
    Channel channel(p, run, index);
    if (stretch == 0) channel.LoadState();
    AwaitInputs(item == 0 ? stamp : nullptr);
    if (stretch > 0) channel.LoadRowsBefore(first);
    channel.Walk(first, end);
  });
  AwaitInputs(nullptr);
}

}  // namespace

Launch ShortConvolution(const ConvolutionParams& params, const Hardware& hardware) {
  const size_t stretches = static_cast<size_t>(params.recurrence.run_count) * StretchesOf(params);
  return Launch::Spread(Convolve, params, stretches * CeilDiv(params.channels, kWarpSize),
                        hardware);
}

}  // namespace isofuse::cuda
