// Q8_0 as CacheWrite in graph/ops.h defines it. Vulkan leaves the last bits of a quotient and the
// rounding to f16 to the device, and either would change codes, so neither is relied on.

// The nearest integer, ties to even. Its product with `divisor` must be exact.
float RoundedQuotient(float x, float divisor) {
  const float near = roundEven(x / divisor);
  const float rest = x - near * divisor;
  const bool odd = (int(near) & 1) != 0;
  return 2 * abs(rest) > divisor || (2 * abs(rest) == divisor && odd) ? near + sign(rest) : near;
}

// peak / 127, rounded to f16 and clamped to its range.
float ScaleFor(float peak) {
  peak = min(peak, 127 * 65504.0);
  const uint exponent = max(floatBitsToUint(peak / 127) >> 23, 127 - 14);
  const float unit = uintBitsToFloat(exponent - 10 << 23);
  return RoundedQuotient(peak, 127 * unit) * unit;
}

// As it is stored, plus 128.
uint CodeFor(float x, float scale) {
  return scale > 0 ? uint(RoundedQuotient(clamp(x, -127 * scale, 127 * scale), scale) + 128) : 128;
}
