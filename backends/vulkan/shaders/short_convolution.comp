// A thread takes one channel through stretch z of run y, with kWidth taps and the activation
// kVariant, if any. A sum is one chain, from the oldest tap.
//
// Stretches end where pages do. The first goes on to a second page if need be: it alone reads the
// state from before the run, which it may be about to overwrite.
#version 460
#define PARAMS ConvolutionParams
#include "common.glsl"
#include "activations.glsl"
#include "recurrence.glsl"

const uint kKept = kWidth - 1;

// A state has the channels of each workgroup together, token after token.
uint InState(uint token) {
  const uint first = Group().x * kThreads;
  return first * kKept + token * min(p.channels - first, kThreads) + Thread();
}

void main() {
  const Run run = RunAt(Group().y);
  const uint channel = Group().x * kThreads + Thread();
  const uint stretch = gl_WorkGroupID.z;
  const uint second = (CEIL_DIV(run.first, kPageKeys) + 1) * kPageKeys;
  const uint first = stretch == 0 ? run.first : second + (stretch - 1) * kPageKeys;
  const uint end = min(second + stretch * kPageKeys, run.end);
  if (first >= end || channel >= p.channels) return;

  float taps[kWidth];
  float inputs[kWidth];
  [[unroll]] for (uint i = 0; i < kWidth; ++i) taps[i] = RowOf(p.filters, channel, kWidth).at[i];
  const Address before = StateBefore(run);
  [[unroll]] for (uint i = 0; i < kKept; ++i) {
    inputs[i] = stretch > 0     ? RowOf(p.x, RowAt(run, first - kKept + i), p.channels).at[channel]
                : IsSet(before) ? Floats(before).at[InState(i)]
                                : 0.0;
  }
  for (uint position = first; position < end; ++position) {
    inputs[kKept] = RowOf(p.x, RowAt(run, position), p.channels).at[channel];
    float sum = 0.0;
    [[unroll]] for (uint i = 0; i < kWidth; ++i) sum = MUL_ADD(taps[i], inputs[i], sum);
    RowOf(p.result, RowAt(run, position), p.channels).at[channel] =
        kVariant != 0 ? Activate(kVariant, sum) : sum;
    const Address kept = CheckpointAt(run, position);
    const Address trail = StateIn(TrailAt(RowAt(run, position)));
    [[unroll]] for (uint i = 0; i < kKept; ++i) {
      inputs[i] = inputs[i + 1];
      if (IsSet(kept)) Floats(kept).at[InState(i)] = inputs[i];
      if (IsSet(trail)) Floats(trail).at[InState(i)] = inputs[i];
    }
  }
}
