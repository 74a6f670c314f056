#include "models/blocks/linear.h"

#include <utility>

namespace isofuse {
namespace {

Weight PartOfVector(const Weight& vector, int first, int count) {
  if (count == vector.columns || vector.data.empty()) return vector;
  const Weight column = Weight::FromFloats(vector.name, vector.columns, vector.Decode());
  Weight part = column.RowRange(first, count);
  std::swap(part.rows, part.columns);
  return part;
}

}  // namespace

Linear TakeLinear(Network& net, Name name, int rows, int columns, Storage storage) {
  TensorSupply& tensors = net.tensors;
  const bool gguf = tensors.container() == Container::kGguf;
  Linear linear = {storage.transposed && !gguf
                       ? tensors.Transposed(tensors.Take(name, columns, rows))
                       : tensors.Take(name, rows, columns)};
  if (storage.bias || (gguf && tensors.IsInSomeLayer(name, ".bias")))
    linear.bias = tensors.Take(name, 1, rows, ".bias");
  return linear;
}

std::vector<Linear> Split(const Linear& joined, const std::vector<int>& rows) {
  std::vector<Linear> parts;
  for (int first = 0; const int count : rows) {
    parts.push_back({.weight = joined.weight.RowRange(first, count)});
    if (joined.bias) parts.back().bias = PartOfVector(*joined.bias, first, count);
    first += count;
  }
  return parts;
}

Linear PickInHeads(Network& net, const Linear& linear, int heads, std::span<const int> order,
                   std::string_view label) {
  std::vector<int> rows;
  for (int head = 0; head < heads; ++head) {
    for (const int row : order) rows.push_back(head * (linear.weight.rows / heads) + row);
  }
  Linear picked = {.weight = net.tensors.PickRows(linear.weight, rows, label)};
  if (linear.bias) picked.bias = PickColumns(*linear.bias, rows, label);
  return picked;
}

ValueId Apply(Network& net, ValueId x, const Linear& linear) {
  GraphBuilder& builder = net.builder;
  x = builder.Product(x, builder.Constant(linear.weight));
  return linear.bias ? builder.AddBias(x, builder.Constant(*linear.bias)) : x;
}

ValueId Project(Network& net, ValueId x, Name name, int columns, Storage storage) {
  return Apply(net, x, TakeLinear(net, name, columns, net.columns(x), storage));
}

Weight TakeGain(Network& net, Name name, int columns, const NormConfig& norm) {
  if (norm.gain_offset == 0) return net.tensors.Take(name, 1, columns);
  return net.tensors.TakeFloats(name, 1, columns, ".weight",
                                [&](float gain) { return gain + norm.gain_offset; });
}

ValueId Norm(Network& net, ValueId x, Name name, const NormConfig& norm, int group) {
  const int columns = group > 0 ? group : net.columns(x);
  const WeightId gain = net.builder.Constant(TakeGain(net, name, columns, norm));
  if (!norm.centred) return net.builder.RmsNorm(x, gain, norm.epsilon);
  return net.builder.LayerNorm(x, gain, net.Take(name, 1, columns, ".bias"), norm.epsilon);
}

}  // namespace isofuse
