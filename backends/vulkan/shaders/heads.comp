// What happens to queries, keys and values between their product and attention: norms, rotations
// and cache writes, any of which may be left out. A team has one head of row y, and a lane every
// 32nd pair of its columns.
#version 460
#define PARAMS HeadsParams
#include "common.glsl"
#include "reduce.glsl"
#include "kv_cache.glsl"
#include "quantise.glsl"

const bool kAnyCodes = kKeysInCodes || kValuesInCodes;

// A block of codes has other columns than a lane's pairs, so such heads pass through here.
shared float unquantised[kAnyCodes ? kThreads / kTeam * kWidth : 1];

uint HeadSize() { return kWidth != 0 ? kWidth : p.head_size; }
uint Pairs() { return CEIL_DIV(HeadSize(), 2); }

// A head of odd size, which is never rotated, has its last column twice.
uvec2 ColumnsOf(uint pair) {
  const uvec2 columns = p.adjacent != 0 ? 2 * pair + uvec2(0, 1) : pair + uvec2(0, Pairs());
  return min(columns, HeadSize() - 1);
}

vec2 PairAt(Address head, uint pair) {
  if (pair >= Pairs()) return vec2(0);
  return vec2(Floats(head).at[ColumnsOf(pair).x], Floats(head).at[ColumnsOf(pair).y]);
}

float OwnSquares(Address head) {
  float sum = 0.0;
  [[unroll]] for (uint first = 0; first < (kPortable ? HeadSize() : Pairs()); first += kNormLanes) {
    const uint own = first + Thread() % kNormLanes;
    if (kPortable) {
      const float value = own < HeadSize() ? Floats(head).at[own] : 0.0;
      sum += value * value;
    } else {
      const vec2 values = PairAt(head, own);
      sum = fma(values.y, values.y, fma(values.x, values.x, sum));
    }
  }
  return sum;
}

uint HalvesOf(vec2 values) {
  return kPortable ? NearestHalf(values.x) | NearestHalf(values.y) << 16 : packHalf2x16(values);
}

bool IsKey(uint head) { return head - p.query_heads < p.key_heads; }

bool IsInCodes(uint head) {
  return head >= p.query_heads && (IsKey(head) ? kKeysInCodes : kValuesInCodes);
}

Shorts CachedHead(uint head, TokenRow row) {
  const bool is_key = IsKey(head);
  return Shorts(HeadPage(is_key ? p.key_cache : p.value_cache, IsInCodes(head), row.slot / kPageKeys,
                         is_key ? p.key_heads : p.value_heads,
                         head - p.query_heads - (is_key ? 0 : p.key_heads), HeadSize()));
}

uint CacheIndex(uint head, TokenRow row, uint column) {
  return IsKey(head) ? KeyIndex(row.position, column, HeadSize()) : ValueIndex(row.position, column);
}

// The whole workgroup calls this. A lane has one column of each block.
void StoreCodes(uint head, TokenRow row, bool wanted) {
  barrier();
  for (uint first = 0; first < kWidth; first += kCacheBlock) {
    const uint column = first + Lane();
    const float x = wanted ? unquantised[Team() * kWidth + column] : 0.0;
    const float scale = ScaleFor(MaxOver(kCacheBlock, abs(x)));
    const uint code = CodeFor(x, scale);
    const uint pair = code | Exchange(code, 8) << 8;
    if (!wanted || (column & 8) != 0) continue;
    Shorts page = CachedHead(head, row);
    page.at[CacheIndex(head, row, column)] = uint16_t(pair);
    if (Lane() == 0) {
      page.at[ScaleIndex(row.position, column, kWidth)] = uint16_t(HalvesOf(vec2(scale, 0)));
    }
  }
}

void Store(uint head, TokenRow row, uvec2 columns, vec2 values) {
  if (head < p.query_heads) {
    Floats queries = RowOf(p.queries, Group().y * p.query_heads + head, HeadSize());
    queries.at[columns.x] = values.x;
    queries.at[columns.y] = values.y;
    return;
  }
  const float limit = IsInCodes(head) ? 127 * kMaxHalf : kMaxHalf;
  CheckRange(uintBitsToFloat(max(Magnitude(values.x), Magnitude(values.y))), limit, p.faults, Group().y);
  if (IsInCodes(head)) {
    unquantised[Team() * kWidth + columns.x] = values.x;
    unquantised[Team() * kWidth + columns.y] = values.y;
    return;
  }
  Shorts page = CachedHead(head, row);
  const uint halves = HalvesOf(ClampToHalves(values));
  [[unroll]] for (uint i = 0; i < 2; ++i) {
    page.at[CacheIndex(head, row, columns[i])] = uint16_t(halves >> 16 * i & 0xffff);
  }
}

void main() {
  const uint heads = p.query_heads + p.key_heads + p.value_heads;
  const uint own = Group().x * (kThreads / kTeam) + Team();
  const uint head = min(own, heads - 1);
  const Address x = Offset(p.x, Group().y * heads + head, 4 * HeadSize());
  const TokenRow row = TokenRows(p.rows).at[Group().y];
  const bool is_query = head < p.query_heads;
  const bool is_value = head >= p.query_heads + p.key_heads;

  const Address gain = is_query ? p.query_gain : is_value ? p.value_gain : p.key_gain;
  float factor = 1.0;
  if (IsSet(p.query_gain | p.key_gain | p.value_gain)) {
    const float epsilon = is_query ? p.query_epsilon : is_value ? p.value_epsilon : p.key_epsilon;
    factor = NormFactor(OwnSquares(x), HeadSize(), epsilon);
  }

  [[unroll]] for (uint first = 0; first < Pairs(); first += kTeam) {
    const uint pair = first + Lane();
    if (own != head || pair >= Pairs()) continue;
    vec2 values = PairAt(x, pair);
    if (IsSet(gain)) values = NORMALISED(values, factor, PairAt(gain, pair));
    if (!is_value && IsSet(p.turns)) {
      const vec2 turn =
          Floats2(Offset(p.turns, row.position, 8 * p.table_pairs)).at[min(pair, p.table_pairs - 1)];
      values = MUL_ADD(values, turn.xx, vec2(-values.y, values.x) * turn.y);
    }
    Store(head, row, ColumnsOf(pair), values);
  }
  if (kAnyCodes) StoreCodes(head, row, own == head && IsInCodes(head));
}
