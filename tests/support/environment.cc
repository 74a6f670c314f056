// Hides Mesa's software Vulkan device from tests, which would take minutes on it, unless a driver
// is named. tests/backends/vulkan/on_lavapipe names it for the tests that are worth that time.
#include <cstdlib>

namespace {

[[maybe_unused]] const bool kHidden = std::getenv("VK_DRIVER_FILES") == nullptr &&
                                      setenv("VK_LOADER_DRIVERS_DISABLE", "*lvp*", 0) == 0;

}  // namespace
