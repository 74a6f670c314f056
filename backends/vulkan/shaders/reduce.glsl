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
