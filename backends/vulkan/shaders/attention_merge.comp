// Merges the spans of split attention left to right, a thread for each column of row y.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "attention.glsl"

void main() {
  const uint index = Group().x * kThreads + Thread();
  const uint head = index / HeadSize();
  const uint column = index % HeadSize();
  if (head >= p.heads) return;
  const uint position = TokenRows(p.rows).at[Group().y].position;
  const uint last = LastKey(position) / kSpanKeys;
  State total = kNoKeys;
  for (uint first = FirstKey(position) / kSpanKeys; first <= last; first += kTiles) {
    // Several loads are under way before the first is used.
    State states[kTiles];
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      Floats span = SpanState(Group().y, head, min(first + i, last));
      states[i] = State(span.at[HeadSize()], span.at[HeadSize() + 1], span.at[column]);
    }
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      total = Merge(total, first + i <= last ? states[i] : kNoKeys);
    }
  }
  StoreResult(Group().y, head, column, total);
}
