// Online softmax, a workgroup for group x of row y. A thread keeps a running maximum and sum over
// every kThreads-th column; butterflies merge the threads.
#version 460
#define PARAMS SoftmaxParams
#include "common.glsl"
#include "reduce.glsl"

float Weight(float x, float peak) { return x > kLowest ? exp(max(x - peak, -120.0)) : 0.0; }

void main() {
  const uint first = Group().x * p.width;
  Floats x = RowOf(p.x, Group().y, p.columns);
  float peak = kLowest;
  float sum = 0.0;
  for (uint i = Thread(); i < p.width; i += kThreads) {
    const float value = x.at[first + i];
    sum = value > peak ? fma(sum, Weight(peak, value), 1.0) : sum + Weight(value, peak);
    peak = max(peak, value);
  }
  const float top = MaxOver(kThreads, peak);
  const float total = SumOver(kThreads, sum * Weight(peak, top));
  const float factor = total > 0.0 ? 1.0 / total : 0.0;
  Floats result = RowOf(p.result, Group().y, p.columns);
  for (uint i = Thread(); i < p.width; i += kThreads) {
    result.at[first + i] = Weight(x.at[first + i], top) * factor;
  }
}
