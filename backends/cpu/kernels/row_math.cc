// One thread does a call. Sums are in the order of lanes-inl.h, so zeros at the end change no bit.
#include "backends/cpu/kernels/row_math.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/driver/half.h"
#include "graph/plan/reductions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/row_math.cc"
#include "hwy/foreach_target.h"
// Once for each target:
#include "backends/common/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

HWY_INLINE Vec ReadTail(ConstRow tail) {
  float padded[kLanes] = {};
  std::ranges::copy(tail, padded);
  return Read(padded);
}

// out = function(inputs...), touching nothing past the ends.
template <typename Function, typename... Inputs>
HWY_INLINE void Map(Row out, Function function, Inputs... inputs) {
  size_t done = 0;
  for (; done + kLanes <= out.size(); done += kLanes) {
    Write(function(Read(&inputs[done])...), &out[done]);
  }
  if (done == out.size()) return;
  float tail[kLanes];
  Write(function(ReadTail(inputs.subspan(done))...), tail);
  std::copy_n(tail, out.size() - done, &out[done]);
}

float SumOfSquares(ConstRow row) {
  return SumOf(row, 0, [](Vec x) HWY_ATTR { return hn::Mul(x, x); });
}

HWY_INLINE float Sum(ConstRow row) {
  return SumOf(row, 0, [](Vec x) HWY_ATTR { return x; });
}

void Add(ConstRow left, ConstRow right, Row out) {
  const auto add = [](Vec a, Vec b) HWY_ATTR { return hn::Add(a, b); };
  Map(out, add, left, right);
}

void Multiply(ConstRow left, ConstRow right, Row out) {
  const auto multiply = [](Vec a, Vec b) HWY_ATTR { return hn::Mul(a, b); };
  Map(out, multiply, left, right);
}

void MultiplyEach(Row rows, ConstRow factors) {
  for (size_t first = 0; first < rows.size(); first += factors.size()) {
    const Row row = rows.subspan(first, factors.size());
    Multiply(row, factors, row);
  }
}

void AddProducts(ConstRow left, ConstRow right, Row sum) {
  const auto add = [](Vec a, Vec b, Vec before) HWY_ATTR { return before + a * b; };
  Map(sum, add, left, right, ConstRow(sum));
}

void Shorten(ConstRow row, Row out) {
  const auto shorten = [](Vec x) HWY_ATTR { return Short(x); };
  Map(out, shorten, row);
}

void Narrow(Row row) {
  const auto narrow = [](Vec x) HWY_ATTR {
    const Words bits = hn::BitCast(kWords, x) + Word(portable::kNarrowedBits / 2 + 1);
    return AddProduct</*kExact=*/true>(AsFloats(bits & Word(~portable::kNarrowedBits)), Splat(0),
                                       x);
  };
  Map(row, narrow, ConstRow(row));
}

void Scale(ConstRow row, float factor, Row out) {
  const auto scale = [factor](Vec x) HWY_ATTR { return hn::Mul(x, Splat(factor)); };
  Map(out, scale, row);
}

void AddScaled(ConstRow row, float factor, Row sum) {
  const auto add = [factor](Vec x, Vec before) HWY_ATTR { return before + x * Splat(factor); };
  Map(sum, add, row, ConstRow(sum));
}

// x * sigmoid(gate)
HWY_INLINE Vec Gated(Vec x, Vec gate) {
  const Vec decay = ExpBelowOne(hn::Neg(hn::Abs(gate)));
  const Vec numerator = hn::IfThenElse(hn::Lt(gate, Splat(0)), hn::Mul(x, decay), x);
  return numerator * Reciprocal(Splat(1) + decay);
}

// (1 + tanh(y)) / 2 is sigmoid(2 y), which does not cancel for negative y.
HWY_INLINE Vec Gelu(Vec x) {
  constexpr float kSlope = 1.5957691216f;  // 2 sqrt(2 / pi)
  return Gated(x, x * (x * x * Splat(kSlope * 0.044715f) + Splat(kSlope)));
}

// The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun, good to 7.5e-8.
HWY_INLINE Vec ExactGelu(Vec x) {
  const Vec t = Reciprocal(hn::Abs(x) * Splat(0.2316419f) + Splat(1));
  Vec series = Splat(0);
  ISOFUSE_UNROLL
  for (const float term :
       {1.330274429f, -1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f}) {
    series = hn::Mul(hn::Add(series, Splat(term * 0.3989422804f)), t);
  }
  const Vec tail = hn::Mul(series, ExpBelowOne(hn::Mul(hn::Mul(x, x), Splat(-0.5f))));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, Splat(0)), tail, hn::Sub(Splat(1), tail)));
}

// `result`, unless x is not finite.
HWY_INLINE Vec Unless(Vec x, Vec result) { return hn::IfThenElse(hn::IsFinite(x), result, x); }

void Activate(ops::Activation activation, ConstRow row, Row out) {
  const auto map = [&](auto function) HWY_ATTR { Map(out, function, row); };
  switch (activation) {
    case ops::Activation::kSilu:
      return map([](Vec x) HWY_ATTR { return Gated(x, x); });
    case ops::Activation::kGelu:
      return map([](Vec x) HWY_ATTR { return Gelu(x); });
    case ops::Activation::kExactGelu:
      return map([](Vec x) HWY_ATTR { return ExactGelu(x); });
    case ops::Activation::kRelu:
      return map([](Vec x) HWY_ATTR { return hn::IfThenZeroElse(hn::Lt(x, Splat(0)), x); });
    case ops::Activation::kSigmoid:
      return map([](Vec x) HWY_ATTR { return Unless(x, Gated(Splat(1), x)); });
    case ops::Activation::kClampedSilu:
      return map([](Vec x) HWY_ATTR {
        const Vec clamped = hn::Min(x, Splat(ops::kClamp));
        return Unless(x, Gated(clamped, hn::Mul(clamped, Splat(1.702f))));
      });
    case ops::Activation::kClampedPlusOne:
      return map([](Vec x) HWY_ATTR {
        return Unless(x, hn::Add(hn::Clamp(x, Splat(-ops::kClamp), Splat(ops::kClamp)), Splat(1)));
      });
  }
}

void SoftCap(ConstRow row, float cap, Row out) {
  const auto capped = [cap](Vec x) HWY_ATTR { return Capped(x, cap); };
  Map(out, capped, row);
}

// The second pass takes out what rounding left of the mean.
void Centre(ConstRow row, Row out) {
  for (const ConstRow from : {row, ConstRow(out)}) {
    const float mean = Sum(from) * (1 / static_cast<float>(from.size()));
    const auto centre = [mean](Vec x) HWY_ATTR { return hn::Sub(x, Splat(mean)); };
    Map(out, centre, from);
  }
}

void Softmax(ConstRow row, Row out) {
  const float peak = Largest(row);
  const auto weight = [peak](Vec x) HWY_ATTR { return ExpBelowOne(hn::Sub(x, Splat(peak))); };
  Map(out, weight, row);
  if (peak != -kInfinity) Scale(out, portable::Reciprocal(Sum(out)), out);
}

bool AllWithin(ConstRow row, float limit) {
  return SumOf(row, 0, [limit](Vec x) HWY_ATTR {
           return hn::IfThenZeroElse(hn::Le(hn::Abs(x), Splat(limit)), Splat(1));
         }) == 0;
}

// The steps of ToFiniteHalf: not every target's own conversion rounds to nearest.
void RoundToHalves(ConstRow row, uint16_t* out) {
  const hn::RebindToSigned<FloatTag> words;
  const hn::Rebind<uint16_t, FloatTag> halves;
  const auto word = [&](int32_t value) HWY_ATTR { return hn::Set(words, value); };
  size_t done = 0;
  for (; done + kLanes <= row.size(); done += kLanes) {
    const Vec x = Read(&row[done]);
    const Vec magnitude =
        hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(65504)), hn::Abs(x), Splat(65504));
    const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(words, x)), word(0x8000));
    const auto subnormal =
        hn::And(hn::BitCast(words, hn::Add(magnitude, Splat(0.5f))), word(0x7ff));
    const auto rebiased = hn::Sub(hn::BitCast(words, magnitude), word(112 << 23));
    const auto odd = hn::And(hn::ShiftRight<13>(rebiased), word(1));
    const auto normal = hn::ShiftRight<13>(hn::Add(hn::Add(rebiased, word(0xfff)), odd));
    const auto small = hn::RebindMask(words, hn::Lt(magnitude, Splat(0x1p-14f)));
    const auto bits = hn::Or(sign, hn::IfThenElse(small, subnormal, normal));
    hn::StoreU(hn::DemoteTo(halves, bits), halves, out + done);
  }
  std::ranges::transform(row.subspan(done), out + done, ToFiniteHalf);
}

void SquaresByPiece(ConstRow row, Row out) {
  for (size_t piece = 0; piece < out.size(); ++piece) {
    const ConstRow rest = row.subspan(piece * kSquaresPiece);
    out[piece] = SumOfSquares(rest.first(std::min<size_t>(kSquaresPiece, rest.size())));
  }
}

void Normalize(ConstRow row, ConstRow squares, ConstRow gains, float epsilon, Row out) {
  const float total = squares.empty() ? SumOfSquares(row) : Sum(squares);
  const float factor =
      portable::InverseRoot(total * (1 / static_cast<float>(row.size())) + epsilon);
  const auto normalize = [factor](Vec x, Vec gain)
                             HWY_ATTR { return hn::Mul(hn::Mul(x, Splat(factor)), gain); };
  Map(out, normalize, row, gains);
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace isofuse::cpu {

HWY_EXPORT(Add);
HWY_EXPORT(Multiply);
HWY_EXPORT(MultiplyEach);
HWY_EXPORT(AddProducts);
HWY_EXPORT(Shorten);
HWY_EXPORT(SumOfSquares);
HWY_EXPORT(Narrow);
HWY_EXPORT(Scale);
HWY_EXPORT(Activate);
HWY_EXPORT(AddScaled);
HWY_EXPORT(SoftCap);
HWY_EXPORT(Centre);
HWY_EXPORT(Softmax);
HWY_EXPORT(AllWithin);
HWY_EXPORT(RoundToHalves);
HWY_EXPORT(SquaresByPiece);
HWY_EXPORT(Normalize);

// GCC 12 makes a scalar loop of std::ranges::copy between spans.
void Copy(ConstRow x, Row out) { std::copy_n(x.data(), x.size(), out.data()); }
void Add(ConstRow a, ConstRow b, Row out) { HWY_DYNAMIC_DISPATCH(Add)(a, b, out); }
void Multiply(ConstRow a, ConstRow b, Row out) { HWY_DYNAMIC_DISPATCH(Multiply)(a, b, out); }
void MultiplyEach(Row rows, ConstRow factors) { HWY_DYNAMIC_DISPATCH(MultiplyEach)(rows, factors); }
void AddProducts(ConstRow a, ConstRow b, Row sum) { HWY_DYNAMIC_DISPATCH(AddProducts)(a, b, sum); }
void Shorten(ConstRow x, Row out) { HWY_DYNAMIC_DISPATCH(Shorten)(x, out); }
float SumOfSquares(ConstRow x) { return HWY_DYNAMIC_DISPATCH(SumOfSquares)(x); }
void Narrow(Row x) { HWY_DYNAMIC_DISPATCH(Narrow)(x); }
void Scale(ConstRow x, float factor, Row out) { HWY_DYNAMIC_DISPATCH(Scale)(x, factor, out); }
void Activate(ops::Activation activation, ConstRow x, Row out) {
  HWY_DYNAMIC_DISPATCH(Activate)(activation, x, out);
}
void AddScaled(ConstRow x, float factor, Row sum) {
  HWY_DYNAMIC_DISPATCH(AddScaled)(x, factor, sum);
}
void SoftCap(ConstRow x, float cap, Row out) { HWY_DYNAMIC_DISPATCH(SoftCap)(x, cap, out); }
void Centre(ConstRow x, Row out) { HWY_DYNAMIC_DISPATCH(Centre)(x, out); }
void Softmax(ConstRow x, Row out) { HWY_DYNAMIC_DISPATCH(Softmax)(x, out); }
bool AllWithin(ConstRow x, float limit) { return HWY_DYNAMIC_DISPATCH(AllWithin)(x, limit); }
void RoundToHalves(ConstRow x, uint16_t* out) { HWY_DYNAMIC_DISPATCH(RoundToHalves)(x, out); }
void SquaresByPiece(ConstRow x, Row out) { HWY_DYNAMIC_DISPATCH(SquaresByPiece)(x, out); }

void Normalize(ConstRow x, ConstRow squares, ConstRow gain, float epsilon, Row out) {
  HWY_DYNAMIC_DISPATCH(Normalize)(x, squares, gain, epsilon, out);
}

}  // namespace isofuse::cpu
#endif
