// Online softmax. A row is cut into pieces of kSoftmaxPiece columns. A team holds a piece in
// registers, kTiles quads a lane, and finds its peak and its sum. Lane l then merges the states of
// pieces l, l + 32 and so on, and butterflies merge the lanes.
//
// With kWholeRows, a row has kTokens teams, which take its pieces in turn. Otherwise each piece has
// a team of its own: kPieceStates leaves the states in memory, and kPieceResults merges them.
//
// Loads are 16 bytes from an aligned address, so where a column lands among the 128 components of a
// team depends on where its row starts. Its sum does not. A component adds every 128th column, and
// then components are added 64 apart, 32 apart and so on: a tree that no rotation changes.
#version 460
#define PARAMS SoftmaxParams
#include "common.glsl"
#include "reduce.glsl"

struct State {
  float peak;
  float sum;  // Relative to the peak.
};

struct Piece {
  uint row;
  uint first;    // Column.
  uint columns;  // 0 if there is no such piece.
  uint skew;     // The floats between an aligned address and its start.
};

shared State states[kVariant == kWholeRows && kTokens > 1 ? kMaxRowPieces : 1];

vec4 held[kTiles];

uint Pieces() { return CEIL_DIV(p.width, kSoftmaxPiece); }

Piece PieceOf(uint row, uint index) {
  const uint first = index * kSoftmaxPiece;
  const bool exists = row < p.rows && first < p.width;
  return Piece(row, first, exists ? min(p.width - first, kSoftmaxPiece) : 0, row * p.width % 4);
}

// The input and the result both start at aligned addresses, so they are skewed alike.
Floats4 QuadsOf(Address matrix, Piece piece) {
  const Address start = Offset(Offset(matrix, piece.row, 4 * p.width), piece.first, 4);
  return Floats4(Address(start.x & ~15u, start.y));
}

// Columns before the piece wrap around.
bvec4 Inside(Piece piece, uint quad) {
  return lessThan(4 * quad + uvec4(0, 1, 2, 3) - piece.skew, uvec4(piece.columns));
}

// Keeps what is held if there is no such piece.
void Load(Piece piece) {
  if (piece.columns == 0) return;
  Floats4 quads = QuadsOf(p.x, piece);
  const uint last = (piece.skew + piece.columns - 1) / 4;
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint quad = i * kTeam + Lane();
    held[i] = mix(vec4(uintBitsToFloat(kMinusInfinityBits)), quads.at[min(quad, last)],
                  Inside(piece, quad));
  }
}

vec4 Weights(vec4 x, float peak) {
  return mix(vec4(0), exp(max(x - peak, -120.0)), greaterThanEqual(x, vec4(kLowest)));
}

float Weight(float x, float peak) { return Weights(vec4(x), peak).x; }

State StateOfHeld() {
  vec4 peaks = vec4(kLowest);
  [[unroll]] for (uint i = 0; i < kTiles; ++i) peaks = max(peaks, held[i]);
  const float peak = MaxOver(kTeam, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  vec4 sums = vec4(0);
  [[unroll]] for (uint i = 0; i < kTiles; ++i) sums += Weights(held[i], peak);
  [[unroll]] for (uint stride = kTeam / 2; stride > 0; stride /= 2) {
    [[unroll]] for (uint i = 0; i < 4; ++i) sums[i] += Exchange(sums[i], stride);
  }
  return State(peak, (sums.x + sums.z) + (sums.y + sums.w));
}

Floats2 StatesInMemory(uint row) { return Floats2(Offset(p.states, row, 8 * Pieces())); }

uint SharedSlot(uint piece) { return Team() / kTokens * kTokens + piece; }

State StateOfPiece(uint row, uint piece) {
  if (kVariant == kWholeRows) return states[SharedSlot(piece)];
  const vec2 stored = StatesInMemory(row).at[piece];
  return State(stored.x, stored.y);
}

State StateOfRow(uint row) {
  State own = State(kLowest, 0.0);
  for (uint piece = Lane(); piece < Pieces(); piece += kTeam) {
    const State next = StateOfPiece(row, piece);
    const float peak = max(own.peak, next.peak);
    own = State(peak, fma(next.sum, Weight(next.peak, peak), own.sum * Weight(own.peak, peak)));
  }
  const float peak = MaxOver(kTeam, own.peak);
  return State(peak, SumOver(kTeam, own.sum * Weight(own.peak, peak)));
}

void Store(Piece piece, State row) {
  const float factor = row.sum > 0.0 ? 1.0 / row.sum : 0.0;
  Floats4 quads = QuadsOf(p.result, piece);
  // The columns of the quad at each end that is shared with a neighbour go one by one.
  vec4 ends[2] = {held[0], held[0]};
  const uint last = (piece.skew + piece.columns) / 4;
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint quad = i * kTeam + Lane();
    if (all(Inside(piece, quad))) quads.at[quad] = Weights(held[i], row.peak) * factor;
    if (quad == last) ends[1] = held[i];
  }
  [[unroll]] for (uint end = 0; end < 2; ++end) {
    const uint quad = end * last;
    if (Lane() != quad % kTeam || all(Inside(piece, quad))) continue;
    const vec4 results = Weights(ends[end], row.peak) * factor;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (Inside(piece, quad)[i]) Floats(quads).at[4 * quad + i] = results[i];
    }
  }
}

void WholeRow() {
  const uint row = Group().x * (kThreads / kTeam / kTokens) + Team() / kTokens;
  State state;
  uint last = Team() % kTokens;
  [[dont_unroll]] for (uint first = 0; first < Pieces(); first += kTokens) {
    const uint piece = first + Team() % kTokens;
    Load(PieceOf(row, piece));
    state = StateOfHeld();
    if (piece < Pieces()) last = piece;
    if (kTokens > 1 && piece < Pieces() && Lane() == 0) states[SharedSlot(piece)] = state;
  }
  if (kTokens > 1) {
    barrier();
    state = StateOfRow(row);
  }
  // Backwards: the last piece is still held, and those before it are the likeliest to be cached.
  [[dont_unroll]] for (uint piece = last;; piece -= kTokens) {
    Store(PieceOf(row, piece), state);
    if (piece < kTokens) break;
    Load(PieceOf(row, piece - kTokens));
  }
}

void main() {
  [[unroll]] for (uint i = 0; i < kTiles; ++i) held[i] = vec4(0);
  if (kVariant == kWholeRows) {
    WholeRow();
    return;
  }
  const uint index = Group().x * (kThreads / kTeam) + Team();
  const Piece piece = PieceOf(Group().y, index);
  Load(piece);
  if (kVariant == kPieceResults) {
    Store(piece, StateOfRow(piece.row));
    return;
  }
  const State state = StateOfHeld();
  if (piece.columns > 0 && Lane() == 0) {
    StatesInMemory(piece.row).at[index] = vec2(state.peak, state.sum);
  }
}
