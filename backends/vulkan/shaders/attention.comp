// Portable fused attention. Group (x, y) has row y and four query heads that share a cache head,
// one in each component of a vector. It takes span z, or all spans in turn.
//
// In a span, first a thread is a key: it makes its score with a chain of fma, and its weight from
// the peak of its piece. Then a thread is a column: it sums each piece's values in the order of
// the keys, and merges the pieces left to right.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "attention.glsl"

// A head wider than the workgroup takes several, and each of them computes the same weights.
const uint kParts = kTiles;
uint Column() { return Group().x % kParts * kThreads + Thread(); }

shared vec4 queries[kParts * kThreads];
shared vec4 scores[kSpanKeys];
shared vec4 weights[kSpanKeys];
shared vec4 peaks[kSpanKeys / kPageKeys];

vec4 Scores(TokenRow row, uvec4 heads, uint cache_head, uint position) {
  if (!Sees(row.position, position)) return vec4(kLowest);
  Words4 keys = KeysAt(PageOf(row, position), cache_head);
  vec4 sum = vec4(0);
  for (uint column = 0; column < HeadSize(); column += 8) {
    const uvec4 halves = keys.at[KeyIndex(position, column, HeadSize()) / 8];
    const float scale = kKeysInCodes ? ScaleAt(keys, position, column) : 1.0;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      const vec2 key = kKeysInCodes
                           ? (unpackHalf2x16(BiasedCodes(halves, column)[i]) - kCodeBias) * scale
                           : unpackHalf2x16(halves[i]);
      sum = fma(queries[column + 2 * i], key.xxxx, sum);
      sum = fma(queries[column + 2 * i + 1], key.yyyy, sum);
    }
  }
  [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) {
    sum[i] = Score(sum[i], position, Query(Group().y, heads[i], row.position));
  }
  return sum;
}

void WeighKeys(TokenRow row, uvec4 heads, uint cache_head, uint first) {
  barrier();
  const vec4 score = Scores(row, heads, cache_head, first + Thread());
  scores[Thread()] = score;
  barrier();
  vec4 peak = score;
  const uint start = Team() * kPageKeys;
  for (uint key = start; key < start + kPageKeys && first + key <= LastKey(row.position); ++key) {
    peak = max(peak, scores[key]);
  }
  const bvec4 seen =
      kHasMask ? notEqual(score, vec4(kLowest)) : bvec4(Sees(row.position, first + Thread()));
  weights[Thread()] = mix(vec4(0), exp2(score - peak), seen);
  if (Lane() == 0) peaks[Team()] = peak;
  barrier();
}

void SumValues(TokenRow row, uint cache_head, uint first, out State span[kPortableHeads]) {
  [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) span[i] = kNoKeys;
  if (Column() >= HeadSize()) return;
  const uint skipped = (max(FirstKey(row.position), first) - first) / kPageKeys * kPageKeys;
  for (uint start = skipped; start < kSpanKeys && first + start <= LastKey(row.position);
       start += kPageKeys) {
    Words4 values = ValuesAt(PageOf(row, first + start), cache_head);
    vec4 sum = vec4(0);
    vec4 value = vec4(0);
    for (uint key = start; key < start + kPageKeys; key += 8) {
      const uvec4 stored = values.at[ValueIndex(key, Column()) / 8];
      const uvec4 halves = MaskValues(kValuesInCodes ? ScalesFrom(values, key, Column()) : stored,
                                      first + key, LastKey(row.position));
      [[unroll]] for (uint i = 0; i < 8; ++i) {
        vec2 pair = unpackHalf2x16(halves[i / 2]);
        if (kValuesInCodes) pair *= unpackHalf2x16(BiasedCodes(stored, Column())[i / 2]) - kCodeBias;
        sum += weights[key + i];
        value = fma(weights[key + i], vec4(pair[i % 2]), value);
      }
    }
    const vec4 peak = peaks[start / kPageKeys];
    [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) {
      span[i] = Merge(span[i], State(peak[i], sum[i], value[i]));
    }
  }
}

void main() {
  const TokenRow row = TokenRows(p.rows).at[Group().y];
  const uint first_span = max(gl_WorkGroupID.z, FirstKey(row.position) / kSpanKeys);
  const uint last_span = min(LastKey(row.position) / kSpanKeys, IsSet(p.states) ? gl_WorkGroupID.z : ~0u);
  if (first_span > last_span) return;
  const uint shares = CEIL_DIV(GroupHeads(), kPortableHeads);
  const uint cache_head = Group().x / kParts / shares;
  const uint first_head = cache_head * GroupHeads() + Group().x / kParts % shares * kPortableHeads;
  const uint last_head = (cache_head + 1) * GroupHeads() - 1;
  const uvec4 heads = min(first_head + uvec4(0, 1, 2, 3), last_head);

  for (uint column = Thread(); column < HeadSize(); column += kThreads) {
    vec4 query;
    [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) {
      query[i] = RowOf(p.x, Group().y * p.heads + heads[i], HeadSize()).at[column];
      CheckRange(query[i], -kLowest, p.faults, Group().y);
    }
    queries[column] = query;
  }

  State total[kPortableHeads];
  [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) total[i] = kNoKeys;
  for (uint index = first_span; index <= last_span; ++index) {
    WeighKeys(row, heads, cache_head, index * kSpanKeys);
    State span[kPortableHeads];
    SumValues(row, cache_head, index * kSpanKeys, span);
    [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) total[i] = Merge(total[i], span[i]);
  }
  [[unroll]] for (uint i = 0; i < kPortableHeads; ++i) {
    if (Column() < HeadSize() && first_head + i <= last_head) {
      StoreState(Group().y, first_head + i, Column(), total[i]);
    }
  }
}
