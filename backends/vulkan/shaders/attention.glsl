// What all attention shaders share: where the cache is, and how softmax states merge.
#include "kv_cache.glsl"

uint HeadSize() { return kWidth != 0 ? kWidth : p.head_size; }
uint GroupHeads() { return p.heads / p.cache_heads; }

uint PageOf(TokenRow row, uint position) {
  return Words(p.pages).at[row.page_table + position / kPageKeys];
}

Address CacheAt(Address cache, uint page, uint cache_head) {
  return HeadPage(cache, page, p.cache_heads, cache_head, HeadSize());
}

uint FirstKey(uint position) { return max(position + 1, p.window) - p.window; }

// In units of log2; kLowest for a key that the query cannot see. kVariant says if there is a cap.
float Score(float dot, uint key, uint position) {
  const float score = kVariant != 0 ? p.cap * Tanh(dot * p.scale) : dot * p.scale;
  return position - key < p.window ? score : kLowest;  // A later key's distance wraps around.
}

float Weight(float score, float peak) {
  return score == peak ? 1.0 : score == kLowest ? 0.0 : exp2(score - peak);
}

// The state of some keys, for one column of one head. `sum` and `value` are relative to `peak`.
struct State {
  float peak;
  float sum;
  float value;
};

const State kNoKeys = State(kLowest, 0.0, 0.0);

// Merging kNoKeys, on either side, changes no bit.
State Merge(State left, State right) {
  const float peak = max(left.peak, right.peak);
  const float a = Weight(left.peak, peak);
  const float b = Weight(right.peak, peak);
  return State(peak, fma(right.sum, b, left.sum * a), fma(right.value, b, left.value * a));
}

void StoreResult(uint row, uint head, uint column, State state) {
  RowOf(p.result, row * p.heads + head, HeadSize()).at[column] = state.value * (1.0 / state.sum);
}

// A span's values, followed by its peak and its sum.
Floats SpanState(uint row, uint head, uint span) {
  return RowOf(p.states, (row * p.heads + head) * p.spans + span, HeadSize() + 2);
}

// Ends the work of a group that has either one span or all of them.
void StoreState(uint row, uint head, uint column, State state) {
  if (!IsSet(p.states)) {
    StoreResult(row, head, column, state);
    return;
  }
  Floats span = SpanState(row, head, gl_WorkGroupID.z);
  span.at[column] = state.value;
  if (column == 0) span.at[HeadSize()] = state.peak, span.at[HeadSize() + 1] = state.sum;
}

// Clears the eight values from position `first` on that lie past `last`, which may be stale NaN.
uvec4 MaskValues(uvec4 halves, uint first, uint last) {
  const uvec4 evens = first + uvec4(0, 2, 4, 6);
  return halves & (mix(uvec4(0), uvec4(0xffffu), lessThanEqual(evens, uvec4(last))) |
                   mix(uvec4(0), uvec4(0xffff0000u), lessThan(evens, uvec4(last))));
}
