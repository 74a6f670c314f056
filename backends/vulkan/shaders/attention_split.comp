// Attention of a few rows with matrix instructions. Group (x, y, z) has span z for row y and kTiles
// query heads that share a cache head. Each team makes one piece's state; then a thread takes one
// column of one head and merges the pieces left to right.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "matrices.glsl"
#include "attention.glsl"
#include "piece.glsl"

const uint kPieces = kSpanKeys / kPageKeys;
const uint kPaddedPairs = kWidth / 2 + 4;  // Keeps the heads in different banks.

shared vec2 piece_values[kPieces * kTiles * kPaddedPairs];
shared vec2 peaks_and_sums[kPieces * kTiles];

void main() {
  const uint shares = CEIL_DIV(GroupHeads(), kTiles);
  const uint cache_head = Group().x / shares;
  const uint first_head = cache_head * GroupHeads() + Group().x % shares * kTiles;
  const uint heads = min(kTiles, (cache_head + 1) * GroupHeads() - first_head);
  const uint own_head = Lane() / 4;
  const uint query_head = first_head + min(own_head, heads - 1);
  LoadQueries(Group().y * p.heads + query_head, Group().y * p.heads + query_head);

  const TokenRow row = TokenRows(p.rows).at[Group().y];
  const uint span_start = gl_WorkGroupID.z * kSpanKeys;
  const uint first_key = FirstKey(row.position);
  const uint last_key = LastKey(row.position);
  if (span_start > last_key || span_start + kSpanKeys <= first_key) return;
  const uint first = span_start + Team() * kPageKeys;
  if (first <= last_key && first + kPageKeys > first_key) {
    const uint page = PageOf(row, first);
    Values values[kColumnRuns];
    [[unroll]] for (uint run = 0; run < kColumnRuns; ++run) {
      values[run] = LoadValues(ValuesAt(page, cache_head), run, first, last_key);
    }
    const Query query = Query(Group().y, query_head, row.position);
    const Weighed piece = WeighKeys(KeysAt(page, cache_head), first, query, query);
    const uint slot = Team() * kTiles + own_head;
    [[unroll]] for (uint run = 0; run < kColumnRuns; ++run) {
      vec4 sums[4];
      WeighValues(piece, values[run], sums);
      [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uint pair = 16 * run + 4 * i + Lane() % 4;
        if (own_head < heads) piece_values[slot * kPaddedPairs + pair] = sums[i].xy;
      }
    }
    if (own_head < heads && Lane() % 4 == 0) peaks_and_sums[slot] = vec2(piece.peak.x, piece.sum.x);
  }
  barrier();

  const uint first_piece = (max(first_key, span_start) - span_start) / kPageKeys;
  const uint last_piece = (last_key - span_start) / kPageKeys;
  for (uint item = Thread(); item < heads * (kWidth / 2); item += kThreads) {
    const uint head = item / (kWidth / 2);
    const uint pair = item % (kWidth / 2);
    State even = kNoKeys;
    State odd = kNoKeys;
    [[unroll]] for (uint piece = 0; piece < kPieces; ++piece) {
      if (piece < first_piece || piece > last_piece) continue;
      const vec2 totals = peaks_and_sums[piece * kTiles + head];
      const vec2 values = piece_values[(piece * kTiles + head) * kPaddedPairs + pair];
      even = Merge(even, State(totals.x, totals.y, values.x));
      odd = Merge(odd, State(totals.x, totals.y, values.y));
    }
    StoreState(Group().y, first_head + head, 2 * pair, even);
    StoreState(Group().y, first_head + head, 2 * pair + 1, odd);
  }
}
