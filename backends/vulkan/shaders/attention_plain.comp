// The two products of unfused attention: scores if there is a key cache, and values otherwise. A
// thread makes one element of row y with a chain of fma.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "attention.glsl"

float Cached(Address cache, TokenRow row, uint head, uint position, uint index) {
  Shorts page = Shorts(CacheAt(cache, PageOf(row, position), head / GroupHeads()));
  return unpackHalf2x16(uint(page.at[index])).x;
}

void main() {
  const bool scores = IsSet(p.key_cache);
  const uint width = scores ? p.context : HeadSize();
  const uint index = Group().x * kThreads + Thread();
  const uint head = index / width;
  const uint own = index % width;
  if (head >= p.heads) return;

  const TokenRow row = TokenRows(p.rows).at[Group().y];
  Floats x = RowOf(p.x, Group().y * p.heads + head, scores ? HeadSize() : p.context);
  const uint terms = !scores ? row.position + 1 : own <= row.position ? HeadSize() : 0;
  float sum = 0.0;
  for (uint i = 0; i < terms; ++i) {
    const float cached = Cached(scores ? p.key_cache : p.value_cache, row, head, scores ? own : i,
                                scores ? KeyIndex(own, i, HeadSize()) : ValueIndex(i, own));
    sum = fma(x.at[i], cached, sum);
  }
  RowOf(p.result, Group().y * p.heads + head, width).at[own] = sum;
}
