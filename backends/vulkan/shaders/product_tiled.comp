// A product of many tokens with matrix instructions, bound by arithmetic.
//
// Group (x, y) multiplies block x of kTokens tokens, so that neighbouring groups read the same
// weights, and each of its teams has kTiles tiles. Weights go from memory to registers; the inputs,
// which all teams need, go through two alternating buffers of shared memory. A team walks the
// segments in turn and adds each one's chains to its totals.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "matrices.glsl"
#include "decoder.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "segments.glsl"
#include "epilogue.glsl"
#include "fragments.glsl"
#include "chains.glsl"

const uint kBlockInputs = kSlabSteps / 2 * kTeam;
const uint kSlabInputs = kBlocks * kBlockInputs;
const uint kFetches = kSlabInputs / kThreads;

shared uvec4 buffers[2 * kSlabInputs];

uvec4 fetched[kFetches];

void FetchInputs(uint slab) {
  [[unroll]] for (uint i = 0; i < kFetches; ++i) {
    const uint item = i * kThreads + Thread();
    fetched[i] = BlockAt(p.source.x, Group().x * kBlocks + item / kBlockInputs)
                     .at[slab * kBlockInputs + item % kBlockInputs];
  }
}

void ShareInputs(uint slab) {
  [[unroll]] for (uint i = 0; i < kFetches; ++i) {
    buffers[slab % 2 * kSlabInputs + i * kThreads + Thread()] = fetched[i];
  }
  barrier();
}

uvec4 Inputs(uint block, uint slab, uint duet) {
  return buffers[slab % 2 * kSlabInputs + block * kBlockInputs + duet * kTeam + Lane()];
}

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().x)) return;
  const uint first_tile = (Group().y * (kThreads / kTeam) + Team()) * kTiles;
  const uint count = SlabsIn(SourceColumns());
  vec4 totals[kTiles * kBlocks];
  [[unroll]] for (uint i = 0; i < kTiles * kBlocks; ++i) totals[i] = vec4(0);

  Slab next[kTiles];
  LoadSlabs(first_tile, 0, next);
  FetchInputs(0);
  uint index = 0;
  [[dont_unroll]] for (uint segment = 0; index < count; ++segment) {
    ClearChains();
    const uint end = min(index + SegmentUnits() * kUnitSlabs, count);
    [[dont_unroll]] for (; index < end; ++index) {
      ShareInputs(index);
      Slab slabs[kTiles];
      [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) slabs[tile] = next[tile];
      FetchInputs(min(index + 1, count - 1));
      LoadSlabs(first_tile, min(index + 1, count - 1), next);
      MultiplySlabs(slabs, index);
    }
    [[unroll]] for (uint i = 0; i < kTiles * kBlocks; ++i) {
      const vec2 factors = LaneFactors(p.factors, Group().x * kBlocks + i % kBlocks, segment);
      totals[i] += Elements(chains[i]) * factors.xyxy;
    }
  }

  [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
    const Epilogue of_pair = EpilogueOfPair((first_tile + tile) * kTilePairs + Lane() / 4);
    [[unroll]] for (uint block = 0; block < kBlocks; ++block) {
      const uint token = Group().x * kTokens + block * kBlockTokens + Lane() % 4 * 2;
      const Epilogue even = ForToken(of_pair, token);
      const Epilogue odd = ForToken(of_pair, token + 1);
      FinishInLane(even, totals[tile * kBlocks + block].xz);
      FinishInLane(odd, totals[tile * kBlocks + block].yw);
    }
  }
}
