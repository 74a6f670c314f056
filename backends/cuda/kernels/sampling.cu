// A warp summarises a chunk. A spread round gives each output as many blocks as the device has room
// for. Then one block chooses each output's token, while another lists its alternatives.
#include "backends/contract/sampling.h"
#include "backends/cuda/kernels/ranking.cuh"
#include "backends/cuda/kernels/sampling.h"

namespace isofuse::cuda {
namespace {

// Weights are counted in units of 2^-31, so a token this far below the peak weighs nothing. Nor can
// it win: Gumbel noise lies between -2.9 and 16.7.
constexpr float kNegligible = -23;

__device__ Key BestOf(const Key (&keys)[kLaneLogits]) {
  Key best = 0;
#pragma unroll
  for (const Key key : keys) best = max(best, key);
  return LargestKey(best);
}

__global__ void __launch_bounds__(kThreads)
    Summarise(const __grid_constant__ SamplingParams p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  ForEachInWarps(p.outputs * p.chunks(), [&](int item) {
    const int output = item / p.chunks();
    const int chunk = item % p.chunks();
    const LogitRow adjusted(p, output, View::kAdjusted);
    Key keys[kLaneLogits];
    if (!LogitRow(p, output, View::kRaw).Load(chunk, keys)) p.faults[p.rows[output].row] = 1;
    const Key best = BestOf(keys);
    float weight = 0;
#pragma unroll
    for (const Key key : keys) weight += SoftmaxWeight(ValueOf(key), ValueOf(best));
    ChunkSummary summary = {best, best, LaneSum(weight)};
    if (adjusted.adjusts()) {
      adjusted.Load(chunk, keys);
      summary.best_adjusted = BestOf(keys);
    }
    if (Lane() == 0) p.summaries[item] = summary;
    if (chunk == 0 && Lane() < kMaxSpreadRounds) p.tallies[output * kMaxSpreadRounds + Lane()] = {};
  });
}

__device__ bool Draws(const OutputRow& row) {
  return row.forced < 0 && row.sampling.temperature > 0;
}

// The rounds of one output so far. All threads of a block have the same.
class Draw {
 public:
  // Begins with those that earlier kernels have tallied.
  __device__ Draw(const SamplingParams& p, int output, const OutputRow& row)
      : sampling_(row.sampling), position_(row.position) {
    for (int round = 0; round < p.rounds && sampling_.top_k == 0 && !settled_; ++round) {
      Take(p.tallies[output * kMaxSpreadRounds + round]);
    }
  }

  __device__ bool settled() const { return settled_; }

  __device__ void Take(const Tally& tally) {
    if (winner_ < 0) {
      kept_weight_ =
          max(__double2ull_ru(static_cast<double>(tally.weight) * sampling_.top_p), Key{1});
      settled_ = sampling_.top_p >= 1;
    } else if (tally.weight < kept_weight_) {
      settled_ = true;
      return;
    }
    winner_ = IndexOf(tally.winner);
  }

  // The least key that the next round takes.
  __device__ Key Cut(const Ranking& ranking) const {
    if (winner_ >= 0) return ranking.row()[winner_] + 1;
    const float negligible = ValueOf(ranking.best()) + kNegligible * sampling_.temperature;
    return KeyOf(fmaxf(negligible, -FLT_MAX) + 0.0f, INT32_MAX);
  }

  // One block's part of a round.
  __device__ Tally Count(const Ranking& ranking, Key cut, int block = 0, int blocks = 1) const {
    const float peak = ValueOf(ranking.best());
    const float least_exponent = logf(fminf(sampling_.min_p, 1));
    Tally own = {};
    const auto add = [&](Key key) {
      const float exponent = (ValueOf(key) - peak) / sampling_.temperature;
      own.weight += __float2uint_rn(expf(exponent) * 0x1p31f);
      if (exponent < least_exponent) return;
      const float uniform = SamplingNoise(sampling_.seed, position_, IndexOf(key));
      own.winner = max(own.winner, KeyOf(exponent - logf(-logf(uniform)), IndexOf(key)));
    };
    ranking.ForEach(cut, add, block, blocks);
    return {ranking.Reduce(own.weight, Plus{}), ranking.Reduce(own.winner, Max{})};
  }

  // Does the remaining rounds in this block. Some token must be allowed.
  __device__ TokenId Finish(Ranking& ranking) {
    while (!settled_) {
      Key cut = Cut(ranking);
      if (winner_ < 0 && sampling_.top_k > 0) cut = ranking.KeepFirst(sampling_.top_k, cut);
      Take(Count(ranking, cut));
    }
    return winner_;
  }

 private:
  Sampling sampling_;
  int position_;
  Key kept_weight_ = 0;
  TokenId winner_ = -1;
  bool settled_ = false;
};

__global__ void __launch_bounds__(kRankingThreads, 2)
    SpreadRound(const __grid_constant__ SamplingParams p, Stamp stamp) {
  __shared__ Ranking::Shared shared;
  StartNextKernel();
  const int output = blockIdx.x;
  const OutputRow row = p.rows[output];
  AwaitInputs(stamp);
  if (!Draws(row) || row.sampling.top_k > 0) return;
  const Draw draw(p, output, row);
  if (draw.settled()) return;
  const Ranking ranking(p, output, View::kAdjusted, shared);
  const Tally own = draw.Count(ranking, draw.Cut(ranking), blockIdx.y, gridDim.y);
  if (threadIdx.x != 0) return;
  Tally& all = p.tallies[output * kMaxSpreadRounds + p.rounds];
  atomicAdd(&all.weight, own.weight);
  atomicMax(&all.winner, own.winner);
}

struct ChooserShared {
  Ranking::Shared ranking;
  float floats[kRankingWarps];
  Key alternatives[kMaxAlternatives];
  int alternatives_found;
};

__device__ float LogNormalizer(const SamplingParams& p, float peak, ChooserShared& shared) {
  const ChunkSummary* summaries = p.summaries + blockIdx.x * p.chunks();
  float weight = 0;
  for (int i = threadIdx.x; i < p.chunks(); i += kRankingThreads) {
    weight = fmaf(summaries[i].weight, SoftmaxWeight(ValueOf(summaries[i].best), peak), weight);
  }
  return peak + logf(BlockReduce(weight, shared.floats, Plus{}));
}

__device__ void ListAlternatives(const SamplingParams& p, int count, Ranking& raw, float normalizer,
                                 ChooserShared& shared) {
  if (threadIdx.x == 0) shared.alternatives_found = 0;
  const Key least = raw.KeepFirst(count, KeyOf(-kInfinity, p.vocabulary - 1));
  raw.ForEach(
      least, [&](Key key) { shared.alternatives[atomicAdd(&shared.alternatives_found, 1)] = key; });
  __syncthreads();
  if (threadIdx.x >= shared.alternatives_found) return;
  const Key own = shared.alternatives[threadIdx.x];
  int rank = 0;
  for (int i = 0; i < shared.alternatives_found; ++i) rank += shared.alternatives[i] > own ? 1 : 0;
  p.alternatives[blockIdx.x * kMaxAlternatives + rank] = {IndexOf(own), ValueOf(own) - normalizer};
}

__device__ Choice ChoiceOf(const SamplingParams& p, const OutputRow& row, const Ranking& raw,
                           float normalizer, ChooserShared& shared) {
  if (ValueOf(raw.best()) == -kInfinity) return {max(row.forced, 0), -kInfinity, -kInfinity};
  TokenId token = row.forced;
  if (token < 0 && !Draws(row) && p.adjustments == nullptr) {
    return {IndexOf(raw.best()), ValueOf(raw.best()) - normalizer, normalizer};
  }
  if (token < 0) {
    Ranking ranking(p, blockIdx.x, View::kAdjusted, shared.ranking);
    if (ValueOf(ranking.best()) == -kInfinity) return {0, -kInfinity, normalizer};
    token = Draws(row) ? Draw(p, blockIdx.x, row).Finish(ranking) : IndexOf(ranking.best());
  }
  return {token, ValueOf(raw.row()[token]) - normalizer, normalizer};
}

__global__ void __launch_bounds__(kRankingThreads, 2)
    Choose(const __grid_constant__ SamplingParams p, Stamp stamp) {
  __shared__ ChooserShared shared;
  StartNextKernel();
  const OutputRow row = p.rows[blockIdx.x];
  AwaitInputs(stamp);
  const bool lists = blockIdx.y == 1;
  if (lists && row.alternatives == 0) return;
  Ranking raw(p, blockIdx.x, View::kRaw, shared.ranking);
  const float normalizer = LogNormalizer(p, ValueOf(raw.best()), shared);
  if (lists) return ListAlternatives(p, row.alternatives, raw, normalizer, shared);
  const Choice choice = ChoiceOf(p, row, raw, normalizer, shared);
  if (threadIdx.x != 0) return;
  p.chosen[blockIdx.x] = choice.token;
  p.choices[blockIdx.x] = choice;
}

}  // namespace

Launch SummariseLogits(const SamplingParams& params, const Hardware& hardware) {
  return Launch::Spread(Summarise, params, params.outputs * params.chunks(), hardware);
}

Launch TallyRound(const SamplingParams& params, const Hardware& hardware) {
  // Outputs need unequal numbers of rounds, so a late round may have work for only a few.
  const int blocks = std::min(CeilDiv(8 * hardware.multiprocessors, params.outputs),
                              CeilDiv(params.chunks(), kRankingWarps));
  return {SpreadRound, params, dim3(params.outputs, blocks), kRankingThreads};
}

Launch ChooseTokens(const SamplingParams& params) {
  return {Choose, params, dim3(params.outputs, params.alternatives == nullptr ? 1 : 2),
          kRankingThreads};
}

}  // namespace isofuse::cuda
