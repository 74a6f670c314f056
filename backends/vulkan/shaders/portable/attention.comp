// Fused attention without matrices. Group (x, y) has row y and kHeads query heads that share a
// cache head. It takes span z, or all spans in turn.
//
// A round has a piece for each team. First a thread is a key: it makes its score with a chain, and
// its team the peak and the sum of their piece. Then a thread is a column: it sums each piece's
// values in the order of the keys, and merges the pieces left to right.
#version 460
#define PARAMS AttentionParams
#include "common.glsl"
#include "reduce.glsl"
#include "attention.glsl"

const uint kHeads = kTokens;
const uint kPieces = kThreads / kPageKeys;

// A head wider than the workgroup takes several, and each of them computes the same weights.
const uint kParts = kTiles;
uint Column() { return Group().x % kParts * kThreads + Thread(); }

shared float queries[kHeads * kParts * kThreads];
shared float weights[kHeads * kThreads];
shared vec2 peaks_and_sums[kHeads * kPieces];
shared uint pages[kPieces];

TokenRow row;
uint cache_head;
uint first_head;

uint LastHead() { return (cache_head + 1) * GroupHeads() - 1; }
uint HeadOf(uint index) { return min(first_head + index, LastHead()); }

// A product with an f16 is exact, but not one with a code and its scale.
float AddProducts(float sum, vec4 shorts, vec4 cached, bool exact) {
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    sum = exact ? fma(shorts[i], cached[i], sum) : sum + shorts[i] * cached[i];
  }
  return sum;
}

vec4 Unpacked(uvec4 halves, uint quad) {
  return vec4(unpackHalf2x16(halves[2 * quad]), unpackHalf2x16(halves[2 * quad + 1]));
}

// Eight columns of a key as they are stored, and zeros past its end.
uvec4 LoadKey(Words4 keys, uint position, uint column) {
  const uint first = KeyIndex(position, column, HeadSize());
  if ((kVariant & kOddHeads) == 0) return keys.at[first / 8];
  uvec4 halves = uvec4(0);
  [[unroll]] for (uint i = 0; i < 8; ++i) {
    if (column + i < HeadSize()) halves[i / 2] |= uint(Shorts(keys).at[first + i]) << i % 2 * 16;
  }
  return halves;
}

void MultiplyKey(Words4 keys, uint position, inout float dots[kHeads]) {
  // So many loads are under way together.
  const uint kOctets = kWidth == 0 ? 1 : kWidth % 64 == 0 ? 8 : kWidth % 32 == 0 ? 4 : 1;
  uint first = 0;
  do {
    uvec4 stored[kOctets];
    [[unroll]] for (uint i = 0; i < kOctets; ++i) {
      stored[i] = LoadKey(keys, position, first + 8 * i);
    }
    [[unroll]] for (uint quad = 0; quad < 2 * kOctets; ++quad) {
      const uint column = first + 4 * quad;
      const vec4 key =
          kKeysInCodes ? (Unpacked(BiasedCodes(stored[quad / 2], column), quad % 2) - kCodeBias) *
                             ScaleAt(keys, position, first + quad / 8 * 32)
                       : Unpacked(stored[quad / 2], quad % 2);
      [[unroll]] for (uint head = 0; head < kHeads; ++head) {
        const vec4 query = QUAD_OF(queries, head * kParts * kThreads + column);
        dots[head] = AddProducts(dots[head], query, key, !kKeysInCodes);
      }
    }
    first += 8 * kOctets;
  } while (first < HeadSize());
}

void WeighKeys(uint first) {
  const uint position = first + Thread();
  const uint page = PageOf(row, clamp(position, FirstKey(row.position), LastKey(row.position)));
  float dots[kHeads];
  [[unroll]] for (uint head = 0; head < kHeads; ++head) dots[head] = 0.0;
  barrier();
  if (Lane() == 0) pages[Team()] = page;
  if (Sees(row.position, position)) MultiplyKey(KeysAt(page, cache_head), position, dots);
  [[unroll]] for (uint head = 0; head < kHeads; ++head) {
    const float score = Score(dots[head], position, Query(Group().y, HeadOf(head), row.position));
    const float peak = MaxOver(kPageKeys, score);
    const float weight = score == kLowest ? 0.0 : Short(Exp(score - peak));
    const float sum = SumOver(kPageKeys, weight);
    weights[head * kThreads + Thread()] = weight;
    if (Lane() == 0) peaks_and_sums[head * kPieces + Team()] = vec2(peak, sum);
  }
  barrier();
}

// This thread's column of a piece, with its scales if it is in codes.
struct Values {
  uvec4 stored[4];
  uvec4 scales[4];
};

Values LoadValues(uint piece) {
  Words4 page = ValuesAt(pages[piece], cache_head);
  Values values;
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    values.stored[i] = page.at[ValueIndex(8 * i, Column()) / 8];
    if (kValuesInCodes) values.scales[i] = ScalesFrom(page, 8 * i, Column());
  }
  return values;
}

void AddPiece(Values values, uint first, uint piece, inout State span[kHeads]) {
  float sums[kHeads];
  [[unroll]] for (uint head = 0; head < kHeads; ++head) sums[head] = 0.0;
  [[unroll]] for (uint quad = 0; quad < kPageKeys / 4; ++quad) {
    const uint octet = quad / 2;
    const uvec4 halves = MaskValues(kValuesInCodes ? values.scales[octet] : values.stored[octet],
                                    first + piece * kPageKeys + 8 * octet, LastKey(row.position));
    vec4 value = Unpacked(halves, quad % 2);
    if (kValuesInCodes) {
      value *= Unpacked(BiasedCodes(values.stored[octet], Column()), quad % 2) - kCodeBias;
    }
    [[unroll]] for (uint head = 0; head < kHeads; ++head) {
      const vec4 weight = QUAD_OF(weights, head * kThreads + piece * kPageKeys + 4 * quad);
      sums[head] = AddProducts(sums[head], weight, value, !kValuesInCodes);
    }
  }
  [[unroll]] for (uint head = 0; head < kHeads; ++head) {
    const vec2 totals = peaks_and_sums[head * kPieces + piece];
    span[head] = Merge(span[head], State(totals.x, totals.y, sums[head]));
  }
}

void AddPieces(uint first, inout State span[kHeads]) {
  const uint last = min((LastKey(row.position) - first) / kPageKeys, kPieces - 1);
  uint piece = (max(FirstKey(row.position), first) - first) / kPageKeys;
  Values next = LoadValues(piece);
  [[dont_unroll]] do {
    const Values values = next;
    if (kPieces > 1 && piece < last) next = LoadValues(piece + 1);
    AddPiece(values, first, piece, span);
  } while (kPieces > 1 && ++piece <= last);
}

void main() {
  const uint shares = CEIL_DIV(GroupHeads(), kHeads);
  cache_head = Group().x / kParts / shares;
  first_head = cache_head * GroupHeads() + Group().x / kParts % shares * kHeads;
  row = TokenRows(p.rows).at[Group().y];
  [[unroll]] for (uint i = 0; i < kHeads * kParts; ++i) {
    const uint column = i % kParts * kThreads + Thread();
    Floats head = RowOf(p.x, Group().y * p.heads + HeadOf(i / kParts), HeadSize());
    const float query = column < HeadSize() ? head.at[column] : 0.0;
    CheckRange(query, -kLowest, p.faults, Group().y);
    queries[i * kThreads + Thread()] = Short(query);
  }
  const uint span_start = gl_WorkGroupID.z * kSpanKeys;
  const uint last = min(LastKey(row.position), IsSet(p.states) ? span_start + kSpanKeys - 1 : ~0u);
  uint first = max(span_start, FirstKey(row.position) / kThreads * kThreads);
  if (first > last) return;

  State total[kHeads];
  State span[kHeads];
  [[unroll]] for (uint head = 0; head < kHeads; ++head) total[head] = span[head] = kNoKeys;
  [[dont_unroll]] do {
    WeighKeys(first);
    if (Column() < HeadSize()) AddPieces(first, span);
    first += kThreads;
    if (first % kSpanKeys == 0 || first > last) {
      [[unroll]] for (uint head = 0; head < kHeads; ++head) {
        total[head] = Merge(total[head], span[head]);
        span[head] = kNoKeys;
      }
    }
  } while (first <= last);
  [[unroll]] for (uint head = 0; head < kHeads; ++head) {
    if (Column() < HeadSize() && first_head + head <= LastHead()) {
      StoreState(Group().y, first_head + head, Column(), total[head]);
    }
  }
}
