// Routes, and products with the matrices of the chosen experts.
#include "backends/cuda/kernels/experts.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cuda/lowering/op_lowering.h"
#include "backends/cuda/lowering/parts.h"

namespace isofuse::cuda {

namespace stage = ops::stage;

void OpLowering::Lower(const ops::Route& op) {
  const RouteParams route = {.tokens = RowsOf(op.logits),
                             .experts = graph_.columns(op.logits),
                             .slots = graph_.columns(op.experts),
                             .among_chosen = op.among_chosen,
                             .logits = Data(op.logits),
                             .chosen = Data(op.experts),
                             .shares = Data(op.shares),
                             .faults = TablesOf(op.logits).faults};
  if (NextOpCanChoose(op)) {
    chain_.deferred_route = route;
    // That kernel starts the next only once all before it have ended.
    chain_.deferred_route_early =
        chain_.last_mixed != nullptr && chain_.last_mixed + 1 == &op_ &&
        std::ranges::count(OperandsOf(*chain_.last_mixed).outputs, op.logits) == 0;
  } else {
    Emit(Route(route, hardware_));
  }
}

bool OpLowering::NextOpCanChoose(const ops::Route& route) {
  const auto* next = NextOp<ops::Product>();
  return next && next->experts == route.experts && !next->parts[0].Find<stage::Mix>() &&
         next->input.x != route.experts && next->input.x != route.shares &&
         graph_.columns(route.logits) <= kMaxExpertsInProduct && !weights_.SeatingOf(*next) &&
         !NeedsGroups(UsesOf(*next), hardware_);
}

ExpertParams OpLowering::UsesOf(const ops::Product& op) {
  const std::vector<WeightId>& weights = op.parts[0].weights;
  const int depth = graph_[weights[0]].columns;
  const int slots = graph_.columns(*op.experts);
  return {.tokens = RowsOf(*op.experts),
          .slots = slots,
          .experts = static_cast<int>(weights.size()),
          .chosen = Data(op.experts),
          .input = InputOf(op.input, depth),
          .uses_per_input = graph_.columns(op.input.x) == depth ? slots : 1};
}

void OpLowering::Lower(const ops::ExpertRows& op) {
  Map(op.out,
      formulas::OfExpert{weights_.Floats(op.table), Data(op.experts), graph_.columns(op.experts)});
}

void OpLowering::Lower(const ops::MixExperts& op) {
  Map(op.out, formulas::Mixed{Data(op.x), Data(op.shares), graph_.columns(op.shares)});
}

void OpLowering::MultiplyByExperts(const ops::Product& op) {
  const ops::Part& last = op.parts.back();
  ExpertParams params = UsesOf(op);
  params.groups = scratch_.Take<UseGroup>(params.max_groups());
  params.places = scratch_.Take<int>(params.uses());
  params.part = ExpertPart(op, params.uses());
  params.route = std::exchange(chain_.deferred_route, {});
  const bool chosen_before = std::exchange(chain_.last_choice, op.experts) == op.experts;
  params.chosen_early = chosen_before && !weights_.SeatingOf(op);
  if (params.route.logits) params.chosen_early = chain_.deferred_route_early;

  if (NeedsGroups(params, hardware_)) {
    MultiplyInGroups(params, chosen_before);
  } else if (TryToMixAtOnce(params, last)) {
    return;
  } else {
    Emit(LoneExpertProduct(params, hardware_), {.weight_bytes = params.part.matrix.bytes()});
  }
  Mix(params, last);
}

void OpLowering::MultiplyBySharedExpert(const ops::Product& op) {
  const int tokens = RowsOf(op.input.x);
  const ExpertParams params = {.tokens = tokens,
                               .slots = 1,
                               .input = InputOf(op.input, graph_.columns(op.input.x)),
                               .uses_per_input = 1,
                               .part = ExpertPart(op, tokens)};
  if (tokens == 1 && TryToMixAtOnce(params, op.parts[0])) return;
  Multiply(op, std::array{params.part});
  Mix(params, op.parts[0]);
}

ProductPart OpLowering::ExpertPart(const ops::Product& op, int uses) {
  const ops::Part& last = op.parts.back();
  if (op.gated()) {
    ProductPart part = GatedPart(op);
    part.partner = ActivationOf(last);
    return part;
  }
  std::vector<MatrixRecipe> recipes;
  recipes.reserve(last.weights.size());
  for (size_t i = 0; i < last.weights.size(); ++i)
    recipes.push_back(MatrixRecipe::Single(SideOf(last, i)));
  const PackedMatrix& matrix = weights_.Stack(recipes);
  return last.Find<stage::Mix>() ? IntoScratch(matrix, uses)
                                 : ProductPart{.matrix = matrix, .out = Data(last.out)};
}

void OpLowering::MultiplyInGroups(ExpertParams params, bool chosen_before) {
  // The groups lie first in the scratch, where only the op just before can have left them.
  const Op* grouped = std::exchange(chain_.last_grouped, &op_);
  if (!chosen_before || grouped == nullptr || grouped + 1 != &op_)
    Emit(GroupUses(params, hardware_), {"groups"});
  params.staged = {.padded_tokens = params.max_groups() * params.group_size(),
                   .tile_tokens = params.group_size(),
                   .places = params.places,
                   .copies = params.uses_per_input};
  Stage(params.input, params.uses() / params.uses_per_input, params.staged);
  Emit(GroupedExpertProduct(params, hardware_), {.weight_bytes = params.part.matrix.bytes()});
}

bool OpLowering::TryToMixAtOnce(const ExpertParams& params, const ops::Part& part) {
  if (!part.Find<stage::Mix>()) return false;
  std::optional<Launch> launch = MixedExpertProduct(params, MixingOf(part), hardware_);
  if (!launch) return false;
  Emit(*std::move(launch), {.weight_bytes = params.part.matrix.bytes()});
  chain_.last_mixed = &op_;
  return true;
}

void OpLowering::Mix(const ExpertParams& params, const ops::Part& part) {
  if (!part.Find<stage::Mix>()) return;
  const Mixing mixing = MixingOf(part);
  Map(*part.out, formulas::Mixed{params.part.out, mixing.shares, params.slots, mixing.residual},
      ValueIn(part, &stage::Squares::squares), "mix");
}

Mixing OpLowering::MixingOf(const ops::Part& part) const {
  return {.shares = Data(ValueIn(part, &stage::Mix::shares)),
          .residual = Data(ValueIn(part, &stage::Residual::term)),
          .out = Data(part.out),
          .squares = Data(ValueIn(part, &stage::Squares::squares))};
}

}  // namespace isofuse::cuda
