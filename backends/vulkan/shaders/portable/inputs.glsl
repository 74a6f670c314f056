// A product's input once it is rounded: for each token, unit after unit, and strip after strip.
//
// A strip for block formats is five uvec4: the high bytes of its 32 integers, their low bytes, and
// then three floats: the integers' sum, that of the first 16, and the unit's scale. A strip for
// dense formats is eight floats.

const uint kHighBytes = 0;
const uint kLowBytes = 2;
const uint kSummary = 4;
const uint kStripInputs = kDense ? 2 : 5;
const uint kUnitInputs = kUnitStrips * kStripInputs;

uint Units() { return CEIL_DIV(SourceColumns(), kUnitColumns); }

Words4 InputsOf(Address rounded, uint token) {
  return Words4(Offset(rounded, token, 16 * kUnitInputs * Units()));
}

// The sums of the integers of a strip's groups.
vec2 GroupSums(uvec4 summary) {
  const vec2 sums = uintBitsToFloat(summary.xy);
  return kGroups == 1 ? sums : vec2(sums.y, sums.x - sums.y);
}
