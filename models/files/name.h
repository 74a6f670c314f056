#pragma once

#include <cstdint>
#include <string_view>

namespace isofuse {

enum class Container : uint8_t { kFolder, kGguf };

// What each container calls a setting or a tensor. Empty where it has no such thing.
struct Name {
  constexpr std::string_view in(Container container) const {
    return container == Container::kFolder ? folder : gguf;
  }

  std::string_view folder;
  std::string_view gguf;
};

}  // namespace isofuse
