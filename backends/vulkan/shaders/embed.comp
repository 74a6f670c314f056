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

  const TokenRow row = TokenRows(p.rows).at[Group().y];
  const uint token = p.by_position != 0 ? row.position : row.token;
  const Address tile = Offset(p.tiles, token / kTileRows, p.tile_bytes);
  const uint lane = token % kTileRows / 2 * 4 + first % kStripeColumns / 32;
  const uint first_step = first / kStripeColumns * kStripeSteps + first % 32 / 4;
  const Slab slab = LoadSlab(tile, SlabsIn(p.columns), first_step / kSlabSteps, lane);
  const float scale = RowScales(tile, p.tile_bytes, lane / 4)[token % 2];
  Floats result = RowOf(p.result, Group().y, p.columns);
  float squares = 0.0;
  [[dont_unroll]] for (uint i = 0; i < min(kPiece, p.columns - first); ++i) {
    const float value =
        Weights(slab, token % 2, first_step % kSlabSteps * 2 + i / 2)[i % 2] * scale;
    result.at[first + i] = value;
    squares = fma(value, value, squares);
  }
  if (!IsSet(p.squares)) return;
  RowOf(p.squares, Group().y, CEIL_DIV(p.columns, kPiece)).at[piece] = squares;
}
