// From the rows of a text's tokens to its vector. Sums run in the tokens' order, in f64.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "models/retrieval_settings.h"

namespace isofuse {

// Leaves out the first `skipped` rows, which are not all.
std::vector<double> Pool(Pooling pooling, std::span<const float> rows, size_t columns,
                         size_t skipped);

// A vector of zeros stays so.
void ScaleToUnitLength(std::span<double> vector);

}  // namespace isofuse
