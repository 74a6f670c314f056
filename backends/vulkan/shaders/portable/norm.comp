// A norm that makes its own sums (see row_sum.glsl for who does what): of a sum if there is a term,
// and a layer norm if there is a bias. Each group of the op's columns is a row here.
#version 460
#define PARAMS PortableNormParams
#include "common.glsl"
#include "reduce.glsl"
#include "portable/row_sum.glsl"

uint row;
vec2 means = vec2(0);  // Of the row, and then of what that leaves.
bool squared;

float Input(uint column) {
  const float x = RowOf(p.x, row, p.columns).at[column];
  return IsSet(p.term) ? x + RowOf(p.term, row, p.columns).at[column] : x;
}

float Centred(float x) { return x - means.x - means.y; }

float Term(uint column) {
  const float x = Centred(Input(column));
  return squared ? x * x : x;
}

void main() {
  row = min(RowIndex(), p.rows - 1);
  float mean;
  [[dont_unroll]] for (uint pass = IsSet(p.bias) ? 0 : 2; pass < 3; ++pass) {
    squared = pass == 2;
    mean = RowSum(p.columns) * p.inverse_columns;
    means = mix(means, vec2(mean), equal(uvec2(pass), uvec2(0, 1)));
  }
  const float factor = InverseRoot(mean + p.epsilon);

  for (uint first = 0; first < p.columns && row == RowIndex(); first += kStretch) {
    // All loads come before the first store, which might overlap them for all the compiler knows.
    vec2 results[kTiles];
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      const uint column = min(ColumnOf(first, i), p.columns - 1);
      const float x = Input(column);
      float result = Centred(x) * factor * Floats(p.gain).at[column];
      if (IsSet(p.bias)) result += Floats(p.bias).at[column];
      if (IsSet(p.times)) result *= RowOf(p.times, row, p.columns).at[column];
      results[i] = vec2(x, result);
    }
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      const uint column = ColumnOf(first, i);
      if (column >= p.columns) continue;
      if (IsSet(p.sum)) RowOf(p.sum, row, p.columns).at[column] = results[i].x;
      RowOf(p.result, row, p.columns).at[column] = results[i].y;
    }
  }
}
