// Turns one segment of one token into f16 for the matrix instruction, with a team.
//
// Activations outgrow f16, so the segment is multiplied by the power of two that puts its largest
// magnitude just under 2^15. The segment's sums are later multiplied by its "factor", which undoes
// that and applies the norm. Lane l has the l-th eight columns of each unit.

struct Eight {
  vec4 low, high;
};

// Zeros past the end of the row.
Eight LoadEight(Address row, uint column) {
  Eight eight = Eight(vec4(0), vec4(0));
  if (SourceColumns() % 8 != 0) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
      if (column + i < SourceColumns()) eight.low[i] = Floats(row).at[column + i];
      if (column + 4 + i < SourceColumns()) eight.high[i] = Floats(row).at[column + 4 + i];
    }
  } else if (column < SourceColumns()) {
    eight = Eight(Floats4(row).at[column / 4], Floats4(row).at[column / 4 + 1]);
  }
  return eight;
}

// Receives the columns that lane t = Lane() / 4 % 4 of each pair needs for steps 2 `duet` and
// 2 `duet` + 1 of the whole depth.
void StoreInputs(uint duet, uint t, uvec4 halves);

const bool kWithNorm = (kVariant & kNormed) != 0;
const uint kHeldUnits = kWidth == 0 ? 1 : CEIL_DIV(kWidth, kUnit * kMaxSegments);

// Returns the factor.
float StageSegment(uint token, uint segment) {
  const uint row = SourceRow(token);
  const Address x = Offset(p.source.x, row, 4 * kWidth);
  Eight held[kHeldUnits];
  vec4 peaks = vec4(0);
  [[unroll]] for (uint i = 0; i < kHeldUnits; ++i) {
    const uint column = (segment * kHeldUnits + i) * kUnit + 8 * Lane();
    held[i] = LoadEight(x, column);
    if (kWithNorm) {
      const Eight gain = LoadEight(p.source.gain, column);
      held[i] = Eight(held[i].low * gain.low, held[i].high * gain.high);
    }
    peaks = max(peaks, max(abs(held[i].low), abs(held[i].high)));
  }
  const float norm = kWithNorm ? SourceInverseRms(row) : 1.0;
  const float peak = MaxOver(kTeam, max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  const uint exponent = clamp(floatBitsToUint(peak) >> 23, 16, 254);
  const float scale = uintBitsToFloat(127 + 127 + 14 - exponent << 23);
  [[unroll]] for (uint i = 0; i < kHeldUnits; ++i) {
    const uint stripe = (segment * kHeldUnits + i) * (kUnit / kStripeColumns) + Lane() / 16;
    const vec4 low = held[i].low * scale;
    const vec4 high = held[i].high * scale;
    StoreInputs(stripe * (kStripeSteps / 2) + Lane() % 4, Lane() / 4 % 4,
                uvec4(packHalf2x16(low.xy), packHalf2x16(low.zw), packHalf2x16(high.xy),
                      packHalf2x16(high.zw)));
  }
  return uintBitsToFloat(exponent - 14 << 23) * norm;
}
