// Looks rows up in a packed matrix, which a tied head shares. A thread decodes one piece of row y.
#version 460
#define PARAMS EmbedParams
#include "common.glsl"
#include "decoder.glsl"

void main() {
  PrepareDecoder();
  const uint piece = Group().x * kThreads + Thread();
  const uint first = piece * kPiece;
  if (first >= p.columns) return;

  const uint token = TokenRows(p.rows).at[Group().y].token;
  const uint lane = token % kTileRows / 2 * 4 + first % kStripeColumns / 32;
  const uint first_step = first / kStripeColumns * kStripeSteps + first % 32 / 4;
  const Slab slab = LoadSlab(Offset(p.tiles, token / kTileRows, p.tile_bytes), SlabsIn(p.columns),
                             first_step / kSlabSteps, lane);
  const float scale = Floats(p.row_scales).at[token];
  Floats result = RowOf(p.result, Group().y, p.columns);
  float squares = 0.0;
  [[dont_unroll]] for (uint i = 0; i < min(kPiece, p.columns - first); ++i) {
    const float value = Weights(slab, token % 2, first_step % kSlabSteps * 2 + i / 2)[i % 2] * scale;
    result.at[first + i] = value;
    squares = fma(value, value, squares);
  }
  if (IsSet(p.squares)) RowOf(p.squares, Group().y, CEIL_DIV(p.columns, kPiece)).at[piece] = squares;
}
