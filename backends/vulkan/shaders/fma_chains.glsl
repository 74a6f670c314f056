// The inner loop of the portable products: kTiles tiles by kTokens tokens.
//
// In a segment a lane runs one chain of f32 fma for each row and token, over its own 32 columns of
// each stripe in order. A butterfly then adds the four lanes that share a pair of rows.

vec2 chains[kTiles * kTokens];

vec2 Chain(Step w, vec4 x, vec2 sums) {
  sums = fma(vec2(w.top01.x, w.bottom01.x), x.xx, sums);
  sums = fma(vec2(w.top01.y, w.bottom01.y), x.yy, sums);
  sums = fma(vec2(w.top23.x, w.bottom23.x), x.zz, sums);
  return fma(vec2(w.top23.y, w.bottom23.y), x.ww, sums);
}

// Leaves in `chains` the sums of the segment that is the slabs from `range.x` up to `range.y`.
// Tokens past the last read the padding of the input, and are dropped at the end.
void SumSegment(uint first_tile, uint first_token, uvec2 range) {
  const uint row_fours = CEIL_DIV(SourceColumns(), kStripeColumns) * (kStripeColumns / 4);
  // The rows of several tokens are dealt (see NormParams), so that a step is one run of 64 bytes.
  const uint lane_stride = kTokens == 1 ? kStripeSteps : 1;
  const uint step_stride = kTokens == 1 ? 1 : 4;

  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) chains[i] = vec2(0);
  [[dont_unroll]] for (uint index = range.x; index < range.y; ++index) {
    Slab slabs[kTiles];
    [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
      slabs[tile] = LoadSlab(TileAt(first_tile + tile), SlabsIn(SourceColumns()), index, Lane());
    }
    const uint first_step = index * kSlabSteps;
    const uint first_four = first_step / kStripeSteps * (kStripeColumns / 4) +
                            first_step % kStripeSteps * step_stride + Lane() % 4 * lane_stride;
    const Address inputs =
        Offset(Offset(p.source.x, first_token / p.sharers, 16 * row_fours), first_four, 16);
    [[unroll]] for (uint step = 0; step < kSlabSteps; ++step) {
      Step weights[kTiles];
      [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
        weights[tile] = Decode(slabs[tile], step);
      }
      [[unroll]] for (uint token = 0; token < kTokens; ++token) {
        const vec4 x = Floats4(inputs).at[token * row_fours + step * step_stride];
        [[unroll]] for (uint tile = 0; tile < kTiles; ++tile) {
          chains[tile * kTokens + token] = Chain(weights[tile], x, chains[tile * kTokens + token]);
        }
      }
    }
  }
  [[unroll]] for (uint i = 0; i < kTiles * kTokens; ++i) {
    chains[i] = vec2(SumOver(4, chains[i].x), SumOver(4, chains[i].y));
  }
}
