// One piece of attention with matrix instructions, for a team and 16 queries: lane 4 g + t has a
// share of queries g ("top") and g + 8 ("bottom"). The head size is kWidth.
//
// Keys are dealt to the instruction so that a lane ends with the scores of keys 8 t to 8 t + 7.
// As weights, those are at once its share of a Left operand, whose Right is 16 bytes of a value.

const uint kColumnRuns = kWidth / 32;
const uint kValueBlocks = kWidth / 8;

uvec4 queries[2 * kColumnRuns];

uint HalvesOf(vec2 values) { return packHalf2x16(ClampToHalves(values)); }

// Each of `top` and `bottom` is row * heads + head.
void LoadQueries(uint top, uint bottom) {
  [[unroll]] for (uint i = 0; i < 2 * kColumnRuns; ++i) {
    const uint index = i / 2 * 8 + Lane() % 4 * 2 + i % 2;
    const vec4 a = Floats4(Offset(p.x, top, 4 * kWidth)).at[index];
    const vec4 b = Floats4(Offset(p.x, bottom, 4 * kWidth)).at[index];
    queries[i] = uvec4(HalvesOf(a.xy), HalvesOf(b.xy), HalvesOf(a.zw), HalvesOf(b.zw));
  }
}

// Components are the top and the bottom query.
struct Weighed {
  vec2 peak;
  vec2 sum;
  uvec4 weights[2];
};

vec2 Scores(vec2 dots, uint key, uvec2 positions) {
  return vec2(Score(dots.x, key, positions.x), Score(dots.y, key, positions.y));
}

vec2 WeightsOf(vec2 scores, vec2 peak) {
  return mix(exp2(scores - peak), vec2(0), equal(scores, vec2(kLowest)));
}

// `first` is the position of the page's first key; `positions` are those of the queries.
Weighed WeighKeys(Words4 keys, uint first, uvec2 positions) {
  vec2 scores[8];
  vec2 peak = vec2(kLowest);
  [[unroll]] for (uint block = 0; block < 4; ++block) {
    const uint key = Lane() / 8 * 8 + 2 * block + Lane() / 4 % 2;
    Sums sums = Sums(0.0);
    [[unroll]] for (uint run = 0; run < kColumnRuns; ++run) {
      const uvec4 halves = keys.at[key * (kWidth / 8) + 4 * run + Lane() % 4];
      sums = MultiplyAdd(MakeLeft(queries[2 * run]), MakeRight(halves, 0), sums);
      sums = MultiplyAdd(MakeLeft(queries[2 * run + 1]), MakeRight(halves, 1), sums);
    }
    const uint own = first + Lane() % 4 * 8 + 2 * block;
    scores[2 * block] = Scores(Elements(sums).xz, own, positions);
    scores[2 * block + 1] = Scores(Elements(sums).yw, own + 1, positions);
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

// This lane's share of columns 8 `block` to 8 `block` + 7, with positions past `last` cleared.
uvec4 LoadValues(Words4 values, uint block, uint first, uint last) {
  return MaskValues(values.at[block * kTeam + Lane()], first + Lane() % 4 * 8, last);
}

// Columns 2 t and 2 t + 1 of the block for the top query, then for the bottom one.
vec4 WeighValues(Weighed piece, uvec4 halves) {
  Sums sums = MultiplyAdd(MakeLeft(piece.weights[0]), MakeRight(halves, 0), Sums(0.0));
  return Elements(MultiplyAdd(MakeLeft(piece.weights[1]), MakeRight(halves, 1), sums));
}
