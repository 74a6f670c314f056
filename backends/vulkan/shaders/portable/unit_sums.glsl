// The inner loop of the products without matrices. A thread has one row of each of kTiles tiles,
// and takes it through a whole unit for kTokens tokens, so each chain stays in one register.
// kHeld strips of each row are always on their way.
#include "portable/dot.glsl"

layout(constant_id = 38) const uint kHeld = 1;

Address own_rows[kTiles];
float row_scales[kTiles];
Strip held[kHeld * kTiles];
float unit_sums[kTiles * kTokens];

// A uvec4 of the unit that is being summed (see inputs.glsl).
uvec4 Input(uint token, uint index);

void Hold(uint place, uint unit, uint strip) {
  [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
    held[place * kTiles + tile] =
        LoadStrip(own_rows[tile], TileRow(), SourceColumns(), unit, strip);
  }
}

void BeginRows(uint first_tile, uint unit) {
  [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) own_rows[tile] = TileAt(first_tile + tile);
  [[unroll]] for (uint place = 0; place < kHeld; ++place) Hold(place, unit, place);
  [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
    row_scales[tile] = RowScale(own_rows[tile], p.tile_bytes, TileRow());
  }
}

float AddStrip(float sum, Weights weights, uvec4 inputs[kStripInputs]) {
  [[unroll]] for (uint i = 0; i < (kDense ? 8 : 0); ++i) {
    sum = fma(uintBitsToFloat(weights.words[i]), uintBitsToFloat(inputs[i / 4][i % 4]), sum);
  }
  [[unroll]] for (uint group = 0; group < (kDense ? 0 : kGroups); ++group) {
    int products = 0;
    [[unroll]] for (uint plane = kHighBytes; plane <= kLowBytes; plane += kLowBytes) {
      products <<= 8;
      [[unroll]] for (uint i = 0; i < 8 / kGroups; ++i) {
        const uint quad = group * 8 / kGroups + i;
        products += Dot(weights.words[quad], inputs[plane + quad / 4][quad % 4]);
      }
    }
    float term = float(products) * weights.steps[group];
    if (kOffsets != 0) term += GroupSums(inputs[kStripInputs - 1])[group] * weights.offsets[group];
    sum += term;
  }
  return sum;
}

// Leaves the sums of `unit`, times its scales, in unit_sums. If there is `more`, it is from `next`.
void SumUnit(uint unit, bool more, uint next) {
  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) unit_sums[i] = 0.0;
  const uint strips = CEIL_DIV(SourceColumns(), kStripColumns) - unit * kUnitStrips;
  const uint end =
      kWidth != 0 && kWidth % kUnitColumns == 0 ? kUnitStrips : min(strips, kUnitStrips);
  uint first = 0;
  [[dont_unroll]] do {
    const bool last = first + kHeld == kUnitStrips;
    [[unroll]] for (uint place = 0; place < kHeld; ++place) {
      Weights weights[kTiles];
      [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
        weights[tile] = Decode(held[place * kTiles + tile], unit, first + place, row_scales[tile]);
      }
      if (kHeld < kUnitStrips || more) {
        Hold(place, last ? next : unit, (first + kHeld) % kUnitStrips + place);
      }
      [[unroll]] for (uint token = 0; token < kTokens; ++token) {
        uvec4 inputs[kStripInputs];
        [[unroll]] for (uint i = 0; i < kStripInputs; ++i) {
          inputs[i] = Input(token, (first + place) * kStripInputs + i);
        }
        [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
          const uint own = token * kTiles + tile;
          unit_sums[own] = AddStrip(unit_sums[own], weights[tile], inputs);
        }
      }
    }
    first += kHeld;
  } while (kHeld < kUnitStrips && first < end);
  [[unroll]] for (uint i = 0; i < (kDense ? 0 : kTiles * kTokens); ++i) {
    unit_sums[i] *= uintBitsToFloat(Input(i / kTiles, kSummary).z);
  }
}
