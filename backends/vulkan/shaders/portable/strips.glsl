// Loads and decodes weights of any format from the strips of weights/strips.h.
#include "portable/layout.glsl"

// One row's, as it is stored. The last two are the words that its scales and fields lie in.
struct Strip {
  uint codes[8];
  uint scales;
  uint fields;
};

// Thirty-two levels with each group's step and offset, or the bits of eight dense weights.
struct Weights {
  uint words[8];
  vec2 steps;
  vec2 offsets;
};

shared uint levels[16];

// The whole workgroup calls this first.
void PrepareDecoder() {
  if (kLevels0 == 0) return;
  const uvec4 bytes = uvec4(kLevels0, kLevels1, kLevels2, kLevels3);
  if (Thread() < 16) levels[Thread()] = bytes[Thread() / 4] >> Thread() % 4 * 8 & 0xff;
  barrier();
}

// In a row's list of `count` entries of `bits` a unit: the word with a strip's, and the bit in it.
uvec2 EntryOf(uint unit, uint strip, uint count, uint bits) {
  if (count * bits == 16) return uvec2(unit / 2, unit % 2 * 16);
  const uint bit = strip * count / kUnitStrips * bits;
  return uvec2(unit * (count * bits / 32) + bit / 32, bit % 32);
}

// Strips past the row's end repeat the last one's codes, and meet inputs of zero.
Strip LoadStrip(Address tile, uint row, uint columns, uint unit, uint strip) {
  const uint strips = CEIL_DIV(columns, kStripColumns);
  uint index = unit * kUnitStrips + strip;
  if (kWidth == 0 || kWidth % kUnitColumns != 0) index = min(index, strips - 1);
  Strip loaded;
  [[unroll]] for (uint i = 0; i < kCodeWords / 4; ++i) {
    const uvec4 four = Words4(tile).at[index * kCodeWords * (kTileRows / 4) + i * kTileRows + row];
    [[unroll]] for (uint j = 0; j < 4; ++j) loaded.codes[4 * i + j] = four[j];
  }
  [[unroll]] for (uint i = kCodeWords / 4 * 4; i < kCodeWords; ++i) {
    loaded.codes[i] = Words(tile).at[(index * kCodeWords + i) * kTileRows + row];
  }
  const uint scales = strips * kCodeWords;
  const uint fields =
      scales + CEIL_DIV(CEIL_DIV(columns, kUnitColumns) * kUnitScales * kScaleBits, 32);
  const uint scale_word = scales + EntryOf(unit, strip, kUnitScales, kScaleBits).x;
  const uint field_word = fields + EntryOf(unit, strip, kUnitFields, kFieldBits).x;
  loaded.scales = kUnitScales != 0 ? Words(tile).at[scale_word * kTileRows + row] : 0;
  loaded.fields = kUnitFields != 0 ? Words(tile).at[field_word * kTileRows + row] : 0;
  return loaded;
}

float RowScale(Address tile, uint tile_bytes, uint row) {
  return Floats(tile).at[tile_bytes / 4 - kTileRows + row];
}

// From the low bits. An E4M3 number comes out as 2^-8 of itself.
float NumberOf(uint kind, uint bits) {
  if (kind == kE4m3) return unpackHalf2x16(bits << 7 & 0x3f80u | bits << 8 & 0x8000u).x;
  return kind == kHalf ? unpackHalf2x16(bits).x
                       : uintBitsToFloat(kind == kBrain ? bits << 16 : bits);
}

// Without its row's scale.
float DenseWeight(Strip strip, uint column) {
  const uint word = strip.codes[column * kLowBits / 32];
  if (kNumber == kBrain && column % 2 == 1) return uintBitsToFloat(word & 0xffff0000u);
  const float number = NumberOf(kNumber, word >> column * kLowBits % 32);
  return kNumber == kE4m3 ? number * 256.0 * uintBitsToFloat(strip.scales) : number;
}

// The codes of a quad in a plane of `bits` bits that starts at word `first`, moved up to bit `to`.
uint PlaneBytes(Strip strip, uint first, uint bits, uint quad, uint to) {
  const uint word = strip.codes[first + quad % bits];
  const uint from = quad / bits * bits;
  const uint mask = ((1u << bits) - 1) * 0x1010101u << to;
  return (from >= to ? word >> from - to : word << to - from) & mask;
}

uint FromCodebook(Strip strip, uint quad) {
  const uint kRunQuads = kRun == 8 ? 2 : 1;
  const uint at = quad / kRunQuads * kLowBits;
  uint index = strip.codes[at / 32] >> at % 32;
  if (at % 32 + kLowBits > 32) index |= strip.codes[at / 32 + 1] << 32 - at % 32;
  uint borrow;
  const uint low = usubBorrow(p.tiles.x, kRun << kLowBits, borrow);
  Words codebook = Words(Address(low, p.tiles.y - borrow));
  const uint bytes = codebook.at[(index & (1u << kLowBits) - 1) * kRunQuads + quad % kRunQuads];
  if (kSigns == 0) return bytes;
  // No level of such a book is 0, so negating a byte carries nothing into the next.
  const uint negated = (strip.codes[kCodeWords - 1] >> 4 * quad & 15) * 0x204081u & 0x1010101u;
  return (bytes ^ negated * 255) + negated;
}

// Four signed bytes.
uint LevelsOf(Strip strip, uint quad) {
  if (kRun != 0) return FromCodebook(strip, quad);
  uint codes = PlaneBytes(strip, 0, kLowBits, quad, 0);
  if (kHighBits != 0) codes |= PlaneBytes(strip, kLowBits, kHighBits, quad, kLowBits);
  if (kLevels0 == 0) return kZero == 0 ? codes : codes + (128 - kZero) * 0x1010101u ^ 0x80808080u;
  return levels[codes & 15] | levels[codes >> 8 & 15] << 8 | levels[codes >> 16 & 15] << 16 |
         levels[codes >> 24] << 24;
}

// Of group `group` of a strip: its step if `which` is 0, and its offset if 1.
float FactorOf(Strip strip, uint unit, uint index, uint group, uint which) {
  const uint scale_bit = EntryOf(unit, index, kUnitScales, kScaleBits).y +
                         (kUnitScales > kUnitStrips ? group * kScaleBits : 0) + 16 * which;
  const float scale = NumberOf(kScaleNumber, strip.scales >> scale_bit);
  if (kUnitFields == 0) return scale;
  const uint field_bit =
      EntryOf(unit, index, kUnitFields, kFieldBits).y + group * kFieldBits + 8 * which;
  return scale * float(bitfieldExtract(int(strip.fields), int(field_bit), 8));
}

// For a product. `index` is the strip's place in its unit.
Weights Decode(Strip strip, uint unit, uint index, float row_scale) {
  const bool narrows = kNumber == kSingle || (kVariant & kScaledRows) != 0;
  Weights weights;
  [[unroll]] for (uint i = 0; i < 8; ++i) {
    weights.words[i] = !kDense   ? LevelsOf(strip, i)
                       : narrows ? floatBitsToUint(Narrow(DenseWeight(strip, i) * row_scale))
                                 : floatBitsToUint(DenseWeight(strip, i));
  }
  [[unroll]] for (uint group = 0; group < (kDense ? 0 : kGroups); ++group) {
    weights.steps[group] = FactorOf(strip, unit, index, group, 0) * row_scale;
    if (kOffsets != 0) weights.offsets[group] = FactorOf(strip, unit, index, group, 1) * row_scale;
  }
  return weights;
}
