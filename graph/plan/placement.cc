#include "graph/plan/placement.h"

#include <cmath>
#include <map>
#include <numbers>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace isofuse {
namespace {

// Below this, starting a copy takes about as long as the copy.
constexpr size_t kLeastWorthFetching = size_t{2} << 20;

int ExpertsOf(const ops::Product& op) { return static_cast<int>(op.parts[0].weights.size()); }

}  // namespace

Placements::Placements(const Graph& graph) : graph_(graph) {
  std::vector<int> readers(graph.weights.size());
  std::vector<int> lookups(graph.weights.size());
  for (const Op& op : graph.ops) {
    for (const WeightId id : OperandsOf(op).weights) ++readers[static_cast<size_t>(id)];
    if (const auto* embed = std::get_if<ops::Embed>(&op))
      ++lookups[static_cast<size_t>(embed->table)];
  }
  for (size_t id = 0; id < lookups.size(); ++id) {
    if (lookups[id] > 0 && lookups[id] == readers[id]) tables_.push_back(static_cast<WeightId>(id));
  }
  for (size_t index = 0; index < graph.ops.size(); ++index) {
    const auto* product = std::get_if<ops::Product>(&graph.ops[index]);
    // Draft heads run several times for each step of the model, so they stay on the device.
    if (product == nullptr || graph.Guesses(graph.ops[index])) continue;
    if (product->experts) {
      mixtures_.push_back(index);
      experts_ += ExpertsOf(*product);
      continue;
    }
    // The few rows of logits read the head once, and it would take the largest window by far.
    Dense dense = {index, 0, graph.rows(Graph::Domain(graph.ops[index])) == Rows::kOutputs};
    for (const ops::Part& part : product->parts) {
      dense.bytes += graph[part.weights[0]].data.size();
      dense.in_place |= readers[static_cast<size_t>(part.weights[0])] > 1;  // It has no one window.
    }
    dense_.push_back(dense);
  }
  SortDense();
}

// Small products go first, for small windows. Those of one size go in an order that keeps them
// evenly spread over the layers, so that the link has work while the others run.
void Placements::SortDense() {
  std::map<size_t, int> seen;
  std::map<size_t, double> turn;
  for (const Dense& dense : dense_)
    turn[dense.op] = std::fmod(seen[dense.bytes]++ * std::numbers::phi, 1);
  std::ranges::sort(dense_, {}, [&](const Dense& dense) {
    return std::tuple(dense.in_place, dense.bytes < kLeastWorthFetching, dense.bytes,
                      turn.at(dense.op));
  });
}

int Placements::last() const { return static_cast<int>(tables_.size() + dense_.size()) + experts_; }

Placement Placements::operator[](int level) const {
  if (level == 0) return {};
  const auto take = [&](size_t most) {
    const int count = std::min(level, static_cast<int>(most));
    level -= count;
    return count;
  };
  const int tables = take(tables_.size());
  const int experts = take(experts_);
  const int dense = take(dense_.size());

  Placement placement = {std::vector<Home>(graph_.weights.size())};
  for (int i = 0; i < tables; ++i)
    placement.homes[static_cast<size_t>(tables_[i])] = {Home::Kind::kHost};
  MoveExperts(experts, placement);
  MoveDense(dense, placement);

  std::vector<std::string> parts;
  if (tables > 0) parts.emplace_back(tables == 1 ? "an embedding table" : "embedding tables");
  if (experts > 0)
    parts.push_back(absl::StrCat(std::ceil(100.0 * experts / experts_), "% of the experts"));
  if (dense > 0) parts.push_back(absl::StrCat(dense, " of ", dense_.size(), " dense products"));
  placement.summary = absl::StrJoin(parts, ", ");
  return placement;
}

void Placements::MoveExperts(int count, Placement& placement) const {
  for (int round = 1; count > 0; ++round) {
    for (const size_t op : mixtures_) {
      const int expert = ExpertsOf(ProductAt(op)) - round;
      if (expert < 0 || count == 0) continue;
      --count;
      for (const ops::Part& part : ProductAt(op).parts)
        placement.homes[static_cast<size_t>(part.weights[expert])] = {Home::Kind::kSwapped};
    }
  }
}

void Placements::MoveDense(int count, Placement& placement) const {
  std::vector<Dense> moved(dense_.begin(), dense_.begin() + count);
  std::ranges::sort(moved, {}, &Dense::op);
  for (int fetches = 0; const Dense& dense : moved) {
    const Home home =
        dense.in_place ? Home{Home::Kind::kHost} : Home{Home::Kind::kFetched, fetches++};
    for (const ops::Part& part : ProductAt(dense.op).parts)
      placement.homes[static_cast<size_t>(part.weights[0])] = home;
  }
}

}  // namespace isofuse
