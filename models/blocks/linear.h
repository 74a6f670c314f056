// Matrices with their biases, and norms.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "models/blocks/config.h"
#include "models/blocks/network.h"

namespace isofuse {

// x * transpose(weight) + bias.
struct Linear {
  Weight weight;
  std::optional<Weight> bias;
};

struct Storage {
  bool bias = false;        // GGUF has no such setting: a bias that it holds is used in any case.
  bool transposed = false;  // Whether a folder has a row for each input.
};

Linear TakeLinear(Network& net, Name name, int rows, int columns, Storage storage = {});

// The matrices that `joined` holds one below the other.
std::vector<Linear> Split(const Linear& joined, const std::vector<int>& rows);

// The rows that `order` lists, from each of `heads` equal parts.
Linear PickInHeads(Network& net, const Linear& linear, int heads, std::span<const int> order,
                   std::string_view label);

ValueId Apply(Network& net, ValueId x, const Linear& linear);

// TakeLinear, then Apply.
ValueId Project(Network& net, ValueId x, Name name, int columns, Storage storage = {});

Weight TakeGain(Network& net, Name name, int columns, const NormConfig& norm);

// Over whole rows, or over each group of `group` columns.
ValueId Norm(Network& net, ValueId x, Name name, const NormConfig& norm, int group = 0);

}  // namespace isofuse
