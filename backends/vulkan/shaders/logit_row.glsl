// The logits of output Group().y. Adjustments are applied on the way, so the logits stay as the
// model wrote them. AdjustmentPlaces in backends/common/device_sampling.h says how they are packed.

// Where this output's allowed tokens, ranges and edits are. Zeros give the model's own logits.
uvec3 places = uvec3(0);

uint AdjustmentWord(uint index) { return Words(p.adjustments).at[index]; }

void UseAdjustments() {
  if (!IsSet(p.adjustments)) return;
  [[unroll]] for (uint i = 0; i < 3; ++i) places[i] = AdjustmentWord(3 * Group().y + i);
}

// Finite, with NaN at the bottom and one zero.
float Sanitised(uint bits) {
  const uint magnitude = bits & 0x7fffffffu;
  if (magnitude > 0x7f800000u) return kLowest;
  return magnitude == 0 ? 0.0 : uintBitsToFloat(bits - uint(magnitude == 0x7f800000u));
}

uint RawBits(uint token) { return Words(Offset(p.logits, Group().y, 4 * p.vocabulary)).at[token]; }
float RawLogit(uint token) { return Sanitised(RawBits(token)); }

// LogitEdit in backends/contract/adjustment.h, from its first word.
float Edited(float logit, uint edit) {
  const float before = Sanitised(AdjustmentWord(edit + 1));
  const float after = Sanitised(AdjustmentWord(edit + 4));
  if (min(logit, min(before, after)) == kLowest) return kLowest;
  const float biased = logit + before;
  const float factor = Sanitised(AdjustmentWord(edit + (biased > 0.0 ? 2 : 3)));
  return Sanitised(floatBitsToUint(biased * factor + after));
}

float Adjusted(float logit, uint token) {
  const uint kEditWords = 5;
  if (places.x != 0 && (AdjustmentWord(places.x + token / 32) >> token % 32 & 1) == 0) {
    return kLowest;
  }
  if (places.y == 0) return logit;
  uint first = AdjustmentWord(places.y + token / kRangeTokens);
  uint end = AdjustmentWord(places.y + token / kRangeTokens + 1);
  while (first < end) {
    const uint middle = (first + end) / 2;
    const uint found = AdjustmentWord(places.z + middle * kEditWords);
    if (found == token) return Edited(logit, places.z + middle * kEditWords);
    first = found < token ? middle + 1 : first;
    end = found < token ? end : middle;
  }
  return logit;
}

// A 64-bit number, high word first, that is larger for a token that ranks earlier.
#define Rank uvec2

Rank RankOf(uint token) {
  const float logit = Adjusted(RawLogit(token), token);
  const uint bits = floatBitsToUint(logit);
  return Rank(logit < 0.0 ? ~bits : bits | 0x80000000u, ~token);
}

uint TokenOf(Rank rank) { return ~rank.y; }
float LogitOf(Rank rank) { return uintBitsToFloat(rank.x >> 31 != 0 ? rank.x << 1 >> 1 : ~rank.x); }
bool Reaches(Rank rank, Rank cut) { return rank.x != cut.x ? rank.x > cut.x : rank.y >= cut.y; }

uvec2 Sum64(uvec2 a, uvec2 b) {
  uint carry;
  const uint low = uaddCarry(a.y, b.y, carry);
  return uvec2(a.x + b.x + carry, low);
}
