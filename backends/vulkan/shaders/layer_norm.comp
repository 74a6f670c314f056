// Layer norm or RMS norm, of a sum if there is a term. A row has kTokens teams: one, or the whole
// workgroup. A thread holds kTiles quads of columns, so a row that fits is read only once.
//
// Quad q is in strand q % 256. A strand adds its quads in order, lane l adds strands l, l + 32 and
// so on, and a butterfly adds the lanes. A workgroup has a thread for each strand. A lone team has
// rows of at most 256 quads, whose strands are single quads, so it makes the same sums.
//
// The variance comes from deviations, so nothing large cancels. Their sum also gives the error of
// the first mean, which matters when that is large.
#version 460
#define PARAMS LayerNormParams
#include "common.glsl"
#include "reduce.glsl"

const uint kRowThreads = kTokens * kTeam;
const uint kRoundQuads = kTiles * kRowThreads;
const bool kAligned = (kVariant & kWholeQuads) != 0;
const bool kCentres = (kVariant & kUncentred) == 0;

shared vec2 strands[kTokens == 1 ? 1 : 2 * kThreads];

vec4 held[kTiles];

uint Width() { return kWidth != 0 ? kWidth : p.columns; }
uint Rounds() { return (kVariant & kRereads) != 0 ? CEIL_DIV(Width(), 4 * kRoundQuads) : 1; }
uint Quad(uint round, uint i) { return round * kRoundQuads + i * kRowThreads + Thread() % kRowThreads; }

vec4 ZeroPastTheEnd(uint quad, vec4 values) {
  return mix(vec4(0), values, lessThan(4 * quad + uvec4(0, 1, 2, 3), uvec4(Width())));
}

// Past the end it gives columns that exist, so that no load waits for a branch.
vec4 LoadQuad(Address row, uint quad) {
  if (kAligned) return Floats4(row).at[min(quad, Width() / 4 - 1)];
  vec4 values;
  [[unroll]] for (uint i = 0; i < 4; ++i) values[i] = Floats(row).at[min(4 * quad + i, Width() - 1)];
  return values;
}

void LoadRound(uint row, uint round) {
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    held[i] = LoadQuad(Offset(p.x, row, 4 * Width()), Quad(round, i));
    if ((kVariant & kWithTerm) != 0) {
      held[i] += LoadQuad(Offset(p.term, row, 4 * Width()), Quad(round, i));
    }
  }
}

void StoreRound(Address matrix, uint row, uint round) {
  const Address start = Offset(matrix, row, 4 * Width());
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint quad = Quad(round, i);
    if (kAligned && 4 * quad < Width()) Floats4(start).at[quad] = held[i];
    [[unroll]] for (uint j = 0; j < (kAligned ? 0 : 4); ++j) {
      if (4 * quad + j < Width()) Floats(start).at[4 * quad + j] = held[i][j];
    }
  }
}

float Total(vec4 quad) { return (quad.x + quad.y) + (quad.z + quad.w); }

// This lane's share of the row's sums. Each of the two passes has its own half of `strands`.
vec2 AddStrands(uint pass, vec2 sums) {
  if (kTokens == 1) return sums;
  strands[pass * kThreads + Thread()] = sums;
  barrier();
  sums = vec2(0);
  [[unroll]] for (uint team = 0; team < kTokens; ++team) {
    sums += strands[pass * kThreads + team * kTeam + Lane()];
  }
  return sums;
}

float MeanOverLanes(float sum) { return SumOver(kTeam, sum) * p.inverse_columns; }

void main() {
  const uint index = Group().x * (kThreads / kRowThreads) + Thread() / kRowThreads;
  const uint row = min(index, p.rows - 1);

  vec2 sums = vec2(0);
  for (uint round = 0; round < Rounds(); ++round) {
    LoadRound(row, round);
    if ((kVariant & kWithTerm) != 0 && index == row) StoreRound(p.sum, row, round);
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      sums.x += Total(ZeroPastTheEnd(Quad(round, i), held[i]));
    }
  }
  const float mean = kCentres ? MeanOverLanes(AddStrands(0, sums).x) : 0;

  sums = vec2(0);
  for (uint round = 0; round < Rounds(); ++round) {
    if ((kVariant & kRereads) != 0) LoadRound(row, round);
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      const vec4 deviations = ZeroPastTheEnd(Quad(round, i), held[i] - mean);
      sums += vec2(Total(deviations), Total(deviations * deviations));
    }
  }
  sums = AddStrands(1, sums);
  const float error = kCentres ? MeanOverLanes(sums.x) : 0;
  const float factor = inversesqrt(max(MeanOverLanes(sums.y) - error * error, 0.0) + p.epsilon);

  for (uint round = 0; round < Rounds() && index == row; ++round) {
    if ((kVariant & kRereads) != 0) LoadRound(row, round);
    // All loads come before the first store, which might overlap them for all the compiler knows.
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      held[i] = fma((held[i] - mean - error) * factor, LoadQuad(p.gain, Quad(round, i)),
                    kCentres ? LoadQuad(p.bias, Quad(round, i)) : vec4(0));
    }
    StoreRound(p.result, row, round);
  }
}
