#pragma once

#include <limits>
#include <numbers>

#include "graph/ops.h"

namespace isofuse::cuda {

inline constexpr float kLog2e = std::numbers::log2e_v<float>;

// Every activation is (slope * m + offset) / (1 + 2^-p(m)), where p is an odd polynomial and m is x
// within bounds. So kernels need no branch for it.
struct Activation {
  static constexpr int kTerms = 5;

  static constexpr Activation Of(ops::Activation activation) {
    constexpr float kGeluSlope = kLog2e * 1.5957691216f;
    switch (activation) {
      case ops::Activation::kSilu:
        return {{kLog2e}, 1};
      case ops::Activation::kGelu:
        return {{kGeluSlope, kGeluSlope * 0.044715f}, 1};
      case ops::Activation::kExactGelu:  // A minimax fit, which leaves results within 4e-6.
        return {{2.30204368f, 0.105229974f, -3.62046791e-4f, -8.79099607e-5f, 3.21038942e-6f}, 1};
      case ops::Activation::kSigmoid:
        return {.terms = {kLog2e}, .slope = 0, .offset = 1};
      case ops::Activation::kClampedSilu:
        return {.terms = {kLog2e * 1.702f}, .slope = 1, .high = ops::kClamp};
      case ops::Activation::kClampedPlusOne:
        return {.slope = 2, .offset = 2, .low = -ops::kClamp, .high = ops::kClamp};
      case ops::Activation::kRelu:
        break;
    }
    return {{1e38f}, 1};
  }

  constexpr bool exists() const { return slope != 0 || offset != 0; }

  float terms[kTerms] = {};  // Of m, m^3 and so on.
  float slope = 0;
  float offset = 0;
  float low = -std::numeric_limits<float>::max();
  float high = std::numeric_limits<float>::max();
};

}  // namespace isofuse::cuda
