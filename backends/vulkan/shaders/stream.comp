// Reads `count` runs of 16 bytes, to measure bandwidth.
#version 460
#define PARAMS BufferParams
#include "common.glsl"

void main() {
  uvec4 all_bits = uvec4(0);
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    all_bits ^= Words4(p.data).at[min((Group().x * kTiles + i) * kThreads + Thread(), p.count - 1)];
  }
  // As good as never true, which the compiler cannot know.
  if (all_bits == uvec4(p.count, 1, 2, 3)) Words(p.data).at[0] = 0;
}
