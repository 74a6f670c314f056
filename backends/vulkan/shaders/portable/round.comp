// Rounds token y for a product, with 16 threads for each unit.
#version 460
#define PARAMS StageParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "portable/layout.glsl"
#include "portable/inputs.glsl"
#include "portable/rounding.glsl"

uint OwnUnit() { return (Group().x * kThreads + Thread()) / kTileRows; }

void StoreInput(uint index, uvec4 bits) {
  if (OwnUnit() < Units()) InputsOf(p.staged, Group().y).at[OwnUnit() * kUnitInputs + index] = bits;
}

void main() {
  const uint gathered = GatheredRow(p.gathering, Group().y);
  if (gathered == kEmpty) return;
  const uint row = SourceRow(gathered);
  const uint unit = min(OwnUnit(), Units() - 1);
  const Columns x = LoadColumns(Offset(p.source.x, row, 4 * SourceColumns()), unit);
  Round(x, unit, IsSet(p.source.gain) ? SourceInverseRms(row) : 1.0);
}
