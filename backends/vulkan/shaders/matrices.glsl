// The 16 x 8 x 16 matrix instruction, on operands that are built in registers.
//
// Vulkan does not say which lane holds which element, so probe.comp checks at start-up that lane
// 4 g + t of a subgroup of 32 has, in this order:
//   Left   columns 2 t, 2 t + 1, 2 t + 8 and 2 t + 9 of row g, then the same of row g + 8
//   Right  rows 2 t, 2 t + 1, 2 t + 8 and 2 t + 9 of column g
//   Sums   columns 2 t and 2 t + 1 of row g, then the same of row g + 8
// The sum over the depth may pair columns with rows in any way, so a lane simply gives both
// operands the same four columns of its own.
//
// The types are spelt as in NVIDIA's older extension, which every glslc knows. spirv.cc turns them
// into those of VK_KHR_cooperative_matrix.
#define MATRICES
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_cooperative_matrix : require
#pragma use_vulkan_memory_model

#define Left fcoopmatNV<16, gl_ScopeSubgroup, 16, 16>
#define Right fcoopmatNV<16, gl_ScopeSubgroup, 16, 8>
#define Sums fcoopmatNV<32, gl_ScopeSubgroup, 16, 8>
#define MultiplyAdd coopMatMulAddNV

Left MakeLeft(f16vec2 top01, f16vec2 bottom01, f16vec2 top23, f16vec2 bottom23) {
  Left left = Left(0.0);
  left[0] = top01.x, left[1] = top01.y, left[2] = top23.x, left[3] = top23.y;
  left[4] = bottom01.x, left[5] = bottom01.y, left[6] = bottom23.x, left[7] = bottom23.y;
  return left;
}

Left MakeLeft(uvec4 bits) {
  return MakeLeft(unpackFloat2x16(bits.x), unpackFloat2x16(bits.y), unpackFloat2x16(bits.z),
                  unpackFloat2x16(bits.w));
}

// `bits` holds two operands.
Right MakeRight(uvec4 bits, uint which) {
  const f16vec2 low = unpackFloat2x16(bits[2 * which]);
  const f16vec2 high = unpackFloat2x16(bits[2 * which + 1]);
  Right right = Right(0.0);
  right[0] = low.x, right[1] = low.y, right[2] = high.x, right[3] = high.y;
  return right;
}

vec4 Elements(Sums sums) { return vec4(sums[0], sums[1], sums[2], sums[3]); }
