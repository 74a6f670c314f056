// One matrix instruction on the caller's registers. Each lane has 12 words: its Left, its Right,
// two spare, and room for its Sums.
#version 460
#define PARAMS BufferParams
#include "common.glsl"
#include "matrices.glsl"

void main() {
  Left left = MakeLeft(Words4(p.data).at[3 * Lane()]);
  Right right = MakeRight(Words4(p.data).at[3 * Lane() + 1], 0);
  Floats4(p.data).at[3 * Lane() + 2] = Elements(MultiplyAdd(left, right, Sums(0.0)));
}
