// Products of one token. Memory limits them, so weights go from registers straight into the sums,
// whose sixteen lanes are the lanes of vectors.
#include "backends/cpu/kernels/streams.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/dot_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/streams.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/weights/decoders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

constexpr int kTileRows = 4;

// Adds the first `count` of a tile's sums to `out`.
HWY_INLINE void Accumulate(const float* sums, int count, float* out) {
  const hn::CappedTag<float, kTileRows> tag;
  if (HWY_LIKELY(count >= kTileRows && hn::MaxLanes(tag) == kTileRows)) {
    hn::StoreU(hn::Add(hn::LoadU(tag, out), hn::LoadU(tag, sums)), tag, out);
  } else {
    for (int row = 0; row < std::min(count, kTileRows); ++row) out[row] += sums[row];
  }
}

// Left alone, the compiler lays each row's chain out in one piece, and the processor then waits for
// every addition.
HWY_INLINE Vec InOrder(Vec sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

// Walks along the rows of a tile, block by block. While it multiplies one it opens the next: that
// is a long chain of dependent steps, behind which the multiplications would otherwise queue.
template <typename Decoder, int... kRow>
class TileWalk {
  static_assert(sizeof...(kRow) == kTileRows);

 public:
  // `decoders` has room for two of each row.
  HWY_INLINE TileWalk(const float* input, const WeightRows& rows, int first, Decoder* decoders,
                      const HalfTable& halves)
      : rows_{rows[first + kRow]...},
        next_tile_(rows_[0] + kTileRows * rows.bytes),
        input_(input),
        end_(input + rows.depth),
        open_(decoders),
        opening_(decoders + kTileRows),
        halves_(halves) {
    (open_[kRow].Open(rows_[kRow], halves), ...);
  }

  bool done() const { return input_ == end_; }

  // Gives each row's sum over the next `columns`, or as many as are left.
  HWY_INLINE void Multiply(int columns, float* totals) {
    const float* const stop = input_ + std::min<ptrdiff_t>(columns, end_ - input_);
    LaneSums sums[kTileRows] = {};
    do {
      ISOFUSE_UNROLL
      for (int run = 0; run < kRuns; ++run) {
        Prefetch<kRunBytes, kFirstLevel>(next_tile_ + run * kRunBytes);
        (OpenNext<kRow>(run), ...);
        (AddRun<kRow>(run, sums[kRow]), ...);
      }
      std::swap(open_, opening_);
      ((rows_[kRow] += Decoder::kBytes), ...);
      next_tile_ += kTileRows * Decoder::kBytes;
      input_ += Decoder::kWeights;
    } while (input_ != stop);
    Fold<kTileRows>(sums, totals);
  }

 private:
  static constexpr int kRuns = Decoder::kWeights / Decoder::kRun;
  static constexpr int kRunBytes = kTileRows * Decoder::kBytes / kRuns;

  template <int kOwn>
  HWY_INLINE void OpenNext(int run) {
    if (kOwn % kRuns != run || input_ + Decoder::kWeights == end_) return;
    opening_[kOwn].Open(rows_[kOwn] + Decoder::kBytes, halves_);
  }

  template <int kOwn>
  HWY_INLINE void AddRun(int run, LaneSums& sums) const {
    open_[kOwn].Decode(rows_[kOwn], halves_, run * Decoder::kRun, [&](int i, Vec weights) HWY_ATTR {
      Vec& sum = sums.parts[i / kLanes % kParts];
      sum = InOrder(hn::MulAdd(weights, Read(input_ + i), sum));
    });
  }

  const uint8_t* rows_[kTileRows];
  const uint8_t* next_tile_;
  const float* input_;
  const float* end_;
  Decoder* open_;
  Decoder* opening_;
  const HalfTable& halves_;
};

template <typename Decoder>
HWY_NOINLINE HWY_FLATTEN void Stream(const float* input, WeightRows rows, float* out) {
  const HalfTable& halves = Halves();
  const int segment = SegmentLength(rows.depth);
  Decoder decoders[2 * kTileRows];
  for (int first = 0; first < rows.count; first += kTileRows) {
    TileWalk<Decoder, 0, 1, 2, 3> walk(input, rows, first, decoders, halves);
    while (!walk.done()) {
      float totals[RoundUp(kTileRows, kLanes)];
      walk.Multiply(segment, totals);
      Accumulate(totals, rows.count - first, out + first);
    }
  }
}

void AddStreamed(const float* input, Format format, const WeightRows& rows, float* out) {
  WithDecoder(format, [&]<typename Decoder>(const Decoder&)
                          HWY_ATTR { Stream<Decoder>(input, rows, out); });
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(AddStreamed);

void AddStreamed(const float* input, Format format, const WeightRows& rows, float* out) {
  HWY_DYNAMIC_DISPATCH(AddStreamed)(input, format, rows, out);
}

}  // namespace isofuse::cpu
#endif
