#include "engine/tasks/generation/proposers.h"

#include <algorithm>
#include <utility>

#include "engine/scheduler/draft_heads.h"
#include "engine/scheduler/draft_model.h"
#include "engine/scheduler/text_lookup.h"
#include "graph/traffic.h"

namespace isofuse {
namespace {

// A step reads the weights once, so further rows cost only their arithmetic.
constexpr double kCpuRowCost = 0.2;
constexpr double kGpuRowCost = 0.02;

// However few its weights, a draft's step has kernels to launch and to wait for.
constexpr double kLeastGuessCost = 0.1;
// However many, a draft that was asked for gets to guess while it is right.
constexpr double kMostGuessCost = 0.5;

double WeightBytesOfStep(const Graph& graph, EntryId entry, int tokens) {
  size_t bytes = 0;
  for (const Op& op : graph.ops) {
    if (graph[Graph::Domain(op)].entry == entry) bytes += WeightBytesRead(graph, op, tokens);
  }
  return static_cast<double>(bytes);
}

// Experts are the exception: a further row is likely to need others.
double RowCost(const Blueprint& model) {
  const Graph& graph = model.plan.graph;
  return std::max(model.info.device.backend == "cpu" ? kCpuRowCost : kGpuRowCost,
                  WeightBytesOfStep(graph, 0, 2) / WeightBytesOfStep(graph, 0, 1) - 1);
}

GuessCosts CostsOf(const Blueprint& model, double bytes_of_guess) {
  const double share = bytes_of_guess / static_cast<double>(model.info.weight_bytes_per_token);
  return {.row = RowCost(model), .guess = std::clamp(share, kLeastGuessCost, kMostGuessCost)};
}

}  // namespace

std::unique_ptr<Proposer> MakeProposer(const Blueprint& model, Programs& programs) {
  if (const Graph& graph = model.plan.graph; graph.heads) {
    const double bytes = WeightBytesOfStep(graph, graph.heads->common_entry, 1);
    return std::make_unique<HeadProposer>(model.plan, *programs.model, CostsOf(model, bytes));
  }
  if (!programs.draft) return std::make_unique<TextLookup>(RowCost(model));

  const ModelInfo& small = model.draft->info;
  return std::make_unique<DraftModel>(
      model.draft->plan, std::move(programs.draft),
      std::min(small.vocabulary_size, model.info.vocabulary_size),
      CostsOf(model, static_cast<double>(small.weight_bytes_per_token)));
}

}  // namespace isofuse
