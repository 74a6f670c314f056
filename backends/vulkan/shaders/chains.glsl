// The inner loop of every product with matrix instructions: kTiles tiles by kBlocks blocks of
// tokens. Each sum is one chain of instructions through the steps of a segment, in order.

const uint kBlocks = CEIL_DIV(kTokens, kBlockTokens);

Sums chains[kTiles * kBlocks];

// This lane's two Right operands for duet `duet` of slab `slab`.
uvec4 Inputs(uint block, uint slab, uint duet);

void ClearChains() { [[unroll]] for (uint i = 0; i < kTiles * kBlocks; ++i) chains[i] = Sums(0.0); }

void LoadSlabs(uint first_tile, uint index, out Slab slabs[kTiles]) {
  [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
    slabs[tile] = LoadSlab(TileAt(first_tile + tile), SlabsIn(SourceColumns()), index, Lane());
  }
}

void MultiplySlabs(Slab slabs[kTiles], uint index) {
  [[unroll]] for (uint duet = 0; duet < kSlabSteps / 2; ++duet) {
    uvec4 inputs[kBlocks];
    [[unroll]] for (uint block = 0; block < kBlocks; ++block) {
      inputs[block] = Inputs(block, index, duet);
    }
    [[unroll]] for (uint second = 0; second < 2; ++second) {
      [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
        const Step w = Decode(slabs[tile], 2 * duet + second);
        Left left = MakeLeft(w.top01, w.bottom01, w.top23, w.bottom23);
        [[unroll]] for (uint block = 0; block < kBlocks; ++block) {
          Right right = MakeRight(inputs[block], second);
          chains[tile * kBlocks + block] = MultiplyAdd(left, right, chains[tile * kBlocks + block]);
        }
      }
    }
  }
}
