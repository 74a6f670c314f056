#include "models/blocks/heads.h"

#include <algorithm>
#include <numeric>
#include <variant>

#include "absl/strings/str_cat.h"

namespace isofuse {
namespace {

// Keeps the format, unless blocks or scales straddle the middle.
Weight HalfOfColumns(const TensorSupply& tensors, const Weight& weight, int half) {
  const int columns = weight.columns / 2;
  const std::string label = half == 0 ? "left" : "right";
  if (columns % Info(weight.format).block_weights != 0 || weight.scales.values) {
    std::vector<int> picked(columns);
    std::iota(picked.begin(), picked.end(), half * columns);
    return PickColumns(weight, picked, label);
  }
  const size_t bytes = weight.row_bytes() / 2;
  const Weight shape = {absl::StrCat(weight.name, "[", label, "]"), weight.format, weight.rows,
                        columns};
  return tensors.Make(shape, [&](std::byte* to) {
    for (size_t row = 0; row < weight.rows; ++row)
      to = std::copy_n(&weight.data[(2 * row + half) * bytes], bytes, to);
  });
}

}  // namespace

Trunk::Trunk(const Graph& model) : embedding(std::get<ops::Embed>(model.ops.front()).table) {
  for (auto op = model.ops.begin(); op != model.ops.end(); ++op) {
    if (const auto* scores = std::get_if<ops::AttentionScores>(&*op)) {
      caches.push_back({.keys = scores->key_cache});
    } else if (const auto* values = std::get_if<ops::AttentionValues>(&*op)) {
      caches.back().values = values->value_cache;
    } else if (const auto* select = std::get_if<ops::SelectOutputs>(&*op)) {
      hidden = select->x;
      hidden_outputs = select->out;
      output = std::get<ops::Product>(op[1]).parts[0].weights[0];
    }
  }
}

ValueId ProjectPair(Network& net, ValueId left, ValueId right, Name name, int columns) {
  GraphBuilder& builder = net.builder;
  const Weight both = net.tensors.Take(name, columns, 2 * net.columns(left));
  const ValueId first =
      builder.Product(left, builder.Constant(HalfOfColumns(net.tensors, both, 0)));
  const ValueId second =
      builder.Product(right, builder.Constant(HalfOfColumns(net.tensors, both, 1)));
  return builder.Add(second, first);
}

EntryId AddGuessEntry(Network& net, const std::string& name, DraftHeads& heads,
                      absl::FunctionRef<Guess(ValueId hidden)> emit) {
  GraphBuilder& builder = net.builder;
  builder.SetEntry(name);
  builder.SetScope(name + ".");
  const ValueId input = builder.Input(net.columns(heads.hidden));
  heads.input = builder.graph().inputs.front();
  if (input != heads.input) builder.WriteOver(heads.input, input);
  const Guess guess = emit(input);
  builder.WriteOver(heads.input, guess.hidden);
  builder.Output(guess.hidden);
  builder.Sample(guess.logits);
  return builder.graph()[input].entry;
}

}  // namespace isofuse
