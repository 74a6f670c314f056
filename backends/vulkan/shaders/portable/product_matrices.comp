// The product of many tokens with block formats, by integer matrices of the device's own shape.
//
// Group (x, y) multiplies block x of 64 tokens by 128 rows. A subgroup has 32 of the rows, and as
// many tokens as it has lanes. In a step, each thread decodes one strip into shared memory; then
// the subgroups multiply the levels of each group by its high and its low bytes, and add the terms
// to their chains.
//
// Vulkan does not say which lane has which element. So steps, offsets and scales are loaded as
// matrices of the sums' own type, with a stride of 0, and floats are kept there as their bits. As
// in matrices.glsl, spirv.cc turns NVIDIA's spelling into that of VK_KHR_cooperative_matrix.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_NV_integer_cooperative_matrix : require
#pragma use_vulkan_memory_model
#define PARAMS ProductParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "tiles.glsl"
#include "portable/strips.glsl"
#include "portable/inputs.glsl"
#include "portable/epilogue.glsl"

layout(constant_id = 39) const uint kMatrixRows = 16;
layout(constant_id = 40) const uint kMatrixTokens = 8;
layout(constant_id = 41) const uint kMatrixDepth = 32;

#define Left icoopmatNV<8, gl_ScopeSubgroup, kMatrixRows, kMatrixDepth>
#define Right icoopmatNV<8, gl_ScopeSubgroup, kMatrixDepth, kMatrixTokens>
#define Sums icoopmatNV<32, gl_ScopeSubgroup, kMatrixRows, kMatrixTokens>
#define AS_FLOAT intBitsToFloat

const uint kStepStrips = 2;
const uint kDown = kTeam / kMatrixRows;
const uint kAcross = kSubgroup / kMatrixTokens;

// Of Sums, in a lane. A device that has some elements twice fails the check at start-up.
const uint kElements = kMatrixRows * kMatrixTokens / kSubgroup;

// An instruction that is deeper than a group gets zeros for the other group: they lie between the
// two. Memory is counted in eight bytes, and the strides keep rows in different banks.
const bool kPadded = kMatrixDepth * kGroups > kStripColumns;
const uint kSlices = kPadded ? 1 : kStripColumns / kGroups / kMatrixDepth;
const uint kStripLevels = kPadded ? 6 : 4;
const uint kRowStride = kStepStrips * kStripLevels + 2;
const uint kTokenStride = kStepStrips * 8 + 2;

shared uvec2 row_levels[kIntegerRows * kRowStride];
shared uvec2 token_bytes[kIntegerTokens * kTokenStride];
shared int row_factors[kStepStrips * kGroups * 2 * kIntegerRows];  // Steps, then offsets.
shared int token_sums[kStepStrips * kGroups * kIntegerTokens];
shared int token_scales[kIntegerTokens];

Sums chains[kDown * kAcross];
Sums totals[kDown * kAcross];

uint FirstRow(uint down) {
  return gl_SubgroupID % (kIntegerRows / kTeam) * kTeam + down * kMatrixRows;
}

uint FirstToken(uint across) {
  return gl_SubgroupID / (kIntegerRows / kTeam) * kSubgroup + across * kMatrixTokens;
}

// A thread brings one strip of a row, and one plane of bytes of one strip of a token.
uint OwnRow() { return Thread() % kIntegerRows; }
uint OwnTile() { return Group().y * (kIntegerRows / kTileRows) + OwnRow() / kTileRows; }
uint RowStrip() { return Thread() / kIntegerRows; }
uint OwnToken() { return Thread() / 4; }
uint TokenStrip() { return Thread() / 2 % 2; }
uint OwnPlane() { return Thread() % 2 * kLowBytes; }

Strip fetched_strip;
uvec4 fetched_bytes[2];
uvec4 fetched_summary;

// `first` counts the strips of the whole depth.
void Fetch(Address tile, Words4 inputs, uint first) {
  fetched_strip = LoadStrip(tile, TileRow(), SourceColumns(), first / kUnitStrips,
                            first % kUnitStrips + RowStrip());
  const uint strip = (first + TokenStrip()) * kStripInputs;
  [[unroll]] for (uint i = 0; i < 2; ++i) fetched_bytes[i] = inputs.at[strip + OwnPlane() + i];
  fetched_summary = inputs.at[strip + kSummary];
}

void Share(uint first, float row_scale) {
  const Weights weights =
      Decode(fetched_strip, first / kUnitStrips, first % kUnitStrips + RowStrip(), row_scale);
  barrier();
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    row_levels[OwnRow() * kRowStride + RowStrip() * kStripLevels + i + (kPadded ? i / 2 * 2 : 0)] =
        uvec2(weights.words[2 * i], weights.words[2 * i + 1]);
    token_bytes[OwnToken() * kTokenStride + TokenStrip() * 8 + 2 * OwnPlane() + i] =
        i % 2 == 0 ? fetched_bytes[i / 2].xy : fetched_bytes[i / 2].zw;
  }
  [[unroll]] for (uint group = 0; group < kGroups; ++group) {
    const uint at = (RowStrip() * kGroups + group) * 2 * kIntegerRows + OwnRow();
    row_factors[at] = floatBitsToInt(weights.steps[group]);
    if (kOffsets == 0) continue;
    row_factors[at + kIntegerRows] = floatBitsToInt(weights.offsets[group]);
    if (OwnPlane() != 0) continue;
    token_sums[(TokenStrip() * kGroups + group) * kIntegerTokens + OwnToken()] =
        floatBitsToInt(GroupSums(fetched_summary)[group]);
  }
  if (Thread() % 4 == 0) token_scales[OwnToken()] = int(fetched_summary.z);
  barrier();
}

void AddGroup(uint strip, uint group) {
  const uint index = strip * kGroups + group;
  Left lefts[kDown * kSlices];
  Sums steps[kDown];
  Sums offsets[kDown];
  [[unroll]] for (uint down = 0; down < kDown; ++down) {
    [[unroll]] for (uint slice = 0; slice < kSlices; ++slice) {
      const uint first = strip * kStripLevels + 2 * group + slice * kMatrixDepth / 8;
      coopMatLoadNV(lefts[down * kSlices + slice], row_levels, FirstRow(down) * kRowStride + first,
                    kRowStride, false);
    }
    const uint at = index * 2 * kIntegerRows + FirstRow(down);
    coopMatLoadNV(steps[down], row_factors, at, 0, true);
    if (kOffsets != 0) coopMatLoadNV(offsets[down], row_factors, at + kIntegerRows, 0, true);
  }
  [[unroll]] for (uint across = 0; across < kAcross; ++across) {
    Right highs[kSlices];
    Right lows[kSlices];
    [[unroll]] for (uint slice = 0; slice < kSlices; ++slice) {
      const uint first = FirstToken(across) * kTokenStride + strip * 8 + (kPadded ? 0 : 2 * group) +
                         slice * kMatrixDepth / 8;
      coopMatLoadNV(highs[slice], token_bytes, first + 2 * kHighBytes, kTokenStride, true);
      coopMatLoadNV(lows[slice], token_bytes, first + 2 * kLowBytes, kTokenStride, true);
    }
    Sums sums;
    if (kOffsets != 0) {
      coopMatLoadNV(sums, token_sums, index * kIntegerTokens + FirstToken(across), 0, false);
    }
    [[unroll]] for (uint down = 0; down < kDown; ++down) {
      Sums high = Sums(0);
      Sums low = Sums(0);
      [[unroll]] for (uint slice = 0; slice < kSlices; ++slice) {
        high = coopMatMulAddNV(lefts[down * kSlices + slice], highs[slice], high);
        low = coopMatMulAddNV(lefts[down * kSlices + slice], lows[slice], low);
      }
      const uint own = across * kDown + down;
      [[unroll]] for (uint i = 0; i < kElements; ++i) {
        float term = float(high[i] * 256 + low[i]) * AS_FLOAT(steps[down][i]);
        if (kOffsets != 0) term += AS_FLOAT(sums[i]) * AS_FLOAT(offsets[down][i]);
        chains[own][i] = floatBitsToInt(AS_FLOAT(chains[own][i]) + term);
      }
    }
  }
}

void AddUnit() {
  [[unroll]] for (uint own = 0; own < kDown * kAcross; ++own) {
    Sums scales;
    coopMatLoadNV(scales, token_scales, FirstToken(own / kDown), 0, false);
    [[unroll]] for (uint i = 0; i < kElements; ++i) {
      totals[own][i] =
          floatBitsToInt(AS_FLOAT(totals[own][i]) + AS_FLOAT(chains[own][i]) * AS_FLOAT(scales[i]));
    }
  }
}

// Sixteen tokens at a time go through token_bytes, to the threads that have their rows.
void FinishAll() {
  const uint kPassTokens = 16;
  const uint kStride = kIntegerRows / 2;
  [[dont_unroll]] for (uint first = 0; first < kIntegerTokens; first += kPassTokens) {
    barrier();
    [[unroll]] for (uint own = 0; own < kDown * kAcross; ++own) {
      const uint token = FirstToken(own / kDown) - first;
      if (token >= kPassTokens) continue;
      coopMatStoreNV(totals[own], token_bytes, token * kStride + FirstRow(own % kDown) / 2, kStride,
                     true);
    }
    barrier();
    [[dont_unroll]] for (uint i = 0; i < kPassTokens; i += kThreads / kIntegerRows) {
      const uint token = i + RowStrip();
      Finish(PrepareEpilogue(OwnTile(), Group().x * kIntegerTokens + first + token),
             uintBitsToFloat(token_bytes[token * kStride + OwnRow() / 2][OwnRow() % 2]));
    }
  }
}

void main() {
  PrepareDecoder();
  if (!FindTiles(Group().x)) return;
  const Address tile = TileAt(OwnTile());
  Words4 inputs = InputsOf(p.source.x, Group().x * kIntegerTokens + OwnToken());
  const float row_scale = RowScale(tile, p.tile_bytes, TileRow());
  Fetch(tile, inputs, 0);
  [[unroll]] for (uint i = 2; i < (kPadded ? 4 : 0); ++i) {
    row_levels[OwnRow() * kRowStride + RowStrip() * kStripLevels + i] = uvec2(0);
  }
  [[unroll]] for (uint own = 0; own < kDown * kAcross; ++own) totals[own] = Sums(0);

  const uint strips = Units() * kUnitStrips;
  [[dont_unroll]] for (uint first = 0; first < strips;) {
    [[unroll]] for (uint own = 0; own < kDown * kAcross; ++own) chains[own] = Sums(0);
    [[dont_unroll]] do {
      Share(first, row_scale);
      first += kStepStrips;
      Fetch(tile, inputs, min(first, strips - kStepStrips));
      [[unroll]] for (uint i = 0; i < kStepStrips * kGroups; ++i) {
        AddGroup(i / kGroups, i % kGroups);
      }
    } while (first % kUnitStrips != 0);
    AddUnit();
  }
  FinishAll();
}
