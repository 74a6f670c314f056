// backends/common/portable.h, operation for operation. portable/check.comp holds it to that.

const float kRounder = 12582912.0;
const uint kTinyBits = 127 - 60 << 23;
const float kExpLimit = 60.0;
const float kLog2E = 1.44269504;
const float kLn2High = 0.693359375;
const float kLn2Low = -2.12194440e-4;

float Short(float x) {
  const float spread = x * 2049.0;
  return Magnitude(x) < kTinyBits ? 0.0 : spread - (spread - x);
}

float Narrow(float x) {
  return Tainted(uintBitsToFloat(floatBitsToUint(x) + 0x1000 & ~0x1fffu), x);
}

float Reciprocal(float x) {
  float y = uintBitsToFloat(0x7ef311c7u - floatBitsToUint(x));
  [[unroll]] for (uint step = 0; step < 3; ++step) y = y + y * (1.0 - x * y);
  return y;
}

// 1 / x as the host's division rounds it. Reciprocal is at most one last place away, and the
// remainder says to which side.
float RoundedReciprocal(float x) {
  const uint fraction = floatBitsToUint(x) & 0x7fffffu;
  const int divisor = int(fraction | 0x800000u);
  int quotient = int(Reciprocal(uintBitsToFloat(fraction | 0x3f800000u)) * 16777216.0);
  const int twice_remainder = -2 * quotient * divisor;
  quotient += int(twice_remainder > divisor) - int(twice_remainder < -divisor);
  return uintBitsToFloat(floatBitsToUint(float(quotient)) + (127 - 24 << 23) -
                         (floatBitsToUint(x) - fraction));
}

float InverseRoot(float x) {
  float y = uintBitsToFloat(0x5f375a86u - (floatBitsToUint(x) >> 1));
  [[unroll]] for (uint step = 0; step < 3; ++step) y = y + y * (0.5 - 0.5 * x * y * y);
  return y;
}

// exp(x) = power * (1 + excess), as the two components.
vec2 SplitExp(float x) {
  const float shifted = x * kLog2E + kRounder;
  const float n = shifted - kRounder;
  const float rest = x - n * kLn2High - n * kLn2Low;
  const float series =
      (((1.0 / 720 * rest + 1.0 / 120) * rest + 1.0 / 24) * rest + 1.0 / 6) * rest + 0.5;
  return vec2(uintBitsToFloat(floatBitsToUint(shifted) + 127 << 23), rest + rest * rest * series);
}

float Exp(float x) {
  const vec2 parts = SplitExp(min(x, kExpLimit));
  return x >= -kExpLimit ? parts.x * (1.0 + parts.y) : 0.0;
}

float LogOfOnePlus(float x) {
  const float ratio = x * Reciprocal(2.0 + x);
  float series = 2.0 / 13;
  [[unroll]] for (uint i = 0; i < 6; ++i) {
    const float kTerms[] = {2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0};
    series = series * (ratio * ratio) + kTerms[i];
  }
  return ratio * series;
}

float Log(float x) {
  const int exponent = floatBitsToInt(x) - 0x3f400000 >> 23;
  const float n = float(exponent);
  return LogOfOnePlus(intBitsToFloat(floatBitsToInt(x) - (exponent << 23)) - 1.0) + n * kLn2Low +
         n * kLn2High;
}

float Gated(float x, float gate) {
  const float decay = Exp(-abs(gate));
  return (gate < 0.0 ? x * decay : x) * Reciprocal(1.0 + decay);
}

float Softplus(float x) { return max(x, 0.0) + LogOfOnePlus(Exp(-abs(x))); }

// cap * tanh(x / cap)
float Capped(float x, float cap) {
  const vec2 parts = SplitExp(max(abs(x) * (-2.0 * RoundedReciprocal(cap)), -kExpLimit));
  const float less_one = parts.x * parts.y + (parts.x - 1.0);
  const uint magnitude = Magnitude(less_one * Reciprocal(2.0 + less_one) * cap);
  return IsWithin(x, -kLowest) ? uintBitsToFloat(magnitude | floatBitsToUint(x) & 0x80000000u) : x;
}

// The nearest f16 to a number within its range. packHalf2x16 may round otherwise, as AMD's does.
uint NearestHalf(float x) {
  const uint subnormal = floatBitsToUint(abs(x) + 0.5) & 0x7ffu;  // The last bit of 0.5 is 2^-24.
  const uint normal = Magnitude(x) - (112 << 23) + 0xfff + (Magnitude(x) >> 13 & 1) >> 13;
  return floatBitsToUint(x) >> 16 & 0x8000u | (Magnitude(x) < 113 << 23 ? subnormal : normal);
}
