// A block's view of one output's tokens by rank. Nothing is sorted: each token has a key that
// orders it, so the first k are those from a least key up, which a radix selection finds.
#pragma once

#include "backends/cuda/kernels/logit_row.cuh"

namespace isofuse::cuda {

inline constexpr int kRankingWarps = 16;
inline constexpr int kRankingThreads = kRankingWarps * kWarpSize;

// The whole block calls each method.
class Ranking {
 public:
  static constexpr int kMaxListed = 2048;

  struct Shared {
    Key list[kMaxListed];
    Key keys[kRankingWarps];
    int bins[kRankingThreads];
    int counts[kRankingWarps];
    int listed;
    int found_bin;
    int found_above;
    int found_through;
  };

  __device__ Ranking(const SamplingParams& p, int output, View view, Shared& shared)
      : row_(p, output, view),
        view_(view),
        chunks_(p.chunks()),
        summaries_(p.summaries + output * chunks_),
        shared_(shared) {
    Key best = 0;
    ForEachPeak(0, [&](Key peak) { best = max(best, peak); });
    best_ = Reduce(best, Max{});
  }

  __device__ Key best() const { return best_; }
  __device__ const LogitRow& row() const { return row_; }

  __device__ Key Reduce(Key own, auto combine) const {
    return BlockReduce(own, shared_.keys, combine);
  }

  // Visits each key from `least` up, once, in some thread of one of `blocks` blocks.
  __device__ void ForEach(Key least, auto visit, int block = 0, int blocks = 1) const {
    if (listed_ >= 0) {
      for (int i = threadIdx.x; i < listed_; i += kRankingThreads) {
        if (shared_.list[i] >= least) visit(shared_.list[i]);
      }
      return;
    }
    const int warps = blocks * kRankingWarps;
    for (int first = block * kRankingWarps + Warp(); first < chunks_; first += warps * kWarpSize) {
      const int own = first + Lane() * warps;
      unsigned wanted = __ballot_sync(kAllLanes, own < chunks_ && PeakOf(own) >= least);
      for (; wanted != 0; wanted &= wanted - 1) {
        Key keys[kLaneLogits];
        row_.Load(first + (__ffs(wanted) - 1) * warps, keys);
#pragma unroll
        for (const Key key : keys) {
          if (key >= least) visit(key);
        }
      }
    }
  }

  // Raises `least` until at most k keys reach it. No lower key may be asked for afterwards.
  __device__ Key KeepFirst(int k, Key least) {
    // The best k chunks hold k tokens, so no other chunk need be read.
    least = Select(k, least, [&](Key from, auto visit) { ForEachPeak(from, visit); });
    List(least);
    return Select(k, least, [&](Key from, auto visit) { ForEach(from, visit); });
  }

 private:
  __device__ Key PeakOf(int chunk) const {
    return view_ == View::kRaw ? summaries_[chunk].best : summaries_[chunk].best_adjusted;
  }

  __device__ void ForEachPeak(Key least, auto visit) const {
    for (int chunk = threadIdx.x; chunk < chunks_; chunk += kRankingThreads) {
      if (const Key peak = PeakOf(chunk); peak >= least) visit(peak);
    }
  }

  // Keeps the keys from `least` up in shared memory, if they fit.
  __device__ void List(Key least) {
    if (threadIdx.x == 0) shared_.listed = 0;
    __syncthreads();
    ForEach(least, [&](Key key) {
      if (const int i = atomicAdd(&shared_.listed, 1); i < kMaxListed) shared_.list[i] = key;
    });
    __syncthreads();
    if (shared_.listed <= kMaxListed) listed_ = shared_.listed;
  }

  // Each pass narrows the range that holds the k-th key to one bin of a histogram.
  __device__ Key Select(int k, Key low, auto source) const {
    constexpr int kBinBits = 9;
    static_assert(1 << kBinBits == kRankingThreads);
    Key high = best_;
    while (low < high) {
      const int shift = max(64 - __clzll(high - low) - kBinBits, 0);
      shared_.bins[threadIdx.x] = 0;  // The highest keys come first.
      __syncthreads();
      source(low, [&](Key key) {
        if (key <= high) atomicAdd(&shared_.bins[(high - key) >> shift], 1);
      });
      __syncthreads();

      const int own = shared_.bins[threadIdx.x];
      int total;
      const int above = SumOfEarlierThreads(own, total);
      if (total <= k) break;
      if (above < k && k <= above + own) {
        shared_.found_bin = threadIdx.x;
        shared_.found_above = above;
        shared_.found_through = above + own;
      }
      __syncthreads();
      high -= static_cast<Key>(shared_.found_bin) << shift;
      low = high - min(high - low, (Key{1} << shift) - 1);
      if (shared_.found_through == k) break;
      k -= shared_.found_above;
    }
    return low;
  }

  __device__ int SumOfEarlierThreads(int own, int& total) const {
    int through = own;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const int earlier = __shfl_up_sync(kAllLanes, through, distance);
      if (Lane() >= distance) through += earlier;
    }
    const int warp = Warp();
    if (Lane() == kWarpSize - 1) shared_.counts[warp] = through;
    __syncthreads();
    const int of_warp = Lane() < kRankingWarps ? shared_.counts[Lane()] : 0;
    total = LaneSum(of_warp);
    return LaneSum(Lane() < warp ? of_warp : 0) + through - own;
  }

  LogitRow row_;
  View view_;
  int chunks_;
  const ChunkSummary* summaries_;
  Shared& shared_;
  Key best_;
  int listed_ = -1;
};

}  // namespace isofuse::cuda
