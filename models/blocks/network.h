#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/builder.h"
#include "graph/status.h"
#include "models/blocks/adapter_supply.h"
#include "models/blocks/rope.h"
#include "models/blocks/tensor_supply.h"
#include "models/graph_options.h"
#include "models/retrieval_settings.h"

namespace isofuse {

// A graph in the making. Blocks are functions that take tensors from it and emit plain ops into it.
struct Network {
  struct MadeRotation {
    RopeConfig config;
    ops::Rotation rotation;
  };

  int columns(ValueId x) const { return builder.graph().columns(x); }

  WeightId Take(Name name, int rows, int columns, std::string_view suffix = ".weight") {
    return builder.Constant(tensors.Take(name, rows, columns, suffix));
  }

  // What the adapter calls a matrix of the present layer.
  std::string InAdapter(Name name) const {
    const std::string_view own = name.in(adapter.container());
    return tensors.FullName({own, own}, "");
  }

  // Reports the first tensor that is missing or wrong, or any that no block took.
  absl::StatusOr<Graph> Finish() && {
    RETURN_IF_ERROR(tensors.Finish());
    RETURN_IF_ERROR(adapter.Finish());
    return std::move(builder).Finish();
  }

  GraphBuilder builder;
  TensorSupply tensors;
  GraphOptions options;
  Ending ending = Ending::kLogits;
  AdapterSupply adapter;
  std::vector<MadeRotation> rotations;  // For layers to share.
};

}  // namespace isofuse
