// One piece of attention with matrix instructions, for a team and 16 queries: lane 4 g + t has a
// share of queries g ("top") and g + 8 ("bottom"). The head size is kWidth.
//
// Keys are dealt to the instruction so that a lane ends with the scores of keys 8 t to 8 t + 7.
// As weights, those are at once its share of a Left operand, whose Right is 16 bytes of a value.
// Codes are exact in f16, and their products with scales may be out of its range. So the scales of
// keys multiply the instruction's sums, and those of values its weights.

const uint kColumnRuns = kWidth / 32;
const uint kValueBlocks = kWidth / 8;

uvec4 queries[2 * kColumnRuns];

uint HalvesOf(vec2 values) { return packHalf2x16(ClampToHalves(values)); }

// Each of `top` and `bottom` is row * heads + head.
void LoadQueries(uint top, uint bottom) {
  uvec4 largest[2] = {uvec4(0), uvec4(0)};
  [[unroll]] for (uint i = 0; i < 2 * kColumnRuns; ++i) {
    const uint index = i / 2 * 8 + Lane() % 4 * 2 + i % 2;
    const vec4 a = Floats4(Offset(p.x, top, 4 * kWidth)).at[index];
    const vec4 b = Floats4(Offset(p.x, bottom, 4 * kWidth)).at[index];
    queries[i] = uvec4(HalvesOf(a.xy), HalvesOf(b.xy), HalvesOf(a.zw), HalvesOf(b.zw));
    largest[0] = max(largest[0], floatBitsToUint(a) & 0x7fffffffu);
    largest[1] = max(largest[1], floatBitsToUint(b) & 0x7fffffffu);
  }
  [[unroll]] for (uint side = 0; side < 2; ++side) {
    if (any(greaterThan(largest[side], uvec4(floatBitsToUint(kMaxHalf))))) {
      Words(p.faults).at[(side == 0 ? top : bottom) / p.heads] = 1;
    }
  }
}

// Components are the top and the bottom query.
struct Weighed {
  vec2 peak;
  vec2 sum;
  uvec4 weights[2];
};

vec2 Scores(vec2 dots, uint key, Query top, Query bottom) {
  return vec2(Score(dots.x, key, top), Score(dots.y, key, bottom));
}

vec2 WeightsOf(vec2 scores, vec2 peak) {
  return mix(exp2(scores - peak), vec2(0), equal(scores, vec2(kLowest)));
}

// As f16.
uvec4 CodesOf(uvec4 pairs, uint column) {
  uvec4 codes = BiasedCodes(pairs, column);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    codes[i] = packFloat2x16(unpackFloat2x16(codes[i]) - float16_t(kCodeBias));
  }
  return codes;
}

// The products of keys 8 t + 2 `block` and the next with the top query, then with the bottom one.
vec4 Dots(Words4 keys, uint block) {
  const uint key = Lane() / 8 * 8 + 2 * block + Lane() / 4 % 2;
  Sums sums = Sums(0.0);
  vec4 scaled = vec4(0);
  [[unroll]] for (uint run = 0; run < kColumnRuns; ++run) {
    uvec4 halves = keys.at[kKeysInCodes ? key * (kWidth / 16) + 2 * run + Lane() % 4 / 2
                                        : key * (kWidth / 8) + 4 * run + Lane() % 4];
    if (kKeysInCodes) halves = CodesOf(halves, 8 * Lane()), sums = Sums(0.0);
    sums = MultiplyAdd(MakeLeft(queries[2 * run]), MakeRight(halves, 0), sums);
    sums = MultiplyAdd(MakeLeft(queries[2 * run + 1]), MakeRight(halves, 1), sums);
    if (!kKeysInCodes) continue;
    const vec2 scales = unpackHalf2x16(ScalesFrom(keys, Lane() % 4 * 8, 32 * run)[block]);
    scaled = fma(Elements(sums), scales.xyxy, scaled);
  }
  return kKeysInCodes ? scaled : Elements(sums);
}

// `first` is the position of the page's first key.
Weighed WeighKeys(Words4 keys, uint first, Query top, Query bottom) {
  vec2 scores[8];
  vec2 peak = vec2(kLowest);
  [[unroll]] for (uint block = 0; block < 4; ++block) {
    const vec4 dots = Dots(keys, block);
    const uint own = first + Lane() % 4 * 8 + 2 * block;
    scores[2 * block] = Scores(dots.xz, own, top, bottom);
    scores[2 * block + 1] = Scores(dots.yw, own + 1, top, bottom);
    peak = max(peak, max(scores[2 * block], scores[2 * block + 1]));
  }
  peak = max(peak, subgroupShuffleXor(peak, 1));
  peak = max(peak, subgroupShuffleXor(peak, 2));

  Weighed piece;
  piece.peak = peak;
  piece.sum = vec2(0);
  [[unroll]] for (uint block = 0; block < 4; ++block) {
    const vec2 even = WeightsOf(scores[2 * block], peak);
    const vec2 odd = WeightsOf(scores[2 * block + 1], peak);
    piece.sum += even + odd;
    piece.weights[block / 2][block % 2 * 2] = packHalf2x16(vec2(even.x, odd.x));
    piece.weights[block / 2][block % 2 * 2 + 1] = packHalf2x16(vec2(even.y, odd.y));
  }
  piece.sum += subgroupShuffleXor(piece.sum, 1);
  piece.sum += subgroupShuffleXor(piece.sum, 2);
  return piece;
}

// This lane's share of a block of 32 columns of values: eight positions of every eighth column.
struct Values {
  uvec4 stored[4];  // Codes fill the first two.
  uvec4 scales;
};

// Positions past `last` are cleared.
Values LoadValues(Words4 page, uint run, uint first, uint last) {
  const uint own = first + Lane() % 4 * 8;
  Values values;
  [[unroll]] for (uint i = 0; i < (kValuesInCodes ? 2 : 4); ++i) {
    values.stored[i] = kValuesInCodes ? page.at[(2 * run + i) * kTeam + Lane()]
                                      : MaskValues(page.at[(4 * run + i) * kTeam + Lane()], own, last);
  }
  if (kValuesInCodes) values.scales = MaskValues(ScalesFrom(page, own, 32 * run), own, last);
  return values;
}

// Multiplies each weight by its value's scale, and each query's by the power of two that keeps them
// clear of f16's subnormals. Returns the inverses of those powers.
vec2 FoldScales(inout uvec4 weights[2], uvec4 scales) {
  vec4 scaled[4];  // Two keys for the top query, then for the bottom one.
  vec2 peak = vec2(0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    scaled[i] = vec4(unpackHalf2x16(weights[i / 2][i % 2 * 2]),
                     unpackHalf2x16(weights[i / 2][i % 2 * 2 + 1])) *
                unpackHalf2x16(scales[i]).xyxy;
    peak = max(peak, max(scaled[i].xz, scaled[i].yw));
  }
  peak = max(peak, subgroupShuffleXor(peak, 1));
  peak = max(peak, subgroupShuffleXor(peak, 2));
  const uvec2 exponent = max(floatBitsToUint(peak) >> 23, 1);
  const vec2 power = uintBitsToFloat(2 * 127 - exponent << 23);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    weights[i / 2][i % 2 * 2] = packHalf2x16(scaled[i].xy * power.x);
    weights[i / 2][i % 2 * 2 + 1] = packHalf2x16(scaled[i].zw * power.y);
  }
  return uintBitsToFloat(exponent << 23);
}

// For each eight columns, numbers 2 t and 2 t + 1 for the top query, then for the bottom one.
void WeighValues(Weighed piece, Values values, out vec4 results[4]) {
  vec2 factors;
  if (kValuesInCodes) factors = FoldScales(piece.weights, values.scales);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uvec4 halves = kValuesInCodes ? CodesOf(values.stored[i / 2], 8 * i) : values.stored[i];
    Sums sums = MultiplyAdd(MakeLeft(piece.weights[0]), MakeRight(halves, 0), Sums(0.0));
    results[i] = Elements(MultiplyAdd(MakeLeft(piece.weights[1]), MakeRight(halves, 1), sums));
    if (kValuesInCodes) results[i] *= factors.xxyy;
  }
}
