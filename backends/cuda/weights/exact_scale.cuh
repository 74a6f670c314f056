#pragma once

namespace isofuse::cuda {

inline constexpr float kMaxHalf = 65504;

__device__ inline float ClampToHalf(float x) { return fminf(fmaxf(x, -kMaxHalf), kMaxHalf); }

// The power of two that brings `peak` into [2^kExponent, 2^(kExponent + 1)), and its inverse.
// Multiplying by it is exact, and lets f16 hold numbers of any magnitude.
struct ExactScale {
  template <int kExponent>
  __device__ static ExactScale For(float peak) {
    const int biased = max(__float_as_int(peak) >> 23, 32);
    return {__int_as_float((254 + kExponent - biased) << 23),
            __int_as_float((biased - kExponent) << 23)};
  }

  float factor;
  float inverse;
};

}  // namespace isofuse::cuda
