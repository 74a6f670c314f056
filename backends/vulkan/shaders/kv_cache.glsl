// A page of a cache holds, for each head, kPageKeys positions in f16. Keys lie position by
// position and values column by column, so that each is contiguous along the sum that reads it.

Address HeadPage(Address cache, uint page, uint heads, uint head, uint head_size) {
  const uint bytes = 2 * kPageKeys * head_size;
  return Offset(Offset(cache, page, heads * bytes), head, bytes);
}

uint KeyIndex(uint position, uint column, uint head_size) {
  return position % kPageKeys * head_size + column;
}

uint ValueIndex(uint position, uint column) { return column * kPageKeys + position % kPageKeys; }
