// What every shader starts with. A shader defines PARAMS as its struct from interface.h.
//
// No shader needs `precise`: spirv.cc forbids contraction in all of them, so a sum is fused
// exactly where it is spelt fma().
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require

#include "interface.h"

// The fields of Kernel in kernel.h, in order. The others are declared where they are used.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint kSubgroup = 32;
layout(constant_id = 2) const uint kThreads = 256;
layout(constant_id = 3) const uint kWidth = 256;  // A length to unroll for; 0 if it is a parameter.
layout(constant_id = 4) const uint kTiles = 1;
layout(constant_id = 5) const uint kTokens = 8;
layout(constant_id = 6) const uint kVariant = 1;
layout(constant_id = 21) const bool kPortable = false;  // Whether to follow docs/arithmetic.md.

layout(push_constant) uniform Launch {
  uvec2 first_group;  // A large grid is dispatched in slices.
  PARAMS p;
};

layout(buffer_reference, buffer_reference_align = 2) buffer Shorts { uint16_t at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Floats2 { vec2 at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Words2 { uvec2 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Floats4 { vec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Words4 { uvec4 at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer TokenRows { TokenRow at[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer OutputRows { OutputRow at[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Places { SlotPlace at[]; };

// Stands for minus infinity where the difference of two of them must be a number.
const float kLowest = -3.4028234e38;
const uint kMinusInfinityBits = 0xff800000u;
const uint kNanBits = 0x7fc00000u;

#define CEIL_DIV(value, divisor) (((value) + (divisor) - 1) / (divisor))
#define QUAD_OF(floats, at) vec4(floats[at], floats[(at) + 1], floats[(at) + 2], floats[(at) + 3])

bool IsSet(Address address) { return (address.x | address.y) != 0; }

// base + index * bytes in 64 bits, which not every device has a type for.
Address Offset(Address base, uint index, uint bytes) {
  uint high, low, carry;
  umulExtended(index, bytes, high, low);
  low = uaddCarry(base.x, low, carry);
  return Address(low, base.y + high + carry);
}

Floats RowOf(Address matrix, uint row, uint columns) {
  return Floats(Offset(matrix, row, 4 * columns));
}

uvec2 Group() { return first_group + gl_WorkGroupID.xy; }
uint Thread() { return gl_SubgroupID * kSubgroup + gl_SubgroupInvocationID; }
uint Team() { return Thread() / kTeam; }
uint Lane() { return Thread() % kTeam; }

// A sum of products that is fused unless the arithmetic is the portable one.
#define MUL_ADD(a, b, c) (kPortable ? (a) * (b) + (c) : fma(a, b, c))

// Vulkan's own may overflow, and loses digits near 0.
float Tanh(float x) {
  const float s = x * x;
  const float series = fma(s, fma(s, fma(s, 62.0 / 2835.0, -17.0 / 315.0), 2.0 / 15.0), -1.0 / 3.0);
  const float small = exp(max(-2.0 * abs(x), -80.0));
  return s < 0.0625 ? fma(x * s, series, x) : sign(x) * (1.0 - small) / (1.0 + small);
}

const float kMaxHalf = 65504.0;

vec2 ClampToHalves(vec2 x) { return clamp(x, -kMaxHalf, kMaxHalf); }

// By their bits, as a driver may assume that no number is NaN.
uint Magnitude(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool IsWithin(float x, float limit) { return Magnitude(x) <= floatBitsToUint(limit); }

// `result`, unless `cause` is not finite.
float Tainted(float result, float cause) {
  return IsWithin(cause, -kLowest) ? result : uintBitsToFloat(kNanBits);
}

// Flags the row unless |x| is within `limit` (see StepResult::faulty_rows).
void CheckRange(float x, float limit, Address faults, uint row) {
  if (!IsWithin(x, limit)) Words(faults).at[row] = 1;
}

#include "portable/functions.glsl"
