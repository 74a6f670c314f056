// What all attention shaders share: where the cache is, and how softmax states merge.
#include "kv_cache.glsl"

const bool kSeesAll = (kVariant & kAllKeys) != 0;
const bool kHasMask = (kVariant & kMasked) != 0;

uint HeadSize() { return kWidth != 0 ? kWidth : p.head_size; }
uint GroupHeads() { return p.heads / p.cache_heads; }

uint PageOf(TokenRow row, uint position) {
  if ((kVariant & kInArena) != 0) return position / kPageKeys;
  return Words(p.pages).at[row.first_page + position / kPageKeys];
}

Words4 KeysAt(uint page, uint cache_head) {
  return Words4(HeadPage(p.key_cache, kKeysInCodes, page, p.cache_heads, cache_head, HeadSize()));
}

Words4 ValuesAt(uint page, uint cache_head) {
  return Words4(
      HeadPage(p.value_cache, kValuesInCodes, page, p.cache_heads, cache_head, HeadSize()));
}

float ScaleAt(Words4 page, uint position, uint column) {
  return unpackHalf2x16(uint(Shorts(page).at[ScaleIndex(position, column, HeadSize())])).x;
}

// Those of eight positions, as f16.
uvec4 ScalesFrom(Words4 page, uint position, uint column) {
  return page.at[ScaleIndex(position, column, HeadSize()) / 8];
}

// A query sees the keys from the first to the last.
uint LastKey(uint position) { return kSeesAll ? p.keys - 1 : position; }
uint FirstKey(uint position) { return max(LastKey(position) + 1, p.window) - p.window; }

// A later key's distance wraps around.
bool Sees(uint position, uint key) { return LastKey(position) - key < p.window; }

struct Query {
  uint row;
  uint head;
  uint position;
};

// Scores are in units of log2, unless they are portable.
const float kScoreUnit = kPortable ? 1.0 : kLog2E;

// kLowest for a key that the query cannot see, or that its mask hides.
float Score(float dot, uint key, Query query) {
  float score = dot * p.scale;
  if ((kVariant & kCapped) != 0) score = kPortable ? Capped(score, p.cap) : p.cap * Tanh(score);
  if ((kVariant & kSloped) != 0) {
    const float distance = float(abs(int(query.position - key)));
    score = MUL_ADD(Floats(p.per_head).at[query.head] * kScoreUnit, -distance, score);
  }
  if (kHasMask) {
    const float mask = RowOf(p.mask, query.row, p.keys).at[min(key, p.keys - 1)];
    const float kLowestSeen = -3.4028233e38;
    score = kPortable ? max(score + mask, kLowestSeen)
                      : fma(max(mask, kLowest / 2), kLog2E, score);
    if (!(mask >= kLowest)) score = kLowest;
  }
  return Sees(query.position, key) ? score : kLowest;
}

// Only a mask can leave a query with no key. It then gives zeros.
float Inverse(uint head, float peak, float sum) {
  if (kHasMask && sum == 0.0) return 0.0;
  if ((kVariant & kSunk) == 0) return kPortable ? Reciprocal(sum) : 1.0 / sum;
  const float sink = Floats((kVariant & kSloped) != 0 ? p.tiles : p.per_head).at[head];
  if (kPortable) return Tainted(Reciprocal(sum + Exp(sink - peak)), sink);
  return Tainted(1.0 / (sum + exp2(min(fma(sink, kLog2E, -peak), 120.0))), sink);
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
  if (kPortable) {
    const State high = right.peak > left.peak ? right : left;
    const State low = right.peak > left.peak ? left : right;
    const float decay = Exp(low.peak - high.peak);
    return State(high.peak, high.sum + low.sum * decay, high.value + low.value * decay);
  }
  const float peak = max(left.peak, right.peak);
  const float a = Weight(left.peak, peak);
  const float b = Weight(right.peak, peak);
  return State(peak, fma(right.sum, b, left.sum * a), fma(right.value, b, left.value * a));
}

void StoreResult(uint row, uint head, uint column, State state) {
  RowOf(p.result, row * p.heads + head, HeadSize()).at[column] = state.value * Inverse(head, state.peak, state.sum);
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

// Clears those of eight f16 from position `first` on that lie past `last`, and may be stale NaN.
uvec4 MaskValues(uvec4 halves, uint first, uint last) {
  const uvec4 evens = first + uvec4(0, 2, 4, 6);
  return halves & (mix(uvec4(0), uvec4(0xffffu), lessThanEqual(evens, uvec4(last))) |
                   mix(uvec4(0), uvec4(0xffff0000u), lessThan(evens, uvec4(last))));
}
