// The portable product, for any number of tokens (see split_depth.glsl for who does what).
//
// In its team's segment a lane runs one chain of f32 fma for each row and token, over its own 32
// columns of each stripe in order. A butterfly then adds the four lanes that share a pair of rows.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "decoder.glsl"
#include "row_source.glsl"
#include "segments.glsl"
#include "epilogue.glsl"
#include "split_depth.glsl"

vec2 Chain(Step w, vec4 x, vec2 sums) {
  sums = fma(vec2(w.top01.x, w.bottom01.x), x.xx, sums);
  sums = fma(vec2(w.top01.y, w.bottom01.y), x.yy, sums);
  sums = fma(vec2(w.top23.x, w.bottom23.x), x.zz, sums);
  return fma(vec2(w.top23.y, w.bottom23.y), x.ww, sums);
}

void main() {
  PrepareDecoder();
  const Epilogue epilogue = EpilogueOf(Thread());
  const uint first_tile = FirstTile(Team() / Segments());
  const uint stride = CEIL_DIV(SourceColumns(), kStripeColumns) * kStripeColumns;
  const Address inputs = Offset(p.source.x, FirstToken(), 4 * stride);
  const uint last_token = min(kTokens, p.tokens - FirstToken()) - 1;

  vec2 sums[kTiles * kTokens];
  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) sums[i] = vec2(0);
  const uvec2 own = OwnSlabs();
  [[dont_unroll]] for (uint index = own.x; index < own.y; ++index) {
    Slab slabs[kTiles];
    [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
      slabs[tile] = LoadSlab(TileAt(first_tile + tile), SlabsIn(SourceColumns()), index, Lane());
    }
    const uint first_step = index * kSlabSteps;
    const uint first_four =
        (first_step / kStripeSteps * 4 + Lane() % 4) * kStripeSteps + first_step % kStripeSteps;
    [[unroll]] for (uint step = 0; step < kSlabSteps; ++step) {
      Step weights[kTiles];
      [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) weights[tile] = Decode(slabs[tile], step);
      [[unroll]] for (uint token = 0; token < kTokens; ++token) {
        const vec4 x = Floats4(inputs).at[min(token, last_token) * (stride / 4) + first_four + step];
        [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
          sums[tile * kTokens + token] = Chain(weights[tile], x, sums[tile * kTokens + token]);
        }
      }
    }
  }

  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) {
    const vec2 pair = vec2(SumOver(4, sums[i].x), SumOver(4, sums[i].y));
    if (Lane() % 4 == 0) LeaveSums(i / kTokens, i % kTokens, pair);
  }
  AddSegmentsAndFinish(epilogue);
}
