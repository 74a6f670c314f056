// The activations of graph/ops.h.

// x * sigmoid(logit)
float Gate(float x, float logit) {
  if (kPortable) return Gated(x, logit);
  return logit < -80.0 ? 0.0 : x / (1.0 + exp(-min(logit, 80.0)));
}

// `activation` is kSilu or kGelu.
float TimesSigmoid(uint activation, float x) {
  const float logit = activation == kSilu ? x : x * MUL_ADD(x * x, 0.0713548163, 1.5957691216);
  return Tainted(Gate(x, logit), x);
}

// The standard normal distribution's share above x >= 0, to 1e-7 (Abramowitz and Stegun, 26.2.17).
float NormalTail(float x) {
  if (kPortable) {
    const float t = Reciprocal(x * 0.2316419 + 1.0);
    const float series =
        (((0.53070277 * t - 0.72657603) * t + 0.71070689) * t - 0.142248377) * t + 0.127414808;
    return series * t * Exp(x * x * -0.5);
  }
  const float t = 1.0 / fma(x, 0.2316419, 1.0);
  const float series =
      fma(t, fma(t, fma(t, fma(t, 1.330274429, -1.821255978), 1.781477937), -0.356563782),
          0.319381530);
  return x > 12.0 ? 0.0 : 0.3989422804 * exp(-0.5 * x * x) * t * series;
}

float Activate(uint activation, float x) {
  if (activation == kRelu) return floatBitsToUint(x) - 0x80000001u < 0x7f800000u ? 0.0 : x;
  if (activation == kSigmoid) return Tainted(Gate(1.0, x), x);
  if (activation == kClampedSilu) return Tainted(Gate(min(x, 7.0), 1.702 * min(x, 7.0)), x);
  if (activation == kClampedPlusOne) return Tainted(clamp(x, -7.0, 7.0) + 1.0, x);
  if (activation != kExactGelu) return TimesSigmoid(activation, x);
  const float tail = NormalTail(abs(x));
  return x * (x < 0.0 ? tail : 1.0 - tail);
}
