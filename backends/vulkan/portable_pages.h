// Pages leave and enter a portable device in the layout that docs/arithmetic.md gives them.
#pragma once

#include <cstddef>
#include <span>

#include "graph/plan/plan.h"

namespace isofuse::vulkan {

enum class PageLayout : uint8_t { kShaders, kPortable };

// Rearranges a page of `group` that is in the other layout.
void ConvertPage(const Plan& plan, int group, PageLayout wanted, std::span<std::byte> page);

}  // namespace isofuse::vulkan
