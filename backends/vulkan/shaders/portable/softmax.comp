// Softmax in three passes: the peak, the row sum (see row_sum.glsl for who does what) and the
// results. Each group of the op's columns is a row here, and a sink is its last term.
#version 460
#define PARAMS SinkSoftmaxParams
#include "common.glsl"
#include "reduce.glsl"
#include "portable/row_sum.glsl"

uint row;
float peak;

float Logit(uint column) {
  return column < p.width ? RowOf(p.x, row, p.width).at[column] : Floats(p.sinks).at[row % p.heads];
}

float Term(uint column) {
  const float logit = Logit(column);
  return floatBitsToUint(logit) == kMinusInfinityBits ? 0.0 : Tainted(Exp(logit - peak), logit);
}

void main() {
  row = min(RowIndex(), p.rows - 1);
  const uint count = p.width + uint(IsSet(p.sinks));
  peak = kLowest;
  for (uint first = 0; first < count; first += kStretch) {
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      peak = max(peak, Logit(min(ColumnOf(first, i), count - 1)));
    }
  }
  peak = MaxOver(kRowThreads, peak);
  const float total = RowSum(count);
  const float factor = total == 0.0 ? 0.0 : Reciprocal(total);

  for (uint first = 0; first < p.width && row == RowIndex(); first += kStretch) {
    float weights[kTiles];
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      weights[i] = Term(min(ColumnOf(first, i), p.width - 1));
    }
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      const uint column = ColumnOf(first, i);
      if (column < p.width) RowOf(p.result, row, p.width).at[column] = weights[i] * factor;
    }
  }
}
