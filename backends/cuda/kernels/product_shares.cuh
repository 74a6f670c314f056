// Which blocks of a grid work on which part of a product.
#pragma once

#include <algorithm>

#include "backends/cuda/kernels/product.h"

namespace isofuse::cuda {

struct PartShare {
  int first_block;
  int tiles_per_block;
  int ring_slots;
};

using PartShares = PartShare[ProductParams::kMaxParts];

__device__ inline int PartOfBlock(const PartShares& shares, int parts, int block) {
  int part = 0;
#pragma unroll
  for (int i = 1; i < ProductParams::kMaxParts; ++i)
    part += i < parts && block >= shares[i].first_block;
  return part;
}

// Deals out tiles, `granule` at a time, so that the busiest block's tiles cost the least. Returns
// how many blocks it uses: at most `blocks`, or one for each part.
template <typename Cost>
int ShareBlocks(const ProductParams& product, int blocks, int granule, Cost tile_cost,
                PartShares& shares) {
  blocks = std::max(blocks, product.part_count);
  const auto matrix = [&](int i) -> const PackedMatrix& { return product.parts[i].matrix; };
  for (int i = 0; i < product.part_count; ++i) {
    shares[i].tiles_per_block = RoundUp(CeilDiv(matrix(i).tiles(), blocks), granule);
  }
  const auto cost_if_grown = [&](int i) {
    return (shares[i].tiles_per_block + granule) * tile_cost(matrix(i));
  };
  while (true) {
    int used = 0;
    int lightest = 0;
    for (int i = 0; i < product.part_count; ++i) {
      shares[i].first_block = used;
      used += CeilDiv(matrix(i).tiles(), shares[i].tiles_per_block);
      if (cost_if_grown(i) < cost_if_grown(lightest)) lightest = i;
    }
    if (used <= blocks) return used;
    shares[lightest].tiles_per_block += granule;
  }
}

}  // namespace isofuse::cuda
