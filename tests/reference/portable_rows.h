// docs/arithmetic.md to the letter, for one row or head at a time. With backends/common/portable.h
// and portable.h, this is the exact oracle of every device that follows it.
#pragma once

#include <span>
#include <vector>

#include "backends/contract/step.h"
#include "graph/graph.h"

namespace isofuse::reference::exact {

using Floats = std::vector<float>;
using View = std::span<const float>;

float RowSum(View terms);
float SumOfSquares(View x);
Floats Squares(View x);

// `squares` may be empty.
Floats Normalised(View x, View squares, View gain, float epsilon);
Floats Centred(View x);
Floats Softmax(View x);
float Activated(ops::Activation activation, float x);
float Capped(float x, float cap);

// Each of `inputs` times the transpose of `weight`.
std::vector<Floats> Product(const std::vector<Floats>& inputs, const Weight& weight);

Choice Sample(View logits, const Sampling& sampling, int position);

}  // namespace isofuse::reference::exact
