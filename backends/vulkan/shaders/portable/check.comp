// What the portable arithmetic asks of a device, on one Trial a thread, for the host to compare.
#version 460
#define PARAMS BufferParams
#include "common.glsl"
#include "portable/dot.glsl"

layout(buffer_reference, buffer_reference_align = 4) buffer Trials { ArithmeticTrial at[]; };

void main() {
  const uint index = Group().x * kThreads + Thread();
  const float x = Trials(p.data).at[index].x;
  const float y = Trials(p.data).at[index].y;
  const uint bits = Trials(p.data).at[index].bits;
  Trials(p.data).at[index].results =
      float[](x * y + x, 0.0 + 0.0 * x, float(int(bits)), float(bits),
              float(Dot(bits, bits * bits)), unpackHalf2x16(bits & 0x87ffu).x,
              float(NearestHalf(x * y)), Short(x), Narrow(x), Reciprocal(y), RoundedReciprocal(y),
              InverseRoot(y), Exp(x), Log(y), Gated(y, x), Softplus(x));
}
