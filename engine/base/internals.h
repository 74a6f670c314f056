#pragma once

#include <utility>

namespace isofuse {

// The one friend of the public classes, which are handles on their Impl.
struct Internals {
  template <typename Handle, typename Pointer>
  static Handle Wrap(Pointer impl) {
    return Handle(std::move(impl));
  }

  template <typename Handle>
  static const auto& Of(const Handle& handle) {
    return handle.impl_;
  }
};

}  // namespace isofuse
