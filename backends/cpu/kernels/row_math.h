// Arithmetic on one row, or part of one. `out` may be the same as an input.
#pragma once

#include <span>

#include "backends/cpu/driver/cache_lines.h"
#include "graph/ops.h"

namespace isofuse::cpu {

using ConstRow = std::span<const float>;
using Row = std::span<float>;

inline void PrefetchRow(ConstRow x) {
  constexpr size_t kLineFloats = 16;
  for (size_t i = 0; i < x.size(); i += kLineFloats) __builtin_prefetch(&x[i]);
}

inline void PrefetchOutput(Row out) { PrefetchToWrite(out.data(), out.size_bytes()); }

void Copy(ConstRow x, Row out);
void Add(ConstRow a, ConstRow b, Row out);
void Multiply(ConstRow a, ConstRow b, Row out);
void MultiplyEach(Row rows, ConstRow factors);  // `rows` is several, each as long as `factors`.
void AddProducts(ConstRow a, ConstRow b, Row sum);
void Shorten(ConstRow x, Row out);  // portable::Short of each.
void Narrow(Row x);                 // portable::Narrow of each.
float SumOfSquares(ConstRow x);
void Scale(ConstRow x, float factor, Row out);
void AddScaled(ConstRow x, float factor, Row sum);
void Activate(ops::Activation activation, ConstRow x, Row out);
void SoftCap(ConstRow x, float cap, Row out);
void Softmax(ConstRow x, Row out);

// Whether no magnitude is above `limit`, or NaN.
bool AllWithin(ConstRow x, float limit);

// ToFiniteHalf of each.
void RoundToHalves(ConstRow x, uint16_t* out);

// One sum for each piece of kSquaresPiece columns.
void SquaresByPiece(ConstRow x, Row out);

// RMS norm. `squares` is SquaresByPiece(x), or empty if nobody has made them.
void Normalize(ConstRow x, ConstRow squares, ConstRow gain, float epsilon, Row out);

// x less its mean, accurate even if the mean dwarfs the rest.
void Centre(ConstRow x, Row out);

}  // namespace isofuse::cpu
