// The product of a few tokens, bound by how fast the weights can be read. Group (x, y) has kTiles
// tiles and kTokens tokens. In a round, each 16 of its threads sum one unit of the tiles' rows.
// Then a thread takes one row of one token, and adds the round's units to its total in order.
//
// With kUnrounded, those 16 threads first round their unit of the lone token, which saves a launch.
#version 460
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "tiles.glsl"
#include "portable/strips.glsl"
#include "portable/inputs.glsl"
#include "portable/rounding.glsl"
#include "portable/epilogue.glsl"
#include "portable/unit_sums.glsl"

const bool kRounds = (kVariant & kUnrounded) != 0;
const uint kSlots = kThreads / kTileRows;
const uint kResults = kTiles * kTokens;  // Each for 16 threads.
const uint kPassResults = kResults < 8 ? kResults : 8;

shared uvec4 rounded[kRounds ? kSlots * kUnitInputs : 1];
shared float round_sums[kPassResults * kThreads];

uint unit;

uint Slot() { return Thread() / kTileRows; }

// Slots past the last unit load it too, but sum nothing.
uint UnitIn(uint round) { return min(round * kSlots + Slot(), Units() - 1); }

void StoreInput(uint index, uvec4 bits) { rounded[Slot() * kUnitInputs + index] = bits; }

uvec4 Input(uint token, uint index) {
  if (kRounds) return rounded[Slot() * kUnitInputs + index];
  const Address first = Address(InputsOf(p.source.x, Group().y * kTokens / p.sharers));
  return Words4(Offset(first, unit, 16 * kUnitInputs)).at[token * Units() * kUnitInputs + index];
}

// The whole workgroup calls this.
float WithRound(float total, uint round, uint rounds) {
  [[unroll]] for (uint first = 0; first < kResults; first += kPassResults) {
    if (rounds > 1 || first > 0) barrier();
    [[unroll]] for (uint i = 0; i < kPassResults; ++i) {
      round_sums[i * kThreads + Thread()] = unit_sums[first + i];
    }
    barrier();
    if (Slot() - first < kPassResults) {
      [[unroll]] for (uint slot = 0; slot < kSlots; ++slot) {
        const float sum = round_sums[(Slot() - first) * kThreads + slot * kTileRows + TileRow()];
        if (round * kSlots + slot < Units()) total += sum;
      }
    }
  }
  return total;
}

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().y)) return;
  const uint rounds = CEIL_DIV(Units(), kSlots);
  const uint row = kRounds ? SourceRow(Group().y / p.sharers) : 0;
  const Address x = Offset(p.source.x, row, 4 * SourceColumns());
  Columns columns;
  if (kRounds) columns = LoadColumns(x, UnitIn(0));
  BeginRows(Group().x * kTiles, UnitIn(0));
  const float factor = kRounds && IsSet(p.source.gain) ? SourceInverseRms(row) : 1.0;
  const Epilogue epilogue = PrepareEpilogue(
      Group().x * kTiles + Slot() % kTiles,
      Slot() < kResults ? Group().y * kTokens + Slot() / kTiles : kEmpty);

  float total = 0.0;
  uint round = 0;
  [[dont_unroll]] do {
    unit = UnitIn(round);
    if (kRounds) {
      Round(columns, unit, factor);
      if (rounds > 1) columns = LoadColumns(x, UnitIn(round + 1));
      if (kSubgroup < kTileRows) barrier();
      subgroupBarrier();
    }
    if (round * kSlots + Slot() < Units()) {
      SumUnit(unit, kWidth == 0 || rounds > 1, UnitIn(round + 1));
    }
    total = WithRound(total, round, rounds);
  } while (rounds > 1 && ++round < rounds);
  Finish(epilogue, total);
}
