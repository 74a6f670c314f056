// The product of many tokens, bound by arithmetic. Group (x, y) multiplies block x of kTokens
// tokens, so that neighbouring groups read the same weights, and each 16 of its threads have kTiles
// tiles. Weights go from memory to registers; the inputs, which all threads need, go through shared
// memory. A thread walks the units in turn, and adds each one's sums to its totals.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "tiles.glsl"
#include "portable/strips.glsl"
#include "portable/inputs.glsl"
#include "portable/epilogue.glsl"
#include "portable/unit_sums.glsl"

const uint kShared = kTokens * kUnitInputs;
const uint kFetches = CEIL_DIV(kShared, kThreads);

shared uvec4 inputs[kFetches * kThreads];

uvec4 fetched[kFetches];

void FetchInputs(uint unit) {
  [[unroll]] for (uint i = 0; i < kFetches; ++i) {
    const uint item = min(i * kThreads + Thread(), kShared - 1);
    fetched[i] = InputsOf(p.source.x, Group().x * kTokens + item / kUnitInputs)
                     .at[unit * kUnitInputs + item % kUnitInputs];
  }
}

void ShareInputs() {
  barrier();
  [[unroll]] for (uint i = 0; i < kFetches; ++i) inputs[i * kThreads + Thread()] = fetched[i];
  barrier();
}

uvec4 Input(uint token, uint index) { return inputs[token * kUnitInputs + index]; }

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().x)) return;
  const uint first_tile = (Group().y * kThreads + Thread()) / kTileRows * kTiles;
  FetchInputs(0);
  BeginRows(first_tile, 0);
  float totals[kTiles * kTokens];
  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) totals[i] = 0.0;
  uint unit = 0;
  [[dont_unroll]] do {
    const uint next = min(unit + 1, Units() - 1);
    ShareInputs();
    FetchInputs(next);
    if (first_tile < Tiles()) {
      SumUnit(unit, true, next);
      [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) totals[i] += unit_sums[i];
    }
  } while (++unit < Units());
  // The totals move up, so that one copy of the epilogue serves them all.
  [[dont_unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) {
    Finish(PrepareEpilogue(first_tile + i % kTiles, Group().x * kTokens + i / kTiles), totals[0]);
    [[unroll]] for (uint j = 1; j < kTiles * kTokens; ++j) totals[j - 1] = totals[j];
  }
}
