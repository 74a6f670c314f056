// What every portable product does with a finished sum. Sixteen threads have the rows of a tile.

uint TileRow() { return Thread() % kTileRows; }

struct Epilogue {
  uint row;  // Counted over the whole matrix.
  uint token;
  bool valid;
  float bias;
  float residual;
};

// Apart from Finish, so that its loads can be under way while the sums are made.
Epilogue PrepareEpilogue(uint tile, uint token) {
  if (kSorted && token != kEmpty) token = Places(p.experts).at[token].slot;
  const uint row = tile * kTileRows + TileRow();
  Epilogue e =
      Epilogue(row, token, token < p.tokens && (p.gate != 0 ? row / 2 : row) < p.columns, 0.0, 0.0);
  if (e.valid && IsSet(p.bias)) e.bias = Floats(p.bias).at[tiles_before * kTileRows + row];
  if (e.valid && IsSet(p.residual)) e.residual = RowOf(p.residual, token, p.stride).at[row];
  return e;
}

// The whole workgroup calls this.
void Finish(Epilogue e, float sum) {
  float value = sum + e.bias;
  const float partner = subgroupShuffleXor(value, 1);
  if (kActivation != 0) value = Activate(kActivation, value);
  if (p.gate != 0) {
    if (kActivation == 0) value = TimesSigmoid(p.gate, value);
    value *= kPartnerActivation != 0 ? Activate(kPartnerActivation, partner) : partner;
    if (e.valid && e.row % 2 == 0) RowOf(p.result, e.token, p.stride).at[e.row / 2] = value;
    return;
  }
  if (IsSet(p.residual)) value += e.residual;
  if (e.valid) RowOf(p.result, e.token, p.stride).at[e.row] = value;
  if (!IsSet(p.squares)) return;
  const float squares = SumOver(kPiece, e.valid ? value * value : 0.0);
  if (e.valid && TileRow() == 0) RowOf(p.squares, e.token, Tiles()).at[e.row / kTileRows] = squares;
}
