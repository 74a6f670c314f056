// Nothing is sorted. Each token has a 64-bit key that orders it by rank, so each filter is a least
// key, which a radix selection finds. Its histograms hold integers, whose sum has no order.
#include "backends/contract/sampling.h"
#include "backends/cuda/kernels/rank_key.cuh"
#include "backends/cuda/kernels/sampling.h"

namespace isofuse::cuda {
namespace {

constexpr int kChunk = SamplingParams::kChunk;
constexpr int kLaneLogits = kChunk / kWarpSize;
constexpr int kChooserWarps = 16;
constexpr int kChooserThreads = kChooserWarps * kWarpSize;
constexpr int kBinBits = 11;
constexpr int kThreadBins = (1 << kBinBits) / kChooserThreads;

// Weights are counted in units of 2^-31, so a token this far below the peak weighs nothing. Nor can
// it win: Gumbel noise lies between -2.9 and 16.7.
constexpr float kNegligible = -23;

// Tokens past the vocabulary's end get -infinity. Returns whether all logits were finite.
__device__ bool LoadKeys(const SamplingParams& p, int output, int chunk, Key (&keys)[kLaneLogits]) {
  const float* logits = p.logits + static_cast<size_t>(output) * p.vocabulary;
  bool finite = true;
#pragma unroll
  for (int i = 0; i < kLaneLogits; ++i) {
    const TokenId token = chunk * kChunk + i * kWarpSize + Lane();
    const float logit = token < p.vocabulary ? logits[token] : 0;
    finite &= isfinite(logit);
    keys[i] = KeyOf(token < p.vocabulary ? Sanitised(logit) : -kInfinity, token);
  }
  return finite;
}

__global__ void __launch_bounds__(kThreads)
    Summarise(const __grid_constant__ SamplingParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.outputs * p.chunks(), [&](int item) {
    Key keys[kLaneLogits];
    const int output = item / p.chunks();
    if (!LoadKeys(p, output, item % p.chunks(), keys)) p.faults[p.rows[output].row] = 1;
    Key best = 0;
#pragma unroll
    for (const Key key : keys) best = max(best, key);
    best = LargestKey(best);
    float weight = 0;
#pragma unroll
    for (const Key key : keys) weight += SoftmaxWeight(ValueOf(key), ValueOf(best));
    weight = LaneSum(weight);
    if (Lane() == 0) p.summaries[item] = {best, weight};
  });
}

struct Shared {
  uint2 bins[1 << kBinBits];  // Low and high words: only 32-bit additions are native here.
  Key keys[kChooserWarps];
  float floats[kChooserWarps];
  Key found_bin;
  Key found_above;
};

// The whole block calls each method.
class Chooser {
 public:
  __device__ Chooser(const SamplingParams& p, const OutputRow& row, Shared& shared)
      : p_(p), row_(row), shared_(shared), summaries_(p.summaries + blockIdx.x * p.chunks()) {
    Key best = 0;
    for (int i = threadIdx.x; i < p.chunks(); i += kChooserThreads)
      best = max(best, Key{summaries_[i].best});
    best_ = BlockReduce(best, shared.keys, Max{});
    peak_ = ValueOf(best_);
  }

  __device__ Choice Choose() {
    float weight = 0;
    for (int i = threadIdx.x; i < p_.chunks(); i += kChooserThreads) {
      weight =
          fmaf(summaries_[i].weight, SoftmaxWeight(ValueOf(summaries_[i].best), peak_), weight);
    }
    const float normalizer = peak_ + logf(BlockReduce(weight, shared_.floats, Plus{}));
    if (peak_ == -kInfinity) return {max(row_.forced, 0), -kInfinity, -kInfinity};
    if (row_.forced < 0 && row_.sampling.temperature <= 0) {
      return {IndexOf(best_), peak_ - normalizer, normalizer};
    }
    const TokenId token = row_.forced < 0 ? Draw(LeastKept()) : row_.forced;
    const float logit = p_.logits[static_cast<size_t>(blockIdx.x) * p_.vocabulary + token];
    return {token, Sanitised(logit) - normalizer, normalizer};
  }

 private:
  __device__ float Exponent(Key key) const {
    return (ValueOf(key) - peak_) / row_.sampling.temperature;
  }

  // Visits each key from `least` up, once, in some thread.
  template <typename Visit>
  __device__ void ForEachToken(Key least, Visit visit) const {
    for (int first = Warp(); first < p_.chunks(); first += kChooserThreads) {
      const int own = first + Lane() * kChooserWarps;
      unsigned wanted =
          __ballot_sync(kAllLanes, own < p_.chunks() && summaries_[own].best >= least);
      for (; wanted != 0; wanted &= wanted - 1) {
        Key keys[kLaneLogits];
        LoadKeys(p_, blockIdx.x, first + (__ffs(wanted) - 1) * kChooserWarps, keys);
#pragma unroll
        for (const Key key : keys) {
          if (key >= least) visit(key);
        }
      }
    }
  }

  __device__ Key LeastKept() {
    const Sampling& sampling = row_.sampling;
    const float negligible = fmaxf(peak_ + kNegligible * sampling.temperature, -FLT_MAX);
    Key least = KeyOf(negligible + 0.0f, p_.vocabulary);
    const auto tokens = [&](Key from, auto visit) { ForEachToken(from, visit); };
    if (sampling.top_k > 0 && sampling.top_k < p_.vocabulary) {
      const auto one = [](Key) { return 1u; };
      const auto k = [&](Key) { return static_cast<Key>(sampling.top_k); };
      // The best k chunks hold k tokens, so no other chunk need be read.
      least = Select(least, one, k, [&](Key from, auto visit) {
        for (int i = threadIdx.x; i < p_.chunks(); i += kChooserThreads) {
          if (summaries_[i].best >= from) visit(summaries_[i].best);
        }
      });
      least = Select(least, one, k, tokens);
    }
    if (sampling.top_p < 1) {
      least = Select(
          least, [&](Key key) { return __float2uint_rn(expf(Exponent(key)) * 0x1p31f); },
          [&](Key total) {
            return max(__double2ull_ru(static_cast<double>(total) * sampling.top_p), Key{1});
          },
          tokens);
    }
    return least;
  }

  // Of the keys from `low` up, keeps the shortest prefix whose amounts reach target(their total),
  // or all. Each pass narrows the range that holds the prefix's end to one bin of a histogram.
  template <typename Amount, typename Target, typename Source>
  __device__ Key Select(Key low, Amount amount, Target target, Source source) {
    Key high = best_;
    Key wanted = 0;
    while (low < high) {
      const int shift = max(64 - __clzll(high - low) - kBinBits, 0);
      uint2* own_bins = shared_.bins + threadIdx.x * kThreadBins;  // The highest keys come first.
      for (int i = 0; i < kThreadBins; ++i) own_bins[i] = {};
      __syncthreads();
      source(low, [&](Key key) {
        if (key > high) return;
        uint2& bin = shared_.bins[(high - key) >> shift];
        const uint32_t added = amount(key);
        if (atomicAdd(&bin.x, added) + added < added) atomicAdd(&bin.y, 1u);
      });
      __syncthreads();

      Key own = 0;
      for (int i = 0; i < kThreadBins; ++i) own += Key{own_bins[i].y} << 32 | own_bins[i].x;
      Key total;
      Key above = SumOfEarlierThreads(own, total);
      if (wanted == 0) wanted = target(total);
      if (total < wanted) return low;
      for (int i = 0; i < kThreadBins; ++i) {
        const Key through = above + (Key{own_bins[i].y} << 32 | own_bins[i].x);
        if (above < wanted && wanted <= through) {
          shared_.found_bin = threadIdx.x * kThreadBins + i;
          shared_.found_above = above;
        }
        above = through;
      }
      __syncthreads();
      wanted -= shared_.found_above;
      high -= shared_.found_bin << shift;
      low = high - min(high - low, (Key{1} << shift) - 1);
    }
    return low;
  }

  __device__ Key SumOfEarlierThreads(Key own, Key& total) {
    Key through = own;
#pragma unroll
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
      const Key earlier = __shfl_up_sync(kAllLanes, through, distance);
      if (Lane() >= distance) through += earlier;
    }
    if (Lane() == kWarpSize - 1) shared_.keys[threadIdx.x / kWarpSize] = through;
    __syncthreads();
    const Key of_warp = Lane() < kChooserWarps ? shared_.keys[Lane()] : 0;
    total = LaneSum(of_warp);
    return LaneSum(Lane() < threadIdx.x / kWarpSize ? of_warp : 0) + through - own;
  }

  __device__ TokenId Draw(Key least) {
    const float least_exponent = logf(fminf(row_.sampling.min_p, 1));
    Key winner = 0;
    ForEachToken(least, [&](Key key) {
      const float exponent = Exponent(key);
      if (exponent < least_exponent) return;
      const float uniform = SamplingNoise(row_.sampling.seed, row_.position, IndexOf(key));
      winner = max(winner, KeyOf(exponent - logf(-logf(uniform)), IndexOf(key)));
    });
    return IndexOf(BlockReduce(winner, shared_.keys, Max{}));
  }

  const SamplingParams& p_;
  const OutputRow& row_;
  Shared& shared_;
  const ChunkSummary* summaries_;
  Key best_;
  float peak_;
};

__global__ void __launch_bounds__(kChooserThreads, 2)
    Choose(const __grid_constant__ SamplingParams p, Stamp stamp) {
  __shared__ Shared shared;
  StartNextKernel();
  const OutputRow row = p.rows[blockIdx.x];
  AwaitInputs(stamp);
  const Choice choice = Chooser(p, row, shared).Choose();
  if (threadIdx.x != 0) return;
  p.chosen[blockIdx.x] = choice.token;
  p.choices[blockIdx.x] = choice;
}

}  // namespace

Launch SummariseLogits(const SamplingParams& params, const Hardware& hardware) {
  return Launch::Spread(Summarise, params, params.outputs * params.chunks(), hardware);
}

Launch ChooseTokens(const SamplingParams& params) {
  return {Choose, params, dim3(params.outputs), kChooserThreads};
}

}  // namespace isofuse::cuda
