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

float SumOver(uint width, float value) {
  [[unroll]] for (uint stride = 1; stride < width; stride *= 2) value += Exchange(value, stride);
  return value;
}

float MaxOver(uint width, float value) {
  [[unroll]] for (uint stride = 1; stride < width; stride *= 2) {
    value = max(value, Exchange(value, stride));
  }
  return value;
}

uint MinOver(uint width, uint value) {
  [[unroll]] for (uint stride = 1; stride < width; stride *= 2) {
    value = min(value, Exchange(value, stride));
  }
  return value;
}

// 1 / rms of a row, from the partial sums that its writer left. Lane l of each team adds pieces l,
// l + 32 and so on, and a butterfly adds the lanes.
float InverseRms(Address squares, uint row, uint columns, float epsilon) {
  const uint pieces = CEIL_DIV(columns, kPiece);
  float sum = 0.0;
  [[unroll]] for (uint first = 0; first < (kWidth != 0 ? CEIL_DIV(kWidth, kPiece) : pieces);
                  first += kTeam) {
    sum += first + Lane() < pieces ? RowOf(squares, row, pieces).at[first + Lane()] : 0.0;
  }
  return inversesqrt(SumOver(kTeam, sum) / float(columns) + epsilon);
}
