// The portable product of many tokens. Group (x, y) multiplies block x of kTokens tokens, and each
// of its teams has kTiles tiles. A team walks the segments in turn; lane 4 g + t keeps the totals
// of every fourth token from t on.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "decoder.glsl"
#include "row_source.glsl"
#include "segments.glsl"
#include "epilogue.glsl"
#include "fma_chains.glsl"

const uint kTotals = kTiles * kTokens / 4;

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().x)) return;
  const uint first_tile = (Group().y * (kThreads / kTeam) + Team()) * kTiles;
  const uint t = Lane() % 4;
  vec2 totals[kTotals];
  [[unroll]] for (uint i = 0; i < kTotals; ++i) totals[i] = vec2(0);

  const uint count = SlabsIn(SourceColumns());
  const uint length = SegmentUnits() * kUnitSlabs;
  [[dont_unroll]] for (uint first = 0; first < count; first += length) {
    SumSegment(first_tile, Group().x * kTokens, uvec2(first, min(first + length, count)));
    [[unroll]] for (uint i = 0; i < kTotals; ++i) {
      totals[i] += t < 2 ? (t == 0 ? chains[4 * i] : chains[4 * i + 1])
                         : (t == 2 ? chains[4 * i + 2] : chains[4 * i + 3]);
    }
  }
  [[unroll]] for (uint i = 0; i < kTotals; ++i) {
    FinishInLane(first_tile + 4 * i / kTokens, Group().x * kTokens + 4 * i % kTokens + t,
                 totals[i]);
  }
}
