// Decodes the slabs of weights/packing.h in any format, as the fields of Layout describe it.
//
// Weights come in duos: two f16 for matrix instructions, and two f32 for embeddings. A code is
// never converted from an integer: set into the low bits of 0x6400 it is the f16 1024 + code.

layout(constant_id = 7) const uint kLowBits = 4;
layout(constant_id = 8) const uint kHighBits = 0;
layout(constant_id = 9) const uint kZero = 0;
layout(constant_id = 10) const uint kGroups = 1;
layout(constant_id = 11) const uint kOffsets = 0;
layout(constant_id = 12) const uint kByteScales = 0;
layout(constant_id = 13) const uint kLevels0 = 0;
layout(constant_id = 14) const uint kLevels1 = 0;
layout(constant_id = 15) const uint kLevels2 = 0;
layout(constant_id = 16) const uint kLevels3 = 0;
layout(constant_id = 17) const uint kUnitStripes = 0;
layout(constant_id = 18) const uint kRun = 0;
layout(constant_id = 19) const uint kSigns = 0;
layout(constant_id = 20) const uint kFloats = 0;

#ifdef MATRICES
#define Duo f16vec2
#define AsDuo unpackFloat2x16
#else
#define Duo vec2
#define AsDuo unpackHalf2x16
#endif

const bool kDense = kLowBits == 16;
const uint kSlabSteps = kDense ? kStripeSteps / 2 : kStripeSteps;
const uint kUnitSlabs = kUnit / 16 / kSlabSteps;
const uint kCodeWords = kDense ? 4 * kSlabSteps : 2 * (kLowBits + kHighBits);
const uint kFields = kDense ? 0 : kGroups * (1 + kOffsets);
const uint kRunWords = kRun == 8 ? 2 : 1;  // Of an entry of the codebook.
const uint kSignsAt = 8 / kRunWords * kLowBits;
const uint kFieldsAt = kSignsAt + 32 * kSigns;
const uint kSlabWords = kRun != 0 ? CEIL_DIV(kFieldsAt + 4 * kFields, 16)
                                  : kCodeWords + (kByteScales != 0 ? (kFields + 1) / 2 : kFields);
const uint kSlabBytes = 4 * kTeam * kSlabWords;

// One lane's share of a slab, and the f16 scales of its unit.
struct Slab {
  uint words[17];  // Q8_0's; the rest use fewer.
  uvec2 unit_scales;
};

// Four columns of a pair of rows.
struct Step {
  Duo top01, bottom01, top23, bottom23;
};

shared uint levels[16];

// The whole workgroup calls this first.
void PrepareDecoder() {
  if (kLevels0 == 0) return;
  const uvec4 bytes = uvec4(kLevels0, kLevels1, kLevels2, kLevels3);
  if (Thread() < 16) levels[Thread()] = bytes[Thread() / 4] >> Thread() % 4 * 8 & 0xff;
  barrier();
}

uint SlabsIn(uint columns) {
  return CEIL_DIV(columns, kStripeColumns) * (kStripeSteps / kSlabSteps);
}

// `slabs` is how many the tile has.
Slab LoadSlab(Address tile, uint slabs, uint index, uint lane) {
  const Address start = Offset(tile, index, kSlabBytes);
  Slab slab;
  [[unroll]] for (uint i = 0; i < kSlabWords / 4; ++i) {
    const uvec4 four = Words4(start).at[i * kTeam + lane];
    [[unroll]] for (uint j = 0; j < 4; ++j) slab.words[4 * i + j] = four[j];
  }
  [[unroll]] for (uint i = kSlabWords / 4 * 4; i < kSlabWords; ++i) {
    slab.words[i] = Words(start).at[i * kTeam + lane];
  }
  slab.unit_scales = uvec2(0);
  if (kUnitStripes != 0) {
    const Address scales = Offset(tile, slabs, kSlabBytes);
    const uint pair = index / max(kUnitStripes, 1) * kTilePairs + lane / 4;
    slab.unit_scales = kOffsets != 0 ? Words2(scales).at[pair] : uvec2(Words(scales).at[pair], 0);
  }
  return slab;
}

Duo Centred(uint codes, uint zero) { return AsDuo(codes | 0x64006400u) - Duo(1024 + zero); }

// Duo `duo` of a plane of `bits` bits that starts at word `first`, moved up to bit `to`.
uint PlaneBits(Slab slab, uint first, uint bits, uint side, uint duo, uint to) {
  const uint word = slab.words[first + side * bits + duo % bits];
  const uint from = duo / bits * bits;
  return (from >= to ? word >> from - to : word << to - from) & ((1u << bits) - 1) * 0x10001u << to;
}

// The bits from `at` on in a row's string of them: at least 17.
uint StringBits(Slab slab, uint side, uint at) {
  const uint low = slab.words[at / 16] >> 16 * side & 0xffffu;
  return (low | slab.words[min(at / 16 + 1, kSlabWords - 1)] >> 16 * side << 16) >> at % 16;
}

// 1, with the top bit of each half of `bits` as its sign.
Duo Signs(uint bits) { return AsDuo(bits & 0x80008000u | 0x3c003c00u); }

Duo FromCodebook(Slab slab, uint side, uint duo) {
  uint borrow;
  const uint low = usubBorrow(p.tiles.x, kRun << kLowBits, borrow);
  Words codebook = Words(Address(low, p.tiles.y - borrow));
  const uint index = StringBits(slab, side, duo / 2 / kRunWords * kLowBits) & (1u << kLowBits) - 1;
  const uint bytes = codebook.at[index * kRunWords + duo / 2 % kRunWords] >> duo % 2 * 16;
  const Duo weights = Centred((bytes & 0xffu | bytes << 8 & 0xff0000u) ^ 0x00800080u, 128);
  if (kSigns == 0) return weights;
  return weights * Signs((StringBits(slab, side, kSignsAt + 2 * duo) & 3) * 0x40008000u);
}

// Subnormal f16 need not survive, so an exponent of 0 is read as any other and then corrected.
Duo FromE4m3(uint codes) {
  const Duo normal = AsDuo((codes << 7 & 0x3f803f80u) + 0x20002000u);
  return min(normal, normal + normal - Duo(1.0 / 64)) * Signs(codes << 8);
}

Duo Codes(Slab slab, uint side, uint duo) {
  if (kRun != 0) return FromCodebook(slab, side, duo);
  uint codes = PlaneBits(slab, 0, kLowBits, side, duo, 0);
  if (kHighBits != 0) codes |= PlaneBits(slab, 2 * kLowBits, kHighBits, side, duo, kLowBits);
  if (kFloats != 0) return FromE4m3(codes);
  if (kLevels0 != 0) codes = levels[codes & 15] | levels[codes >> 16] << 16;
  return Centred(codes, kZero);
}

// The bytes that are a group's scales (`which` is 0) or offsets (1), in the top and bottom rows.
Duo ByteField(Slab slab, uint group, uint which) {
  const uint field = group * (1 + kOffsets) + which;
  return Centred(slab.words[kCodeWords + field / 2] >> field % 2 * 8 & 0x00ff00ffu, 128);
}

Duo Scales(Slab slab, uint group) {
  if (kRun != 0) {
    const uint at = kFieldsAt + 4 * group;
    const uint odd = (slab.words[at / 16] >> at % 16 & 0x000f000fu) * 2 + 0x00010001u;
    return Centred(odd, 0) * AsDuo(slab.unit_scales.x);
  }
  if (kGroups == 0) return AsDuo(slab.unit_scales.x);
  if (kByteScales == 0) return AsDuo(slab.words[kCodeWords + group]);
  return ByteField(slab, group, 0) * AsDuo(slab.unit_scales.x);
}

// The weights whose code is kZero. Taken from a code in the middle, they are small, and so is the
// effect of rounding them and the scales to f16.
Duo Offsets(Slab slab, uint group) {
  if (kByteScales == 0) return AsDuo(slab.words[kCodeWords + 1]);
  const vec2 scales = vec2(ByteField(slab, group, 0)) * unpackHalf2x16(slab.unit_scales.x);
  const vec2 lowest = vec2(ByteField(slab, group, 1)) * unpackHalf2x16(slab.unit_scales.y);
  return Duo(fma(scales, vec2(kZero), lowest));
}

Duo Weights(Slab slab, uint side, uint duo) {
  if (kDense) return AsDuo(slab.words[2 * duo + side]);
  const uint group = duo * kGroups / 16;
  const Duo scale = Duo(Scales(slab, group)[side]);
  if (kOffsets == 0) return Codes(slab, side, duo) * scale;
  return fma(Codes(slab, side, duo), scale, Duo(Offsets(slab, group)[side]));
}

// Callers unroll their steps, so that indices are constants and steps share their scales.
Step Decode(Slab slab, uint step) {
  return Step(Weights(slab, 0, 2 * step), Weights(slab, 1, 2 * step),
              Weights(slab, 0, 2 * step + 1), Weights(slab, 1, 2 * step + 1));
}

// What the sums of a pair of rows must be multiplied by.
vec2 RowScales(Address tile, uint tile_bytes, uint pair) {
  return Floats2(tile).at[tile_bytes / 8 - kTilePairs + pair];
}
