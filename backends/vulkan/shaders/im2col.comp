// A thread copies one unit of columns for kTiles consecutive rows of the result, and its neighbours
// the next units. So it divides only once, and every load and store is coalesced. A unit is four
// channels if kVariant is kWholeQuads, and otherwise one.
#version 460
#define PARAMS Im2colParams
#include "common.glsl"

const uint kUnitBytes = kVariant == kWholeQuads ? 16 : 4;

// A place before the image wraps around to one past it.
uint Place(Axis axis, uint step, uint tap) {
  return step * axis.stride + tap * axis.dilation - axis.padding;
}

vec4 LoadUnit(uint index) {
  const Address unit = Offset(p.x, index, kUnitBytes);
  return kVariant == kWholeQuads ? Floats4(unit).at[0] : vec4(Floats(unit).at[0]);
}

void StoreUnit(uint index, vec4 values) {
  const Address unit = Offset(p.result, index, kUnitBytes);
  if (kVariant == kWholeQuads) {
    Floats4(unit).at[0] = values;
  } else {
    Floats(unit).at[0] = values.x;
  }
}

void main() {
  const uint row_units = p.down.window * p.across.window * p.pixel_units;
  const uint index = Group().x * kThreads + Thread();
  const uint first_row = index / row_units * kTiles;
  const uint unit = index % row_units;
  const uint tap = unit / p.pixel_units;
  const uvec2 taps = uvec2(tap % p.across.window, tap / p.across.window);

  uint across = first_row % p.across.steps;
  uint down = first_row / p.across.steps % p.down.steps;
  uint image = first_row / p.across.steps / p.down.steps;
  vec4 units[kTiles];
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    const uint x = Place(p.across, across, taps.x);
    const uint y = Place(p.down, down, taps.y);
    const uint pixel = (image * p.down.size + y) * p.across.size + x;
    const bool inside = first_row + i < p.rows && x < p.across.size && y < p.down.size;
    units[i] = inside ? LoadUnit(pixel * p.pixel_units + unit % p.pixel_units) : vec4(0);
    if (++across == p.across.steps) across = 0, ++down;
    if (down == p.down.steps) down = 0, ++image;
  }
  [[unroll]] for (uint i = 0; i < kTiles; ++i) {
    if (first_row + i < p.rows) StoreUnit((first_row + i) * row_units + unit, units[i]);
  }
}
