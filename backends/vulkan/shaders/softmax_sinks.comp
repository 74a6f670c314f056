// Softmax for the unfused attention of models with sinks. Group (x, y) has head x of row y. A thread
// sums every kThreads-th weight, and a butterfly the threads.
#version 460
#define PARAMS SinkSoftmaxParams
#include "common.glsl"
#include "reduce.glsl"

float Weight(float score, float peak) {
  return floatBitsToUint(score) == kMinusInfinityBits ? 0.0 : exp(max(score - peak, -120.0));
}

void main() {
  const uint group = Group().y * p.heads + Group().x;
  Floats x = RowOf(p.x, group, p.width);
  const float sink = Floats(p.sinks).at[Group().x];
  float peak = sink;
  for (uint i = Thread(); i < p.width; i += kThreads) peak = max(peak, x.at[i]);
  peak = MaxOver(kThreads, peak);
  float sum = 0.0;
  for (uint i = Thread(); i < p.width; i += kThreads) sum += Weight(x.at[i], peak);
  const float inverse = Tainted(1.0 / (SumOver(kThreads, sum) + Weight(sink, peak)), sink);
  for (uint i = Thread(); i < p.width; i += kThreads) {
    RowOf(p.result, group, p.width).at[i] = Weight(x.at[i], peak) * inverse;
  }
}
