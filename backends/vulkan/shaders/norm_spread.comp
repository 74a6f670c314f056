// A norm whose sums of squares are known, which makes it a multiplication: group (x, y) is kTiles
// runs of kThreads columns of row y. Without a gain it only selects and pads a product's input.
#version 460
#define PARAMS NormParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"

void main() {
  const uint gathered = GatheredRow(p.gathering, Group().y);
  if (gathered == kEmpty) return;
  const uint row = SourceRow(gathered);
  const bool normed = IsSet(p.source.gain);
  Floats x = RowOf(p.source.x, row, SourceColumns());
  const uint first = Group().x * kTiles * kThreads + Thread();

  // Fetched first, so that the row and its squares are on their way together.
  float values[kTiles];
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint column = first + i * kThreads;
    values[i] = 0.0;
    if (column >= SourceColumns()) continue;
    values[i] = x.at[column] * (normed ? Floats(p.source.gain).at[column] : 1.0);
  }
  const float factor = normed ? SourceInverseRms(row) : 1.0;
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint column = first + i * kThreads;
    const uint dealt = column - column % kStripeColumns + column % 32 / 4 * 16 +
                       column % kStripeColumns / 32 * 4 + column % 4;
    if (column >= p.stride) continue;
    RowOf(p.result, Group().y, p.stride).at[p.dealt != 0 ? dealt : column] = values[i] * factor;
  }
}
