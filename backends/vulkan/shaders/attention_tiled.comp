// Attention of many rows with matrix instructions. A team has one head of tile y, and walks its
// pieces in turn, merging them into a span and the spans into a total.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "matrices.glsl"
#include "attention.glsl"
#include "piece.glsl"

// A lane's share of the states of two queries, in the order of WeighValues.
struct States {
  vec2 peak;
  vec2 sum;
  vec4 values[kValueBlocks];
};

void Clear(out States states) {
  states.peak = vec2(kLowest);
  states.sum = vec2(0);
  [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) states.values[block] = vec4(0);
}

// Merge in attention.glsl, up to the values: returns their two factors for the top and the bottom.
vec4 MergeSums(inout States left, vec2 peak, vec2 sum) {
  const vec2 merged = max(left.peak, peak);
  const vec2 a = vec2(Weight(left.peak.x, merged.x), Weight(left.peak.y, merged.y));
  const vec2 b = vec2(Weight(peak.x, merged.x), Weight(peak.y, merged.y));
  left.peak = merged;
  left.sum = fma(sum, b, left.sum * a);
  return vec4(a, b);
}

vec4 MergeValues(vec4 left, vec4 right, vec4 factors) {
  return fma(right, factors.zzww, left * factors.xxyy);
}

uint PositionOf(uint row) { return TokenRows(p.rows).at[row].position; }

void main() {
  const uint head = Group().x * (kThreads / kTeam) + Team();
  if (head >= p.heads) return;
  const uvec2 tile = Words2(p.tiles).at[Group().y];
  const uvec2 offsets = Lane() / 4 + uvec2(0, kTileQueries / 2);
  const uvec2 clamped = min(offsets, tile.y - 1);
  const uvec2 own = (tile.x + clamped) * p.heads + head;
  LoadQueries(own.x, own.y);
  const TokenRow row = TokenRows(p.rows).at[tile.x];
  const uint last = LastKey(PositionOf(tile.x + tile.y - 1));
  const Query top = Query(tile.x + clamped.x, head, PositionOf(tile.x + clamped.x));
  const Query bottom = Query(tile.x + clamped.y, head, PositionOf(tile.x + clamped.y));
  const uint cache_head = head / GroupHeads();

  States total;
  Clear(total);
  uint first = FirstKey(row.position) / kPageKeys * kPageKeys;
  uint page = PageOf(row, first);
  [[dont_unroll]] while (first <= last) {
    States span;
    Clear(span);
    const uint span_last = min(last, first | kSpanKeys - 1);
    [[dont_unroll]] for (; first <= span_last; first += kPageKeys) {
      Words4 keys = KeysAt(page, cache_head);
      Words4 values = ValuesAt(page, cache_head);
      page = PageOf(row, min(first + kPageKeys, last));
      const Weighed piece = WeighKeys(keys, first, top, bottom);
      const vec4 factors = MergeSums(span, piece.peak, piece.sum);
      [[unroll]] for (uint run = 0; run < kColumnRuns; ++run) {
        vec4 sums[4];
        WeighValues(piece, LoadValues(values, run, first, last), sums);
        [[unroll]] for (uint i = 0; i < 4; ++i) {
          span.values[4 * run + i] = MergeValues(span.values[4 * run + i], sums[i], factors);
        }
      }
    }
    const vec4 factors = MergeSums(total, span.peak, span.sum);
    [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) {
      total.values[block] = MergeValues(total.values[block], span.values[block], factors);
    }
  }

  const vec2 inverse = vec2(Inverse(head, total.peak.x, total.sum.x), Inverse(head, total.peak.y, total.sum.y));
  [[unroll]] for (uint block = 0; block < kValueBlocks; ++block) {
    const vec4 results = total.values[block] * inverse.xxyy;
    const uint pair = 4 * block + Lane() % 4;
    if (offsets.x < tile.y) Floats2(Offset(p.result, own.x, 4 * kWidth)).at[pair] = results.xy;
    if (offsets.y < tile.y) Floats2(Offset(p.result, own.y, 4 * kWidth)).at[pair] = results.zw;
  }
}
