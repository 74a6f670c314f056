// Attention of a warp's 16 queries to one piece of keys. Lane 4 g + t works for queries g, its
// "top", and g + 8, its "bottom". Scores are in base 2.
//
// A span's pieces go through one chain of tensor-core steps. Their weights are relative to a base,
// which rises to a piece's largest score only if that is far above it. So the chain seldom has to
// be scaled, and each piece's base follows from the largest scores alone.
#pragma once

#include "backends/cuda/driver/tensor_cores.cuh"
#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/kv_cache.cuh"

namespace isofuse::cuda {

// Eight neighbouring columns of a query of `row`, as a lane multiplies them.
__device__ inline uint4 QueryHalves(const float* columns, uint32_t* faults, int row) {
  const float4 low = *reinterpret_cast<const float4*>(columns);
  const float4 high = *reinterpret_cast<const float4*>(columns + 4);
  const uint4 halves = {ToHalves(low.x, low.y), ToHalves(low.z, low.w), ToHalves(high.x, high.y),
                        ToHalves(high.z, high.w)};
  // Only an exponent of all ones carries into the sign.
  const auto carries = [](uint32_t pair) { return (pair & 0x7c007c00) + 0x04000400; };
  const uint32_t carried =
      carries(halves.x) | carries(halves.y) | carries(halves.z) | carries(halves.w);
  StoreIf((carried & 0x80008000) != 0, faults + row, 1u);
  return halves;
}

// Those of the top and the bottom make the A operands of two steps.
__device__ inline Fragment QueryFragment(uint4 top, uint4 bottom, int second) {
  return second ? Fragment{top.z, bottom.z, top.w, bottom.w}
                : Fragment{top.x, bottom.x, top.y, bottom.y};
}

// Turns a head's weighted sums of values into its results.
class Normaliser {
 public:
  // The key that set the base weighs 1, so only a row that sees no key has a sum below that.
  __device__ Normaliser(const AttentionParams& p, int head, float max, float sum) {
    sum = fmaxf(sum, 0.5f);
    if (p.sinks) sum += Exp2(fmaf(p.sinks[head], kLog2e, -max)) + Taint(p.sinks[head]);
    inverse_ = __frcp_rn(sum);
  }

  // Adding zero gives every zero one sign, however many empty pieces were merged.
  __device__ float operator()(float value) const { return fmaf(value, inverse_, 0); }

 private:
  float inverse_;
};

// A bit for each key of a piece that a query sees, when its own is the last of `keys` from there
// on.
__device__ inline uint32_t VisibleKeys(int keys, int window) {
  const auto first = [](int count) { return __funnelshift_lc(~0u, 0, max(count, 0)); };
  return first(keys) & ~first(keys - window);
}

// A warp has registers for 128 columns of values. A wider head takes several blocks, and each of
// them computes the same weights.
template <int kHeadSize>
struct HeadShape {
  static constexpr int kParts = CeilDiv(kHeadSize, 128);
  static constexpr int kColumns = kHeadSize / kParts;
  // In loads of 16 bytes by each lane.
  static constexpr int kQueryLoads = kHeadSize / 32;
  static constexpr int kKeyLoads = kHeadSize / 8;
  static constexpr int kValueTiles = kColumns / 8;
  // Of codes.
  static constexpr int kKeyBlocks = kHeadSize / CodeBlock::kColumns;
  static constexpr int kValueBlocks = kColumns / CodeBlock::kColumns;
};

// Clears the values past a piece's first `written` positions: zero times a stale NaN is not zero.
class ValueMask {
 public:
  __device__ explicit ValueMask(int written) {
    const auto word = [&](int n) {
      const int left = written - n * 8 - Lane() % 4 * 2;
      return left >= 2 ? ~0u : left == 1 ? 0xffffu : 0;
    };
    mask_ = {word(0), word(1), word(2), word(3)};
  }

  __device__ uint4 operator()(uint4 v, bool wanted = true) const {
    const uint32_t all = wanted ? 0 : ~0u;
    return {v.x & (mask_.x | all), v.y & (mask_.y | all), v.z & (mask_.z | all),
            v.w & (mask_.w | all)};
  }

 private:
  uint4 mask_;
};

// The lane's part of tile n of a block, as f16 integers. Below the exponent of 1024, a byte counts
// in ones.
__device__ inline uint4 LaneCodes(const CodeBlock& block, int n) {
  const uint2 codes = reinterpret_cast<const uint2*>(block.codes)[n * kWarpSize + Lane()];
  const auto pair = [](uint32_t bytes, uint32_t picks) {
    return AsBits(__hsub2(AsHalves(PickBytes(bytes, 0x64, picks)),
                          AsHalves(0x64006400 + 0x00010001 * CodeBlock::kCodeBias)));
  };
  return {pair(codes.x, 0x4140), pair(codes.x, 0x4342), pair(codes.y, 0x4140),
          pair(codes.y, 0x4342)};
}

// Word n has the scales of keys 8 n + 2 t and 8 n + 2 t + 1.
__device__ inline uint4 LaneScales(const CodeBlock& block) {
  return reinterpret_cast<const uint4*>(block.scales)[Lane() % 4];
}

__device__ inline uint32_t Word(uint4 words, int n) {
  return n == 0 ? words.x : n == 1 ? words.y : n == 2 ? words.z : words.w;
}

// Of the keys 8 n + 2 t and 8 n + 2 t + 1, for the top and then for the bottom. query(step) gives
// a QueryFragment, and key(n, chunk) the lane's 16 bytes of 32 columns.
struct DotProducts {
  template <int kChunks, typename Query, typename Key>
  __device__ static DotProducts OfHalves(Query query, Key key) {
    DotProducts dots = {};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const Fragment first = query(2 * chunk);
      const Fragment second = query(2 * chunk + 1);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const uint4 b = key(n, chunk);
        Mma(first, b.x, b.y, dots.at[n]);
        Mma(second, b.z, b.w, dots.at[n]);
      }
    }
    return dots;
  }

  template <int kChunks, typename Query>
  __device__ static DotProducts OfCodes(Query query, const CodeBlock* keys) {
    DotProducts dots = {};
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const DotProducts unscaled =
          OfHalves<1>([&](int step) { return query(2 * chunk + step); },
                      [&](int n, int /*chunk*/) { return LaneCodes(keys[chunk], n); });
      const uint4 scales = LaneScales(keys[chunk]);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const float2 scale = __half22float2(AsHalves(Word(scales, n)));
#pragma unroll
        for (int i = 0; i < 4; ++i)
          dots.at[n][i] = fmaf(unscaled.at[n][i], i % 2 ? scale.y : scale.x, dots.at[n][i]);
      }
    }
    return dots;
  }

  float at[4][4];
};

// What ALiBi and a mask add to the scores of one query.
template <AttentionKind kKind>
struct ScoreBias {
  __device__ ScoreBias(const AttentionParams& /*p*/, int /*row*/, int /*head*/) {}
  __device__ float AddTo(float score, int /*key*/, bool /*seen*/) const { return score; }
};

template <>
struct ScoreBias<AttentionKind::kGeneral> {
  __device__ ScoreBias(const AttentionParams& p, int row, int head)
      : mask(p.mask ? p.mask + row * p.mask_columns : nullptr),
        slope(p.slopes ? p.slopes[head] * kLog2e : 0),
        position(p.slopes ? p.tables.rows[row].position : 0) {}

  __device__ float AddTo(float score, int key, bool seen) const {
    if (slope != 0) score = fmaf(-slope, abs(position - key), score);
    return mask && seen ? fmaf(mask[key], kLog2e, score) : score;
  }

  const float* mask;
  float slope;
  int position;
};

// Laid out as DotProducts. Those of hidden keys are minus infinity.
struct Scores {
  template <typename Bias>
  __device__ static Scores Of(DotProducts dots, ScoreScale scale, uint2 visible,
                              const Bias (&biases)[2], int first_key) {
    if (scale.inner != 0) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        float& dot = dots.at[i / 4][i % 4];
        dot = 1 - __fdividef(2, 1 + Exp2(dot * (2 * kLog2e * scale.inner)));
      }
    }
    Scores scores;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      // The shift brings in copies of the sign, so that the compiler sees when all bits are set.
      const int seen = static_cast<int>(side == 0 ? visible.x : visible.y) >> Lane() % 4 * 2;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int offset = i / 2 * 8 + i % 2;
        const bool sees = seen & 1 << offset;
        const float score = biases[side].AddTo(dots.at[i / 2][2 * side + i % 2] * scale.outer,
                                               first_key + Lane() % 4 * 2 + offset, sees);
        scores.at[i / 2][2 * side + i % 2] = sees ? score : -kInfinity;
      }
    }
    return scores;
  }

  __device__ float2 Peaks() const {
    const auto peak = [&](int first) {
      const auto pair = [&](int n) { return fmaxf(at[n][first], at[n][first + 1]); };
      return LaneMax<1, 4>(fmaxf(fmaxf(pair(0), pair(1)), fmaxf(pair(2), pair(3))));
    };
    return {peak(0), peak(2)};
  }

  float at[4][4];
};

// A span begins with the lowest finite ones, which a hidden score is still infinitely far below.
struct alignas(8) Bases {
  // For a piece with these largest scores.
  template <AttentionKind kKind>
  __device__ Bases Raised(float2 peaks) const {
    // Weights must stay within f16, for codes even when multiplied by any scale.
    constexpr float kHeadroom = kKind == AttentionKind::kQuantised ? 0 : 8;
    return {peaks.x - top > kHeadroom ? peaks.x : top,
            peaks.y - bottom > kHeadroom ? peaks.y : bottom};
  }

  __device__ bool AnyDiffer(const Bases& other) const {
    return __any_sync(kAllLanes, top != other.top || bottom != other.bottom);
  }

  // Makes sums that were relative to `earlier` relative to these. Equal bases change no bit.
  template <int kTiles>
  __device__ void Adopt(const Bases& earlier, float (&sums)[kTiles][4]) const {
    const float factors[2] = {Exp2(earlier.top - top), Exp2(earlier.bottom - bottom)};
#pragma unroll
    for (int i = 0; i < 4 * kTiles; ++i) sums[i / 4][i % 4] *= factors[i / 2 % 2];
  }

  float top = -kMaxFloat;
  float bottom = -kMaxFloat;
};

// They sum the weights just as those were rounded, and need no shuffle.
__device__ inline uint4 OnesForValues() { return {0x3c003c00, 0x3c003c00, 0x3c003c00, 0x3c003c00}; }

// 2 to the power of each score less its base.
struct Powers {
  __device__ Powers(const Scores& scores, const Bases& bases) {
#pragma unroll
    for (int i = 0; i < 16; ++i)
      at[i / 4][i % 4] = Exp2(scores.at[i / 4][i % 4] - (i % 4 < 2 ? bases.top : bases.bottom));
  }

  float at[4][4];
};

// Those powers in f16.
struct PieceWeights {
  __device__ static PieceWeights Of(const Powers& powers) {
    PieceWeights weights;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float(&four)[4] = powers.at[i / 2];
      weights.fragments[i / 4].pairs[i % 4] = ToHalves(four[i % 2 * 2], four[i % 2 * 2 + 1]);
    }
    return weights;
  }

  // Adds columns 2 t and 2 t + 1 of a tile of values, weighted for the top and then for the bottom.
  __device__ void Weigh(uint4 values, float (&sums)[4]) const {
    Mma(fragments[0], values.x, values.y, sums);
    Mma(fragments[1], values.z, values.w, sums);
  }

  // The weights for a block's codes.
  __device__ PieceWeights Scaled(uint4 scales) const {
    PieceWeights scaled = *this;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      uint32_t& pair = scaled.fragments[i / 4].pairs[i % 4];
      pair = AsBits(__hmul2(AsHalves(pair), AsHalves(Word(scales, i / 2))));
    }
    return scaled;
  }

  Fragment fragments[2];  // For 16 keys each.
};

// A piece's values for one part of a head, as they lie in the cache. `filter` may be a ValueMask.
template <int kHeadSize, bool kQuantised>
struct PieceValues {
  __device__ void Add(int tile, const PieceWeights& weights, auto filter, float (&sums)[4]) const {
    weights.Weigh(filter(tiles[tile][Lane()]), sums);
  }

  uint4 tiles[HeadShape<kHeadSize>::kValueTiles][kWarpSize];
};

template <int kHeadSize>
struct PieceValues<kHeadSize, true> {
  __device__ void Add(int tile, const PieceWeights& weights, auto filter, float (&sums)[4]) const {
    const CodeBlock& block = blocks[tile / 4];
    weights.Scaled(filter(LaneScales(block))).Weigh(LaneCodes(block, tile % 4), sums);
  }

  CodeBlock blocks[HeadShape<kHeadSize>::kValueBlocks];
};

// What the pieces of a span have given so far, for some tiles of the values.
template <int kTiles>
struct SpanChain {
  __device__ void MoveTo(const Bases& later) {
    later.Adopt(bases, weight);
    later.Adopt(bases, values);
    bases = later;
  }

  __device__ void Add(const PieceWeights& weights, const auto& piece, int first_tile, auto filter) {
    weights.Weigh(OnesForValues(), weight[0]);
#pragma unroll
    for (int i = 0; i < kTiles; ++i) piece.Add(first_tile + i, weights, filter, values[i]);
  }

  Bases bases;
  float weight[1][4] = {};
  float values[kTiles][4] = {};
};

}  // namespace isofuse::cuda
