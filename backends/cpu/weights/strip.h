// A strip is one unit of the depth for two vectors of rows, unpacked into the first-level cache.
// Its arrays have the rows innermost, so their shape depends on the width of the vectors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/portable.h"
#include "backends/cpu/driver/cache_lines.h"
#include "graph/formats.h"

namespace isofuse::cpu {

inline constexpr int kMostStripRows = 32;

inline constexpr int kUnitQuads = portable::kIntegerUnit / 4;
inline constexpr int kShortGroup = 16;
inline constexpr int kLongGroup = 32;
inline constexpr int kMostGroups = portable::kIntegerUnit / kShortGroup;

struct alignas(kCacheLine) IntegerStrip {
  uint32_t levels[kUnitQuads * kMostStripRows];  // Four columns to a word.
  float steps[kMostGroups * kMostStripRows];
  float offsets[kMostGroups * kMostStripRows];
};

struct alignas(kCacheLine) DenseStrip {
  float weights[portable::kDenseUnit * kMostStripRows];
};

// How the portable arithmetic cuts a block format.
struct Grouping {
  int columns;
  bool offsets;  // If so, no level is negative.
};

Grouping GroupingOf(Format format);

struct RowBytes {
  const uint8_t* first;
  size_t stride;
};

// Two vectors. It is at most kMostStripRows, and divides that.
int StripRows();

// Both read one unit of all the strip's rows, and prefetch as much of `ahead`.
struct Unpackers {
  // Of `columns` only. `bias` is added to each level, unless the format has offsets.
  void (*integers)(RowBytes rows, RowBytes ahead, int columns, uint8_t bias, IntegerStrip& strip);
  void (*dense)(RowBytes rows, RowBytes ahead, DenseStrip& strip);
};

// One of the two is null.
Unpackers UnpackersOf(Format format);

}  // namespace isofuse::cpu
