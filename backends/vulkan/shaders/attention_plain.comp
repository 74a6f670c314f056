// The two products of unfused attention: scores if there is a key cache, and values otherwise. A
// thread makes one element of row y with a chain.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "attention.glsl"

float Cached(bool key, TokenRow row, uint cache_head, uint position, uint column) {
  Words4 page = ValuesAt(PageOf(row, position), cache_head);
  if (key) page = KeysAt(PageOf(row, position), cache_head);
  const uint index = key ? KeyIndex(position, column, HeadSize()) : ValueIndex(position, column);
  const uint stored = uint(Shorts(page).at[index]);
  if (!kKeysInCodes && !kValuesInCodes) return unpackHalf2x16(stored).x;
  const float code = unpackHalf2x16(BiasedCodes(uvec4(stored), column).x).x - kCodeBias;
  return code * ScaleAt(page, position, column);
}

void main() {
  const bool scores = IsSet(p.key_cache);
  const uint width = scores ? p.keys : HeadSize();
  const uint index = Group().x * kThreads + Thread();
  const uint head = index / width;
  const uint own = index % width;
  if (head >= p.heads) return;

  const TokenRow row = TokenRows(p.rows).at[Group().y];
  Floats x = RowOf(p.x, Group().y * p.heads + head, scores ? HeadSize() : p.keys);
  const uint last = LastKey(row.position);
  const uint first = FirstKey(row.position);
  const uint terms = !scores ? last + 1 : own >= first && own <= last ? HeadSize() : 0;
  float sum = 0.0;
  for (uint i = scores ? 0 : first; i < terms; ++i) {
    const float cached = Cached(scores, row, head / GroupHeads(), scores ? own : i, scores ? i : own);
    sum = MUL_ADD(x.at[i], cached, sum);
  }
  if (scores) CheckRange(sum, -kLowest, p.faults, Group().y);
  RowOf(p.result, Group().y * p.heads + head, width).at[own] = sum;
}
