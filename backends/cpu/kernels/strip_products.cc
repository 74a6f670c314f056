// A lane is a row of the weight. A tile is the strip's two vectors by a few tokens, whose numbers
// are broadcast.
#include "backends/cpu/kernels/strip_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/strip_products.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/cpu/kernels/group_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

constexpr int kStripRows = 2 * kLanes;

template <typename Sum, typename Level>
HWY_INLINE typename Sum::Quad QuadOf(const Level& level) {
  if constexpr (std::is_same_v<Level, Words>) {
    return Sum::FromBytes(level);
  } else {
    return level;
  }
}

// The levels are a strip's, or already made into Quads. Only a strip's serve fewer tokens.
template <typename Sum, int kGroup, bool kOffsets, int kTokens, typename Level>
HWY_NOINLINE HWY_FLATTEN void IntegerTile(const IntegerStrip& strip, const Level* levels,
                                          int groups, const IntegerUnit* x, int tokens, float* out,
                                          size_t stride, StripPrefetch& prefetch) {
  if constexpr (kTokens > 1 && std::is_same_v<Level, Words>) {
    if (tokens < kTokens) {
      return IntegerTile<Sum, kGroup, kOffsets, kTokens - 1>(strip, levels, groups, x, tokens, out,
                                                             stride, prefetch);
    }
  }
  constexpr int kQuads = kGroup / 4;
  constexpr bool kBiased = Sum::kBias != 0 && !kOffsets;
  Vec totals[2 * kTokens];
  ISOFUSE_UNROLL
  for (Vec& total : totals) total = Splat(0);
  for (size_t group = 0; group < groups; ++group) {
    prefetch.Step();
    const size_t own = IntegerUnit::FirstGroup(kGroup) + group;
    Sum sums[2 * kTokens] = {};
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i)
      sums[i].Start(Word(kBiased ? x[i / 2].corrections[own] : 0));
    ISOFUSE_UNROLL
    for (int step = 0; step < kQuads; ++step) {
      const size_t quad = group * kQuads + step;
      const typename Sum::Quad both[2] = {QuadOf<Sum>(levels[2 * quad]),
                                          QuadOf<Sum>(levels[2 * quad + 1])};
      ISOFUSE_UNROLL
      for (int i = 0; i < 2 * kTokens; ++i)
        sums[i].Add(both[i % 2], Word(x[i / 2].first[quad]), Word(x[i / 2].second[quad]));
    }
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i) {
      const size_t place = group * kStripRows + i % 2 * kLanes;
      Vec term = Number(sums[i].Total()) * Read(strip.steps + place);
      if (kOffsets) term = term + Splat(x[i / 2].sums[own]) * Read(strip.offsets + place);
      totals[i] = totals[i] + term;
    }
  }
  ISOFUSE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) {
    float* to = out + i / 2 * stride + i % 2 * kLanes;
    Write(Read(to) + totals[i] * Splat(x[i / 2].scale), to);
  }
}

template <typename Sum, int kGroup, bool kOffsets>
void MultiplyIntegers(const IntegerStrip& strip, int columns, const IntegerUnit* x,
                      const Matrix& out, StripPrefetch prefetch) {
  const int groups = columns / kGroup;
  const auto* bytes = reinterpret_cast<const Words*>(strip.levels);
  prefetch.SpreadOver(groups * CeilDiv(out.rows, Sum::kTokens));
  int token = 0;
  const auto multiply = [&](const auto* levels, int end) HWY_ATTR {
    for (; token < end; token += Sum::kTokens) {
      IntegerTile<Sum, kGroup, kOffsets, Sum::kTokens>(strip, levels, groups, x + token,
                                                       out.rows - token, out[token].data(),
                                                       out.stride, prefetch);
    }
  };
  if constexpr (std::is_same_v<Sum, PairSum>) {
    // Widening the levels beforehand pays once a few tiles share them.
    if (out.rows >= 3 * Sum::kTokens) {
      // For Arm, GCC cannot compile a Quad's implicit constructor.
      alignas(kCacheLine) std::byte room[sizeof(PairSum::Quad) * 2 * kUnitQuads];
      auto* pairs = reinterpret_cast<PairSum::Quad*>(room);
      for (int i = 0; i < columns / 2; ++i) pairs[i] = PairSum::FromBytes(bytes[i]);
      multiply(pairs, out.rows - out.rows % Sum::kTokens);
    }
  }
  multiply(bytes, out.rows);
}

template <typename Sum>
IntegerKernel KernelWith(Grouping grouping) {
  constexpr decltype(IntegerKernel::multiply) kKernels[2][2] = {
      {MultiplyIntegers<Sum, kShortGroup, false>, MultiplyIntegers<Sum, kShortGroup, true>},
      {MultiplyIntegers<Sum, kLongGroup, false>, MultiplyIntegers<Sum, kLongGroup, true>}};
  return {kKernels[grouping.columns == kLongGroup][grouping.offsets], Sum::kBias};
}

IntegerKernel VectorKernel(Integers integers, Grouping grouping) {
  return integers == Integers::kPairs ? KernelWith<PairSum>(grouping)
                                      : KernelWith<ByteSum>(grouping);
}

template <int kTokens>
HWY_NOINLINE HWY_FLATTEN void DenseTile(const DenseStrip& strip, const DenseUnit* x, int tokens,
                                        float* out, size_t stride) {
  if constexpr (kTokens > 1) {
    if (tokens < kTokens) return DenseTile<kTokens - 1>(strip, x, tokens, out, stride);
  }
  Vec sums[2 * kTokens];
  ISOFUSE_UNROLL
  for (Vec& sum : sums) sum = Splat(0);
  for (size_t column = 0; column < portable::kDenseUnit; ++column) {
    const float* weights = strip.weights + column * kStripRows;
    const Vec both[2] = {Read(weights), Read(weights + kLanes)};
    ISOFUSE_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i)
      sums[i] = AddProduct</*kExact=*/true>(sums[i], both[i % 2], Splat(x[i / 2].columns[column]));
  }
  ISOFUSE_UNROLL
  for (int i = 0; i < 2 * kTokens; ++i) {
    float* to = out + i / 2 * stride + i % 2 * kLanes;
    Write(Read(to) + sums[i], to);
  }
}

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out) {
  constexpr int kTokens = kManyRegisters ? 8 : 6;
  for (int token = 0; token < out.rows; token += kTokens)
    DenseTile<kTokens>(strip, x + token, out.rows - token, out[token].data(), out.stride);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(VectorKernel);
HWY_EXPORT(MultiplyDense);

IntegerKernel VectorKernel(Integers integers, Grouping grouping) {
  return HWY_DYNAMIC_DISPATCH(VectorKernel)(integers, grouping);
}

void MultiplyDense(const DenseStrip& strip, const DenseUnit* x, const Matrix& out) {
  HWY_DYNAMIC_DISPATCH(MultiplyDense)(strip, x, out);
}

}  // namespace isofuse::cpu
#endif
