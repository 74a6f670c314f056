// The first k tokens of an output. Nothing is sorted: they are those from a least rank up, which a
// radix selection finds among the candidates.

// An output has a list for top-k and one for its alternatives. A list is in no fixed order, and of
// no use if more tokens were found than it holds.
const uint kTopKList = 0;
const uint kAlternativesList = 1;

layout(buffer_reference, buffer_reference_align = 8) buffer List {
  uint found;
  Rank at[];
};

List ListOf(uint list) { return List(Offset(p.lists, 2 * Group().y + list, 8 * (1 + kMaxListed))); }

// The candidates are all tokens, or those of a list.
const uint kNoList = ~0u;
uint candidates_list = kNoList;
uint candidates;

void UseList(uint list) {
  const uint found = ListOf(list).found;
  if (found <= kMaxListed) candidates_list = list, candidates = found;
}

Rank Candidate(uint i) {
  if (candidates_list == kNoList) return RankOf(i);
  return ListOf(candidates_list).at[i];
}

shared float strip_peaks[kMaxStrips];

// At least k tokens reach the k-th highest peak of a strip. Thread i has that of strip i.
float BarFor(uint k, float own_peak, uint strips) {
  strip_peaks[Thread()] = own_peak;
  barrier();
  uint reaching = 0;
  for (uint strip = 0; strip < strips; ++strip) reaching += uint(strip_peaks[strip] >= own_peak);
  return MaxOver(kThreads, reaching >= k ? own_peak : kLowest);
}

uint SumOfLaterThreads(uint own, out uint total) {
  uint later = 0;
  total = own;
  [[unroll]] for (uint stride = 1; stride < kThreads; stride *= 2) {
    const uint other = Exchange(total, stride);
    later += (Thread() & stride) == 0 ? other : 0;
    total += other;
  }
  return later;
}

shared uint counts[256];
shared uvec3 kth_bin;  // Which it is, the candidates above it, and those with its own.

// A rank that k candidates reach, or all. It is found a byte at a time.
Rank CutFor(uint k) {
  Rank prefix = Rank(0);
  Rank known = Rank(0);
  for (uint digit = 0; digit < 8; ++digit) {
    const uint shift = 24 - digit % 4 * 8;
    counts[Thread()] = 0;
    barrier();
    for (uint i = Thread(); i < candidates; i += kThreads) {
      const Rank rank = Candidate(i);
      if ((rank & known) != prefix) continue;
      atomicAdd(counts[(digit < 4 ? rank.x : rank.y) >> shift & 255], 1);
    }
    barrier();
    const uint own = counts[Thread()];
    uint total;
    const uint above = SumOfLaterThreads(own, total);
    if (total <= k) break;
    if (above < k && k <= above + own) kth_bin = uvec3(Thread(), above, above + own);
    barrier();
    const Rank place = (digit < 4 ? Rank(1, 0) : Rank(0, 1)) << shift;
    prefix |= place * kth_bin.x;
    known |= place * 255;
    if (kth_bin.z == k) break;
    k -= kth_bin.y;
  }
  return prefix;
}
