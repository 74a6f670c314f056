#pragma once

#include <cstddef>
#include <cstdint>

namespace isofuse::jinja {

// A template comes with a downloaded model, so it is not trusted to end or to stay small.
inline constexpr size_t kMaxSourceBytes = size_t{1} << 18;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxTextBytes = size_t{1} << 24;
// Of blocks and brackets in the source, and of lists and dicts in a value.
inline constexpr int kMaxNesting = 64;
// Of statements, operators and macro calls in progress.
inline constexpr int kMaxDepth = 256;
// A step is one statement, one expression, or one item or kBytesPerStep bytes made or read. Steps
// thus bound memory as well as time.
inline constexpr int64_t kMaxSteps = 4'000'000;
inline constexpr size_t kBytesPerStep = 32;
// What a string, list or dict costs however short it is.
inline constexpr int64_t kStepsPerPiece = 4;

}  // namespace isofuse::jinja
