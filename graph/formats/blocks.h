// One description of each format, from which both GPU back ends pack their weights.
//
// A description is a struct whose members are a block's bytes, in order, with kTraits and the
// functions that Traits names (block_parts.h).
#pragma once

#include <algorithm>
#include <tuple>

#include "graph/formats/codebook_blocks.h"
#include "graph/formats/scalar_blocks.h"

namespace isofuse::blocks {

// In the order of Format.
using All = std::tuple<F32, F16, BF16, Q8_0, Q4_0, Q5_0, Q4_K, Q6_K, Q4_1, Q5_1, Q2_K, Q3_K, Q5_K,
                       IQ4_NL, IQ4_XS, MXFP4, IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS, IQ3_S,
                       TQ1_0, TQ2_0, Q1_0, Q2_0, NVFP4, F8_E4M3>;
static_assert(std::tuple_size_v<All> == kFormatCount);

template <Format kFormat>
using Of = std::tuple_element_t<static_cast<size_t>(kFormat), All>;

// The largest of some magnitudes. They order as their bits do, with NaN last, where fmax would
// drop it.
struct Peak {
  constexpr void Add(float number) {
    bits = std::max(bits, std::bit_cast<uint32_t>(number) & 0x7fffffff);
  }
  constexpr float value() const { return std::bit_cast<float>(bits); }
  constexpr bool finite() const { return bits < 0x7f800000; }

  uint32_t bits = 0;
};

}  // namespace isofuse::blocks
