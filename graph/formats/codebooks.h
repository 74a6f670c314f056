// In the IQ1 to IQ3 formats an index stands for a run of weights.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace isofuse {

template <size_t kRun>
using Codebook = std::span<const std::array<int8_t, kRun>>;

// Eight times the weights of IQ1_S and IQ1_M: -1, 0 or 1, shifted by an eighth. The top bit of the
// twelve in an index says that the shift is downwards.
extern const Codebook<8> kIq1Codebook;

// Magnitudes.
extern const Codebook<8> kIq2XxsCodebook;
extern const Codebook<8> kIq2XsCodebook;
extern const Codebook<8> kIq2SCodebook;
extern const Codebook<4> kIq3XxsCodebook;
extern const Codebook<4> kIq3SCodebook;

}  // namespace isofuse
