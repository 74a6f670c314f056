#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace isofuse {

// Sequences find each other's pages only within one scope, since the time that a prompt takes
// betrays whether it was seen before.
using CacheScope = std::string;

inline CacheScope NamedScope(const std::string& name) { return "=" + name; }

// One that nobody else has or can name.
inline CacheScope PrivateScope() {
  static std::atomic<uint64_t> count = 0;
  return "#" + std::to_string(++count);
}

}  // namespace isofuse
