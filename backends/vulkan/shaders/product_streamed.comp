// A product of a few tokens with matrix instructions, bound by how fast the weights can be read
// (see split_depth.glsl for who does what). A team always has its next slabs on their way.
//
// With one token, each team stages its own segment in shared memory, which saves a dispatch, and
// the token fills all eight columns of the instruction.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "matrices.glsl"
#include "reduce.glsl"
#include "decoder.glsl"
#include "row_source.glsl"
#include "segments.glsl"
#include "epilogue.glsl"
#include "split_depth.glsl"
#include "fragments.glsl"
#include "staging.glsl"
#include "chains.glsl"

const bool kLone = kTokens == 1;
const uint kTeamDuets = kHeldUnits * kUnit / 32;

shared uvec4 staged[kLone ? kThreads / kTeam * kTeamDuets * 4 : 1];

uint StagedAt(uint duet, uint t) { return ((Team() - OwnSegment()) * kTeamDuets + duet) * 4 + t; }

void StoreInputs(uint duet, uint t, uvec4 halves) { staged[StagedAt(duet, t)] = halves; }

uvec4 Inputs(uint block, uint slab, uint duet) {
  const uint index = slab * (kSlabSteps / 2) + duet;
  if (kLone) return staged[StagedAt(index, Lane() % 4)];
  return BlockAt(p.source.x, Group().y * kBlocks + block).at[index * kTeam + Lane()];
}

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().y)) return;
  const uint first_tile = FirstTile(Team() / Segments());
  const uvec2 own = OwnSlabs();
  Slab slabs[kTiles];
  Slab next[kTiles];
  LoadSlabs(first_tile, own.x, slabs);
  LoadSlabs(first_tile, min(own.x + 1, own.y - 1), next);
  const Epilogue epilogue = EpilogueOf(Thread());

  vec2 factors[kBlocks];
  if (kLone) {
    factors[0] = vec2(StageSegment(Group().y / p.sharers, OwnSegment()));
    subgroupBarrier();
  } else {
    [[unroll]] for (uint block = 0; block < kBlocks; ++block) {
      factors[block] = LaneFactors(p.factors, Group().y * kBlocks + block, OwnSegment());
    }
  }

  // Two slabs a round, so that neither has to move between registers.
  ClearChains();
  [[dont_unroll]] for (uint index = own.x; index < own.y; index += 2) {
    MultiplySlabs(slabs, index);
    if (index + 2 < own.y) LoadSlabs(first_tile, index + 2, slabs);
    if (index + 1 < own.y) MultiplySlabs(next, index + 1);
    if (index + 3 < own.y) LoadSlabs(first_tile, index + 3, next);
  }

  [[unroll]] for (uint i = 0; i < kTiles * kBlocks; ++i) {
    const vec4 sums = Elements(chains[i]) * factors[i % kBlocks].xyxy;
    const uint token = i % kBlocks * kBlockTokens + Lane() % 4 * 2;
    if (token < kTokens) LeaveSums(i / kBlocks, token, sums.xz);
    if (!kLone) LeaveSums(i / kBlocks, token + 1, sums.yw);
  }
  AddSegmentsAndFinish(epilogue);
}
