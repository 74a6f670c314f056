// Every op in which a thread makes one element. Group (x, y) is kThreads columns of row y. An add
// also leaves the sum of squares of each piece, for the norm that follows.
#version 460
#define PARAMS ElementwiseParams
#include "common.glsl"
#include "reduce.glsl"

float Term(uint index, uint row, uint column) {
  return RowOf(p.terms[index], row, p.columns).at[column];
}

float Element(uint row, uint column) {
  const float x = Term(0, p.operation == kSelect ? OutputRows(p.table).at[row].row : row, column);
  if (p.operation == kAdd) {
    float sum = x;
    for (uint index = 1; index < p.count; ++index) sum += Term(index, row, column);
    return sum;
  }
  if (p.operation == kAddBias) return x + Floats(p.table).at[column];
  if (p.operation == kMultiply) return x * Term(1, row, column);
  if (p.operation == kScale) return x * p.factor;
  if (p.operation == kSilu) return Silu(x);
  if (p.operation == kGate) return Silu(x) * Term(1, row, column);
  if (p.operation == kCausalMask && column % p.count > TokenRows(p.table).at[row].position) {
    return uintBitsToFloat(kMinusInfinityBits);
  }
  return x;
}

void main() {
  const uint row = Group().y;
  const uint column = Group().x * kThreads + Thread();
  float value = 0.0;
  if (column < p.columns) {
    value = Element(row, column);
    RowOf(p.result, row, p.columns).at[column] = value;
  }
  if (!IsSet(p.squares)) return;
  const float squares = SumOver(kPiece, value * value);
  if (column < p.columns && column % kPiece == 0) {
    RowOf(p.squares, row, CEIL_DIV(p.columns, kPiece)).at[column / kPiece] = squares;
  }
}
