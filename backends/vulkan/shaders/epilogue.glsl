// What a product with f16 matrices does with the finished sums of a pair of rows.
#include "tiles.glsl"

struct Epilogue {
  uint pair;  // Counted over the whole matrix.
  uint token;
  bool valid;
  vec2 scale;
  vec2 bias;
  vec2 residual;
};

// These two are apart from Finish, so that their loads can be under way while the sums are made.
// The first has what all tokens share.
Epilogue EpilogueOfPair(uint pair) {
  const bool valid = (p.gate != 0 ? pair : 2 * pair) < p.columns;
  Epilogue e = Epilogue(pair, kEmpty, valid, vec2(0), vec2(0), vec2(0));
  if (!e.valid) return e;
  e.scale = RowScales(TileAt(pair / kTilePairs), p.tile_bytes, pair % kTilePairs);
  if (IsSet(p.bias)) e.bias = Floats2(p.bias).at[tiles_before * kTilePairs + pair];
  return e;
}

Epilogue ForToken(Epilogue e, uint token) {
  e.token = kSorted && token != kEmpty ? Places(p.experts).at[token].slot : token;
  e.valid = e.valid && e.token < p.tokens;
  if (e.valid && IsSet(p.residual)) {
    Floats residual = RowOf(p.residual, e.token, p.stride);
    e.residual = vec2(residual.at[2 * e.pair], residual.at[min(2 * e.pair + 1, p.columns - 1)]);
  }
  return e;
}

// Stores the results, and returns the sum of their squares.
float Finish(Epilogue e, vec2 sums) {
  if (!e.valid) return 0.0;
  vec2 values = fma(sums, e.scale, e.bias);
  if (kActivation != 0 && p.gate == 0) {
    values = vec2(Activate(kActivation, values.x), Activate(kActivation, values.y));
  }
  values += e.residual;
  Floats result = RowOf(p.result, e.token, p.stride);
  if (p.gate != 0) {
    if (kPartnerActivation != 0) values.y = Activate(kPartnerActivation, values.y);
    result.at[e.pair] =
        (kActivation != 0 ? Activate(kActivation, values.x) : TimesSigmoid(p.gate, values.x)) *
        values.y;
    return 0.0;
  }
  result.at[2 * e.pair] = values.x;
  if (2 * e.pair + 1 == p.columns) return values.x * values.x;
  result.at[2 * e.pair + 1] = values.y;
  return fma(values.y, values.y, values.x * values.x);
}

// `squares` is a butterfly's sum over the pairs of the tile, which is one piece of the result.
void StoreSquares(Epilogue e, float squares) {
  if (!e.valid || e.pair % kTilePairs != 0) return;
  RowOf(p.squares, e.token, Tiles()).at[e.pair / kTilePairs] = squares;
}

// Both, for a team in which lane 4 g + t has the sums of pair g for a token that t decides.
void FinishInLane(Epilogue epilogue, vec2 sums) {
  float squares = Finish(epilogue, sums);
  if (!IsSet(p.squares)) return;
  [[unroll]] for (uint stride = 4; stride < kTeam; stride *= 2) {
    squares += Exchange(squares, stride);
  }
  StoreSquares(epilogue, squares);
}
