// Feed-forward blocks: dense ones, and mixtures of experts.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "models/blocks/config.h"
#include "models/blocks/network.h"
#include "models/blocks/tensor_names.h"

namespace isofuse {

struct FeedForwardNames {
  Name gate = tensor::kGate;  // Empty if `up` holds the gate's rows before its own.
  Name up = tensor::kUp;
  Name down = tensor::kDown;
};

// down(activation(gate(x)) * up(x)).
ValueId FeedForward(Network& net, ValueId x, const FeedForwardConfig& config,
                    const FeedForwardNames& names = {});

// down(activation(up(x))).
ValueId UngatedFeedForward(Network& net, ValueId x, const FeedForwardConfig& config, Name up,
                           Name down, bool transposed = false);

// In a folder's names, "#" stands for an expert's number. Folders may instead have all experts in
// two tensors, "gate_up_proj" and "down_proj", under the name `stacks`. GGUF always stacks them.
struct ExpertNames {
  Name router = tensor::kRouter;
  std::string_view gate = "model.layers.*.mlp.experts.#.gate_proj";
  std::string_view up = "model.layers.*.mlp.experts.#.up_proj";
  std::string_view down = "model.layers.*.mlp.experts.#.down_proj";
  std::string_view stacks = "model.layers.*.mlp.experts.";
};

// One of the three matrices of every expert.
struct ExpertMatrices {
  std::vector<Weight> weights;
  std::optional<Weight> biases;  // A row for each expert.
};

struct Experts {
  ExpertMatrices gates;
  ExpertMatrices ups;
  ExpertMatrices downs;
};

// Part `part` of the `parts`, each of `rows` rows, that `stack` has for each of `count` experts.
ExpertMatrices Unstack(const Weight& stack, int count, int rows, int part = 0, int parts = 1);

Experts TakeExperts(Network& net, const LayerConfig& layer, const ExpertNames& names = {});

// Each slot of `x` times the matrix of the slot's expert.
ValueId ApplyExperts(Network& net, ValueId x, const ExpertMatrices& matrices, ValueId experts);

// The gated blocks of the experts that `route` chose, mixed by its shares.
ValueId MixExperts(Network& net, ValueId x, const Experts& experts, const ops::Route& route,
                   ops::Activation activation);

// The router, TakeExperts and MixExperts.
ValueId MixtureOfExperts(Network& net, ValueId x, const LayerConfig& layer,
                         const ExpertNames& names = {});

}  // namespace isofuse
