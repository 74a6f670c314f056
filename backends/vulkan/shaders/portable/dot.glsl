// The products of four signed bytes with four others, added up.

layout(constant_id = 22) const bool kIntegerDots = false;

// OpSDot, which this glslc has no name for. spirv.cc takes it out where the device lacks it.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
int PackedDot(uint a, uint b, spirv_literal uint format);

ivec4 BytesOf(uint word) { return ivec4(word << 24, word << 16, word << 8, word) >> 24; }

int Dot(uint a, uint b) {
  if (kIntegerDots) return PackedDot(a, b, 0);
  const ivec4 products = BytesOf(a) * BytesOf(b);
  return products.x + products.y + products.z + products.w;
}
