// A norm that sums its own squares. Each group of columns has kVariant threads, a team for a head
// and the workgroup for a row. A thread sums every kVariant-th square, and a butterfly the threads.
#version 460
#define PARAMS NormParams
#include "common.glsl"
#include "reduce.glsl"

void main() {
  const uint width = kWidth != 0 ? kWidth : p.group;
  const uint first = (Group().x * kThreads + Thread()) / kVariant * width;
  const uint own = first < p.source.columns ? Thread() % kVariant : width;
  Floats x = RowOf(p.source.x, Group().y, p.source.columns);

  float sum = 0.0;
  [[unroll]] for (uint base = 0; base < width; base += kVariant) {
    const float value = base + own < width ? x.at[first + base + own] : 0.0;
    sum = fma(value, value, sum);
  }
  const float factor = inversesqrt(SumOver(kVariant, sum) / float(width) + p.source.epsilon);
  Floats result = RowOf(p.result, Group().y, p.source.columns);
  [[unroll]] for (uint base = 0; base < width; base += kVariant) {
    const uint i = base + own;
    if (i >= width) continue;
    const float times =
        IsSet(p.times) ? RowOf(p.times, Group().y, p.source.columns).at[first + i] : 1.0;
    result.at[first + i] = x.at[first + i] * Floats(p.source.gain).at[i] * factor * times;
  }
}
