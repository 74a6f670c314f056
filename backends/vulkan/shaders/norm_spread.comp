// A norm whose sums of squares are known, which makes it a multiplication: group (x, y) is kTiles
// runs of kThreads columns of row y.
#version 460
#define PARAMS NormParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"

void main() {
  const uint first = Group().x * kTiles * kThreads + Thread();

  // Fetched first, so that the row and its squares are on their way together.
  vec2 values[kTiles];
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint column = min(first + i * kThreads, SourceColumns() - 1);
    values[i] = vec2(RowOf(p.source.x, Group().y, SourceColumns()).at[column],
                     Floats(p.source.gain).at[column]);
  }
  const float factor = SourceInverseRms(Group().y);
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint column = first + i * kThreads;
    if (column >= SourceColumns()) continue;
    RowOf(p.result, Group().y, SourceColumns()).at[column] =
        NORMALISED(values[i].x, factor, values[i].y);
  }
}
