// Matrices with their biases, and norms.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "models/blocks/config.h"
#include "models/blocks/network.h"

namespace isofuse {

// x * transpose(weight + update) + bias.
struct Linear {
  Weight weight;
  std::optional<Weight> bias;
  std::optional<LowRank> update;  // From the adapter.
};

struct Storage {
  bool bias = false;        // GGUF has no such setting: a bias that it holds is used in any case.
  bool transposed = false;  // Whether a folder has a row for each input.
};

Linear TakeLinear(Network& net, Name name, int rows, int columns, Storage storage = {});

struct Piece {
  Name name;
  int rows;
};

// Matrices of one input: each under its own name, or all under `joined`. An adapter may have them
// apart although the model has them joined.
std::vector<Linear> TakeApart(Network& net, const std::vector<Piece>& pieces, int columns,
                              Storage storage = {});
std::vector<Linear> TakeJoined(Network& net, Name joined, const std::vector<Piece>& pieces,
                               int columns, Storage storage = {});

// What llama.cpp's converter does to the rows or columns of some matrices. From `first` on, it
// takes them as grids of `down` by `across` runs, and transposes each grid.
struct Regrouping {
  int down;
  int across;
  int run = 1;
  int first = 0;
};

// Bring an update into its matrix's order, where only one of the two has been through that.
void MatchRows(Network& net, Linear& linear, Regrouping regrouping);
void MatchColumns(Network& net, Linear& linear, Regrouping regrouping);

// The matrices that `joined` holds one below the other.
std::vector<Linear> Split(const Linear& joined, const std::vector<int>& rows);

// The rows that `order` lists, from each of `heads` equal parts.
Linear PickInHeads(Network& net, const Linear& linear, int heads, std::span<const int> order,
                   std::string_view label);

ValueId Apply(Network& net, ValueId x, const Linear& linear);

// result + x * transpose(update).
ValueId AddUpdate(Network& net, ValueId result, ValueId x, const std::optional<LowRank>& update);

// The same, from what the update's `down` has made of x.
ValueId AddExpanded(Network& net, ValueId result, ValueId reduced, const LowRank& update);

// TakeLinear, then Apply.
ValueId Project(Network& net, ValueId x, Name name, int columns, Storage storage = {});

Weight TakeGain(Network& net, Name name, int columns, const NormConfig& norm);

// Over whole rows, or over each group of `group` columns.
ValueId Norm(Network& net, ValueId x, Name name, const NormConfig& norm, int group = 0);

}  // namespace isofuse
