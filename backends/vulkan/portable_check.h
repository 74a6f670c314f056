// Quick comparisons of a device with the processor, for when it is first opened.
#pragma once

#include <string>

#include "backends/vulkan/context.h"

namespace isofuse::vulkan {

// Names an operation of docs/arithmetic.md that gives other bits here. Empty if none does.
absl::StatusOr<std::string> FindOtherArithmetic(const Context& context);

// Whether a product with integer matrices is right.
absl::StatusOr<bool> IntegerMatricesAgree(Context context);

}  // namespace isofuse::vulkan
