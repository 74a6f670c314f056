#pragma once

#include <numbers>

#include "graph/ops.h"

namespace isofuse::cuda {

inline constexpr float kLog2e = std::numbers::log2e_v<float>;

// Every activation is x / (1 + 2^-p(x)) for an odd polynomial p, so kernels need no branch for it.
struct Activation {
  static constexpr int kTerms = 5;

  static constexpr Activation Of(ops::Activation activation) {
    constexpr float kGeluSlope = kLog2e * 1.5957691216f;
    switch (activation) {
      case ops::Activation::kSilu:
        return {{kLog2e}};
      case ops::Activation::kGelu:
        return {{kGeluSlope, kGeluSlope * 0.044715f}};
      case ops::Activation::kExactGelu:  // A minimax fit, which leaves results within 4e-6.
        return {{2.30204368f, 0.105229974f, -3.62046791e-4f, -8.79099607e-5f, 3.21038942e-6f}};
      case ops::Activation::kRelu:
        break;
    }
    return {{1e38f}};
  }

  constexpr bool exists() const { return terms[0] != 0; }

  float terms[kTerms];  // Of x, x^3 and so on.
};

}  // namespace isofuse::cuda
