// Products with weights, and all that is fused before and after them.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "graph/ops/rows.h"

namespace isofuse::ops {

// What a product multiplies: x, or with the fused fields SelectOutputs(RmsNorm(x)).
struct Prologue {
  auto Fields(auto visit) const { return visit(x, norm, Setting("outputs_only", outputs_only)); }

  ValueId x;
  std::optional<Norm> norm;   // Fused. Always has its squares.
  bool outputs_only = false;  // Fused.
};

// What becomes of a product's sums. Each stage stands for the plain op that its comment names.
namespace stage {

// AddBias; with experts, the Add of ExpertRows
struct Bias {
  auto Fields(auto visit) const { return visit(bias); }

  WeightId bias;
};

// Activate
struct Activate {
  auto Fields(auto visit) const { return visit(Setting("activation", activation)); }

  Activation activation;
};

// Multiply, by the result of the part before, which stores nothing itself.
struct Gate {
  auto Fields(auto visit) const { return visit(); }
};

// RmsNorm, of each head
struct HeadNorm {
  auto Fields(auto visit) const { return visit(norm); }

  Norm norm;
};

// Rope
struct Rotate {
  auto Fields(auto visit) const { return visit(rotation); }

  Rotation rotation;
};

// MixExperts
struct Mix {
  auto Fields(auto visit) const { return visit(shares); }

  ValueId shares;
};

// Add
struct Residual {
  auto Fields(auto visit) const { return visit(term); }

  ValueId term;
};

// Add::squares. It comes last.
struct Squares {
  auto Fields(auto visit) const { return visit(Written(squares)); }

  ValueId squares;
};

// CacheWrite. It comes last, and takes the place of `out`.
struct Cache {
  auto Fields(auto visit) const { return visit(Written(cache)); }

  ValueId cache;
};

}  // namespace stage

using Stage =
    std::variant<stage::Bias, stage::Activate, stage::Gate, stage::HeadNorm, stage::Rotate,
                 stage::Mix, stage::Residual, stage::Squares, stage::Cache>;

// out = stages(input * transpose(weight)).
struct Part {
  auto Fields(auto visit) const { return visit(weights, Written(out), stages); }

  // The first stage of that kind, or null.
  template <typename Kind>
  const Kind* Find() const {
    for (const Stage& each : stages) {
      if (const auto* found = std::get_if<Kind>(&each)) return found;
    }
    return nullptr;
  }

  // Whether it has no stages but some of `Kinds`, in that order. A back end with a fixed epilogue
  // asks this, and so declines any stage that it does not know.
  template <typename... Kinds>
  bool Follows() const {
    size_t matched = 0;
    ((matched += matched < stages.size() && std::holds_alternative<Kinds>(stages[matched])), ...);
    return matched == stages.size();
  }

  std::vector<WeightId> weights;  // One, or one for each expert, alike in shape and format.
  std::optional<ValueId> out;
  std::vector<Stage> stages;  // Fused.
};

// A plain product has one part and no stages.
//
// With `experts`, a row has one slot for each expert that it uses, and the result holds the slots'
// columns side by side. The input has either one share of columns for each slot or one for all.
struct Product {
  auto Fields(auto visit) const { return visit(input, parts, experts); }

  // Whether it is two parts, of which the first gates the second.
  bool gated() const { return parts.size() == 2 && parts[1].Find<stage::Gate>() != nullptr; }

  // Whether any part treats its result as heads.
  bool has_heads() const {
    for (const Part& part : parts) {
      if (part.Find<stage::HeadNorm>() || part.Find<stage::Rotate>() || part.Find<stage::Cache>())
        return true;
    }
    return false;
  }

  Prologue input;
  std::vector<Part> parts;
  std::optional<ValueId> experts;  // From a Route.
};

// Fills the slots of `experts` with the numbers of the largest logits' columns, largest first and
// the lowest among equals. `shares` has their softmax, over all logits or over the chosen ones.
struct Route {
  auto Fields(auto visit) const {
    return visit(logits, Setting("among_chosen", among_chosen), Written(experts), Written(shares));
  }

  ValueId logits;
  bool among_chosen;
  ValueId experts;
  ValueId shares;
};

// Each slot of out = the row of `table` for the slot's expert.
struct ExpertRows {
  auto Fields(auto visit) const { return visit(table, experts, Written(out)); }

  WeightId table;
  ValueId experts;
  ValueId out;
};

// out = each slot of `x` times its share, added left to right.
struct MixExperts {
  auto Fields(auto visit) const { return visit(x, shares, Written(out)); }

  ValueId x;
  ValueId shares;
  ValueId out;
};

}  // namespace isofuse::ops
