// The portable product of a few tokens (see split_depth.glsl for who does what).
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "decoder.glsl"
#include "row_source.glsl"
#include "segments.glsl"
#include "epilogue.glsl"
#include "fma_chains.glsl"
#include "split_depth.glsl"

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().y)) return;
  const Epilogue epilogue = EpilogueOf(Thread());
  SumSegment(FirstTile(Team() / Segments()), FirstToken(), OwnSlabs());
  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) {
    if (Lane() % 4 == 0) LeaveSums(i / kTokens, i % kTokens, chains[i]);
  }
  AddSegmentsAndFinish(epilogue);
}
