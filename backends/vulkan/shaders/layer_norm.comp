// Layer norm, of a sum if there is a term. A row has kVariant threads, a team if it is short and
// the workgroup if it is long. A thread sums every kVariant-th column, and a butterfly the threads.
//
// Columns are taken relative to the first, and then to their mean, so nothing large cancels.
#version 460
#define PARAMS LayerNormParams
#include "common.glsl"
#include "reduce.glsl"

float Input(uint row, uint column) {
  const float x = RowOf(p.x, row, p.columns).at[column];
  return IsSet(p.term) ? x + RowOf(p.term, row, p.columns).at[column] : x;
}

void main() {
  const uint width = kWidth != 0 ? kWidth : p.columns;
  const uint index = (Group().x * kThreads + Thread()) / kVariant;
  const uint row = min(index, p.rows - 1);
  const uint own = index < p.rows ? Thread() % kVariant : width;
  const float origin = Input(row, 0);

  float sum = 0.0;
  [[unroll]] for (uint base = 0; base < width; base += kVariant) {
    if (base + own < width) sum += Input(row, base + own) - origin;
  }
  const float mean = SumOver(kVariant, sum) / float(width);
  float squares = 0.0;
  [[unroll]] for (uint base = 0; base < width; base += kVariant) {
    const float deviation = base + own < width ? Input(row, base + own) - origin - mean : 0.0;
    squares = fma(deviation, deviation, squares);
  }
  const float factor = inversesqrt(SumOver(kVariant, squares) / float(width) + p.epsilon);
  for (uint column = own; column < width; column += kVariant) {
    const float x = Input(row, column);
    if (IsSet(p.sum)) RowOf(p.sum, row, width).at[column] = x;
    RowOf(p.result, row, width).at[column] =
        fma((x - origin - mean) * factor, Floats(p.gain).at[column], Floats(p.bias).at[column]);
  }
}
