#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace isofuse::vulkan {

// Best first.
enum class DeviceKind : uint8_t { kDiscrete, kIntegrated, kOther, kSoftware };

// PCI ids.
inline constexpr uint32_t kAmd = 0x1002;
inline constexpr uint32_t kIntel = 0x8086;
inline constexpr uint32_t kNvidia = 0x10de;

// What a shader may ask of the device's f32 arithmetic. Unasked, Vulkan promises none of it.
struct FloatControls {
  bool subnormals = false;
  bool special_numbers = false;  // Infinities, NaN and the sign of zero.
  bool nearest_even = false;
};

// Of an instruction that multiplies matrices of signed bytes.
struct IntegerShape {
  uint32_t rows = 16;
  uint32_t tokens = 16;
  uint32_t depth = 16;
};

// What a driver says of a device, as far as any choice depends on it.
struct DeviceFacts {
  std::string name;
  std::string driver;  // Its name and version.
  uint32_t vendor = 0;
  DeviceKind kind = DeviceKind::kDiscrete;
  size_t memory_bytes = 0;
  bool unified_memory = false;

  // The default size of a subgroup, and those that a pipeline may ask for.
  int subgroup = 32;
  int min_subgroup = 32;
  int max_subgroup = 32;

  bool mixed_sign_dot = false;  // Accelerated; among AMD's, this tells RDNA3 from RDNA2.
  bool matrices = false;        // It has what shaders/matrices.glsl needs.
  bool integer_dots = false;
  std::optional<IntegerShape> integer_shape;  // If it has what product_matrices.comp needs.
  FloatControls floats;
};

}  // namespace isofuse::vulkan
