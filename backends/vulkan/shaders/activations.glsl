// The activations of graph/ops.h.

float Gated(float x, float logit) { return logit < -80.0 ? 0.0 : x / (1.0 + exp(-min(logit, 80.0))); }

// `activation` is kSilu or kGelu.
float TimesSigmoid(uint activation, float x) {
  const float logit = activation == kSilu ? x : x * fma(x * x, 0.0713548163, 1.5957691216);
  return Tainted(Gated(x, logit), x);
}

// The standard normal distribution's share above x >= 0, to 1e-7 (Abramowitz and Stegun, 26.2.17).
float NormalTail(float x) {
  const float t = 1.0 / fma(x, 0.2316419, 1.0);
  const float series =
      fma(t, fma(t, fma(t, fma(t, 1.330274429, -1.821255978), 1.781477937), -0.356563782),
          0.319381530);
  return x > 12.0 ? 0.0 : 0.3989422804 * exp(-0.5 * x * x) * t * series;
}

float Activate(uint activation, float x) {
  if (activation == kRelu) return Magnitude(x) > 0x7f800000u ? x : max(x, 0.0);
  if (activation == kSigmoid) return Tainted(Gated(1.0, x), x);
  if (activation == kClampedSilu) return Tainted(Gated(min(x, 7.0), 1.702 * min(x, 7.0)), x);
  if (activation == kClampedPlusOne) return Tainted(clamp(x, -7.0, 7.0) + 1.0, x);
  if (activation != kExactGelu) return TimesSigmoid(activation, x);
  const float tail = NormalTail(abs(x));
  return x * (x < 0.0 ? tail : 1.0 - tail);
}
