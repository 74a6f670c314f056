#pragma once

#include <type_traits>

namespace isofuse {

template <typename T>
constexpr T CeilDiv(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T RoundUp(T value, std::type_identity_t<T> multiple) {
  return CeilDiv(value, multiple) * multiple;
}

}  // namespace isofuse
