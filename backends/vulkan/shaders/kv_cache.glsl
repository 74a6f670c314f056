// A page of a cache holds, for each head, kPageKeys positions in f16. Keys lie position by
// position and values column by column, so that each is contiguous along the sum that reads it.
//
// In Q8_0 a head is laid out like one of half the size, whose elements are two codes plus 128: of
// columns c and c + 8 of each 16. So no 16 bits are shared by two positions, which different
// workgroups write. Then come the f16 scales of the positions, for one block after another.

const uint kCacheBlock = 32;
const bool kKeysInCodes = (kVariant & kQuantisedKeys) != 0;
const bool kValuesInCodes = (kVariant & kQuantisedValues) != 0;

Address HeadPage(Address cache, bool codes, uint page, uint heads, uint head, uint head_size) {
  const uint bytes = codes ? (kCacheBlock + 2) * head_size : 2 * kPageKeys * head_size;
  return Offset(Offset(cache, page, heads * bytes), head, bytes);
}

uint PairOfCodes(uint column) { return column / 16 * 8 + column % 8; }

// These three count 16 bits.
uint KeyIndex(uint position, uint column, uint head_size) {
  return kKeysInCodes ? position % kPageKeys * (head_size / 2) + PairOfCodes(column)
                      : position % kPageKeys * head_size + column;
}

uint ValueIndex(uint position, uint column) {
  return (kValuesInCodes ? PairOfCodes(column) : column) * kPageKeys + position % kPageKeys;
}

uint ScaleIndex(uint position, uint column, uint head_size) {
  return (head_size / 2 + column / kCacheBlock) * kPageKeys + position % kPageKeys;
}

// Set into the low bits of 0x6400, a stored byte is the f16 kCodeBias + code.
const float kCodeBias = 1024 + 128;

uvec4 BiasedCodes(uvec4 pairs, uint column) {
  return pairs >> (column & 8) & 0x00ff00ffu | 0x64006400u;
}
