#include "engine/tasks/retrieval/pooling.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace isofuse {

std::vector<double> Pool(Pooling pooling, std::span<const float> rows, size_t columns,
                         size_t skipped) {
  const size_t count = rows.size() / columns;
  const auto row = [&](size_t index) { return rows.subspan(index * columns, columns); };
  if (pooling == Pooling::kFirst || pooling == Pooling::kLast || pooling == Pooling::kMax) {
    const std::span<const float> chosen = row(pooling == Pooling::kLast ? count - 1 : skipped);
    std::vector<double> pooled(chosen.begin(), chosen.end());
    for (size_t index = skipped; pooling == Pooling::kMax && index < count; ++index) {
      std::ranges::transform(pooled, row(index), pooled.begin(),
                             [](double a, double b) { return std::max(a, b); });
    }
    return pooled;
  }

  std::vector<double> sums(columns);
  double total = 0;
  for (size_t index = skipped; index < count; ++index) {
    const double weight = pooling == Pooling::kMeanByPosition ? static_cast<double>(index + 1) : 1;
    std::ranges::transform(sums, row(index), sums.begin(),
                           [&](double sum, double value) { return sum + weight * value; });
    total += weight;
  }
  if (pooling == Pooling::kMeanByRoot) total = std::sqrt(total);
  for (double& sum : sums) sum /= total;
  return sums;
}

void ScaleToUnitLength(std::span<double> vector) {
  constexpr double kLeastLength = 1e-12;
  const double squares = std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0);
  const double length = std::max(std::sqrt(squares), kLeastLength);
  for (double& value : vector) value /= length;
}

}  // namespace isofuse
