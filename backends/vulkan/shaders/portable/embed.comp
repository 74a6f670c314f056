// Looks rows up in a packed matrix, which a tied head shares. A thread decodes one column of row y.
#version 460
#define PARAMS EmbedParams
#include "common.glsl"
#include "reduce.glsl"
#include "portable/strips.glsl"

float WeightAt(Address tile, uint row, uint column) {
  const uint unit = column / kUnitColumns;
  const uint index = column / kStripColumns % kUnitStrips;
  const uint own = column % kStripColumns;
  const Strip strip = LoadStrip(tile, row, p.columns, unit, index);
  if (kDense) return DenseWeight(strip, own);
  const uint group = own * kGroups / kStripColumns;
  const int level = bitfieldExtract(int(LevelsOf(strip, own / 4)), int(own % 4 * 8), 8);
  const float weight = float(level) * FactorOf(strip, unit, index, group, 0);
  return kOffsets != 0 ? weight + FactorOf(strip, unit, index, group, 1) : weight;
}

void main() {
  PrepareDecoder();
  const uint column = Group().x * kThreads + Thread();
  const TokenRow row = TokenRows(p.rows).at[Group().y];
  const uint token = p.by_position != 0 ? row.position : row.token;
  const Address tile = Offset(p.tiles, token / kTileRows, p.tile_bytes);
  float value = 0.0;
  if (column < p.columns) {
    value =
        WeightAt(tile, token % kTileRows, column) * RowScale(tile, p.tile_bytes, token % kTileRows);
    RowOf(p.result, Group().y, p.columns).at[column] = value;
  }
  if (!IsSet(p.squares)) return;
  const float squares = SumOver(kPiece, value * value);
  if (column < p.columns && column % kPiece == 0) {
    RowOf(p.squares, Group().y, CEIL_DIV(p.columns, kPiece)).at[column / kPiece] = squares;
  }
}
