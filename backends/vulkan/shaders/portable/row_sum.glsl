// The row sum of docs/arithmetic.md. A row has kTokens threads: one for each chain, or the whole
// workgroup, which leaves its terms in shared memory for the chains. Each makes kTiles at a time.

const uint kRowThreads = kTokens;
const uint kStretch = kTiles * kRowThreads;

shared float stretch[kRowThreads == kChains ? 1 : kStretch];

uint RowIndex() { return (Group().x * kThreads + Thread()) / kRowThreads; }
uint ColumnOf(uint first, uint i) { return first + i * kRowThreads + Thread() % kRowThreads; }

float Term(uint column);

// The whole workgroup calls this.
float RowSum(uint count) {
  float sum = 0.0;
  for (uint first = 0; first < count; first += kStretch) {
    float terms[kTiles];
    [[unroll]] for (uint i = 0; i < kTiles; ++i) {
      const float term = Term(min(ColumnOf(first, i), count - 1));
      terms[i] = ColumnOf(first, i) < count ? term : 0.0;
      if (kRowThreads == kChains) sum += terms[i];
    }
    if (kRowThreads == kChains) continue;
    barrier();
    [[unroll]] for (uint i = 0; i < kTiles; ++i) stretch[ColumnOf(0, i)] = terms[i];
    barrier();
    for (uint run = 0; run < min(kStretch, count - first); run += kRowThreads) {
      [[unroll]] for (uint i = 0; i < kRowThreads; i += kChains) {
        sum += stretch[run + i + Thread() % kChains];
      }
    }
  }
  return SumOver(kChains, sum);
}
