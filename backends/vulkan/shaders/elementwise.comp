// Every op in which a thread makes one element. Group (x, y) is kThreads columns of row y. An add
// also leaves the sum of squares of each piece, for the norm that follows.
#version 460
#define PARAMS ElementwiseParams
#include "common.glsl"
#include "reduce.glsl"
#include "activations.glsl"

float Term(uint index, uint row, uint column) {
  return RowOf(p.terms[index], row, p.columns).at[column];
}

float Sum(uint row, uint column, float norm) {
  float sum = Term(0, row, column);
  for (uint index = 1; index + 1 < p.count; ++index) sum += Term(index, row, column);
  const float last = Term(p.count - 1, row, column);
  return sum + (IsSet(p.norm_squares) ? NORMALISED(last, norm, Floats(p.table).at[column]) : last);
}

float Mix(uint row, uint column) {
  float sum = 0.0;
  for (uint slot = row * p.count; slot < (row + 1) * p.count; ++slot) {
    sum = MUL_ADD(Term(0, slot, column), Floats(p.table).at[slot], sum);
  }
  return IsSet(p.terms[1]) ? sum + Term(1, row, column) : sum;
}

float Element(uint row, uint column, float norm) {
  if (p.operation == kAdd) return Sum(row, column, norm) * p.factor;
  if (p.operation == kMix) return Mix(row, column);
  if (p.operation == kColumns) return RowOf(p.terms[0], row, p.count).at[p.window + column];
  if (p.operation == kExpertRows) {
    const uint width = p.columns / p.count;
    const uint expert = uint(RowOf(p.terms[0], row, p.count).at[column / width]);
    return RowOf(p.table, expert, width).at[column % width];
  }
  const float x = Term(0, p.operation == kSelect ? OutputRows(p.table).at[row].row : row, column);
  if (p.operation == kAddMask) return x + RowOf(p.table, row, p.count).at[column % p.count];
  if (p.operation == kAlibi) {
    const int distance = abs(int(TokenRows(p.table).at[row].position - column % p.count));
    return MUL_ADD(Floats(p.terms[1]).at[column / p.count], -float(distance), x);
  }
  const float y = IsSet(p.terms[1]) ? Term(1, row, column) : 1.0;
  if (p.operation == kAddBias) return x + Floats(p.table).at[column];
  if (p.operation == kMultiply) return x * y;
  if (p.operation == kScale) return x * p.factor;
  if (p.operation >= kSilu && p.operation <= kClampedPlusOne) return Activate(p.operation, x);
  if (p.operation == kSoftCap && IsWithin(x, -kLowest)) {
    return kPortable ? Capped(x, p.factor) : p.factor * Tanh(x / p.factor);
  }
  // The distance to a later position wraps around.
  if (p.operation == kCausalMask &&
      TokenRows(p.table).at[row].position - column % p.count >= p.window) {
    return uintBitsToFloat(kMinusInfinityBits);
  }
  return x;
}

void main() {
  const uint row = Group().y;
  const uint column = Group().x * kThreads + Thread();
  const float norm =
      IsSet(p.norm_squares) ? InverseRms(p.norm_squares, row, p.columns, p.epsilon) : 1.0;
  float value = 0.0;
  if (column < p.columns) {
    value = Element(row, column, norm);
    RowOf(p.result, row, p.columns).at[column] = value;
  }
  if (!IsSet(p.squares)) return;
  const float squares = SumOver(kPiece, value * value);
  if (column < p.columns && column % kPiece == 0) {
    RowOf(p.squares, row, CEIL_DIV(p.columns, kPiece)).at[column / kPiece] = squares;
  }
}
