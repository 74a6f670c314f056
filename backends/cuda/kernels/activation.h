#pragma once

#include <numbers>

namespace isofuse::cuda {

inline constexpr float kLog2e = std::numbers::log2e_v<float>;

// SiLU and GELU are both x / (1 + 2^-(linear x + cubic x^3)).
struct Activation {
  float linear;
  float cubic;
};

inline constexpr Activation kSilu = {kLog2e, 0};
inline constexpr Activation kGelu = {kLog2e * 1.5957691216f, kLog2e * 1.5957691216f * 0.044715f};

}  // namespace isofuse::cuda
