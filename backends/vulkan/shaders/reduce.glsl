// Reductions over aligned runs of `width` threads, a power of two, as xor butterflies. Strides that
// leave the subgroup go through shared memory, so the tree and its bits are the same for every
// subgroup size. The whole workgroup must take part, unless width <= kSubgroup.

shared uint exchanged[kThreads];

uint Exchange(uint value, uint stride) {
  if (stride < kSubgroup) return subgroupShuffleXor(value, stride);
  barrier();
  exchanged[Thread()] = value;
  barrier();
  return exchanged[Thread() ^ stride];
}

float Exchange(float value, uint stride) {
  return uintBitsToFloat(Exchange(floatBitsToUint(value), stride));
}

// The portable arithmetic adds the farthest first.
float SumOver(uint width, float value) {
  [[unroll]] for (uint stride = 1; stride < width; stride *= 2) {
    value += Exchange(value, kPortable ? width / 2 / stride : stride);
  }
  return value;
}

// For operations whose order cannot matter. `word` and `back` convert a value's bits. Portable
// shaders may have subgroups as small as 4, so there all of a run's subgroups meet at once.
#define IN_ANY_ORDER(width, value, combine, word, back)                                            \
  if (kPortable && width > kSubgroup) {                                                            \
    const uint count = width / kSubgroup;                                                          \
    const uint first = gl_SubgroupID / count * count + gl_SubgroupInvocationID % count;            \
    [[unroll]] for (uint stride = 1; stride < kSubgroup; stride *= 2) {                            \
      value = combine(value, subgroupShuffleXor(value, stride));                                   \
    }                                                                                              \
    barrier();                                                                                     \
    if (gl_SubgroupInvocationID == 0) exchanged[gl_SubgroupID] = word(value);                      \
    barrier();                                                                                     \
    value = back(exchanged[first]);                                                                \
    [[unroll]] for (uint i = kSubgroup; i < count; i += kSubgroup) {                               \
      value = combine(value, back(exchanged[first + i]));                                          \
    }                                                                                              \
    [[unroll]] for (uint stride = 1; stride < min(count, kSubgroup); stride *= 2) {                \
      value = combine(value, subgroupShuffleXor(value, stride));                                   \
    }                                                                                              \
  } else {                                                                                         \
    [[unroll]] for (uint stride = 1; stride < width; stride *= 2) {                                \
      value = combine(value, Exchange(value, stride));                                             \
    }                                                                                              \
  }

float MaxOver(uint width, float value) {
  IN_ANY_ORDER(width, value, max, floatBitsToUint, uintBitsToFloat)
  return value;
}

uint MinOver(uint width, uint value) {
  IN_ANY_ORDER(width, value, min, uint, uint)
  return value;
}

uint Plus(uint a, uint b) { return a + b; }

uint SumOver(uint width, uint value) {
  IN_ANY_ORDER(width, value, Plus, uint, uint)
  return value;
}

// A norm's squares are summed by so many threads: thread l adds terms l, l + kNormLanes and so on,
// and a butterfly adds the threads.
const uint kNormLanes = kPortable ? kChains : kTeam;

// 1 / rms, from this thread's share of the squares.
float NormFactor(float squares, uint columns, float epsilon) {
  const float total = SumOver(kNormLanes, squares);
  if (kPortable) return InverseRoot(total * RoundedReciprocal(float(columns)) + epsilon);
  return inversesqrt(total / float(columns) + epsilon);
}

#define NORMALISED(x, factor, gain) (kPortable ? (x) * (factor) * (gain) : (x) * (gain) * (factor))

// That of a row, from the partial sums that its writer left.
float InverseRms(Address squares, uint row, uint columns, float epsilon) {
  const uint pieces = CEIL_DIV(columns, kPiece);
  float sum = 0.0;
  [[unroll]] for (uint first = 0; first < (kWidth != 0 ? CEIL_DIV(kWidth, kPiece) : pieces);
                  first += kNormLanes) {
    const uint piece = first + Thread() % kNormLanes;
    sum += piece < pieces ? RowOf(squares, row, pieces).at[piece] : 0.0;
  }
  return NormFactor(sum, columns, epsilon);
}
