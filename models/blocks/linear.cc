#include "models/blocks/linear.h"

#include <algorithm>
#include <numeric>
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

// For each of the model's `count` rows or columns, the adapter's. Empty if they are the same.
std::vector<int> AdapterOrder(const Network& net, int count, Regrouping regrouping) {
  if (net.adapter.container() == net.tensors.container()) return {};
  auto [down, across, run, first] = regrouping;
  if (net.adapter.container() == Container::kGguf) std::swap(down, across);
  std::vector<int> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int i = first; i < count; ++i) {
    const int cell = (i - first) / run % (down * across);
    order[i] += (cell % down * across + cell / down - cell) * run;
  }
  return order;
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
  linear.update = net.adapter.Take(net.InAdapter(name), rows, columns);
  return linear;
}

std::vector<Linear> TakeApart(Network& net, const std::vector<Piece>& pieces, int columns,
                              Storage storage) {
  std::vector<Linear> parts;
  parts.reserve(pieces.size());
  for (const auto& [name, rows] : pieces)
    parts.push_back(TakeLinear(net, name, rows, columns, storage));
  return parts;
}

std::vector<Linear> TakeJoined(Network& net, Name joined, const std::vector<Piece>& pieces,
                               int columns, Storage storage) {
  std::vector<int> rows(pieces.size());
  std::ranges::transform(pieces, rows.begin(), &Piece::rows);
  std::vector<Linear> parts =
      Split(TakeLinear(net, joined, std::reduce(rows.begin(), rows.end()), columns, storage), rows);
  for (size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].update)
      parts[i].update = net.adapter.Take(net.InAdapter(pieces[i].name), rows[i], columns);
  }
  return parts;
}

void MatchRows(Network& net, Linear& linear, Regrouping regrouping) {
  if (!linear.update) return;
  Weight& up = linear.update->up;
  const std::vector<int> order = AdapterOrder(net, up.rows, regrouping);
  if (!order.empty()) up = net.tensors.PickRows(up, order, "regrouped");
}

void MatchColumns(Network& net, Linear& linear, Regrouping regrouping) {
  if (!linear.update) return;
  Weight& down = linear.update->down;
  const std::vector<int> order = AdapterOrder(net, down.columns, regrouping);
  if (!order.empty()) down = PickColumns(down, order, "regrouped");
}

std::vector<Linear> Split(const Linear& joined, const std::vector<int>& rows) {
  std::vector<Linear> parts;
  for (int first = 0; const int count : rows) {
    Linear& part = parts.emplace_back(joined);
    part.weight = part.weight.RowRange(first, count);
    if (part.bias) part.bias = PartOfVector(*part.bias, first, count);
    if (part.update) part.update->up = part.update->up.RowRange(first, count);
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
  Linear picked = linear;
  picked.weight = net.tensors.PickRows(picked.weight, rows, label);
  if (picked.bias) picked.bias = PickColumns(*picked.bias, rows, label);
  if (picked.update) picked.update->up = net.tensors.PickRows(picked.update->up, rows, label);
  return picked;
}

ValueId Apply(Network& net, ValueId x, const Linear& linear) {
  GraphBuilder& builder = net.builder;
  ValueId result = builder.Product(x, builder.Constant(linear.weight));
  if (linear.bias) result = builder.AddBias(result, builder.Constant(*linear.bias));
  return AddUpdate(net, result, x, linear.update);
}

ValueId AddUpdate(Network& net, ValueId result, ValueId x, const std::optional<LowRank>& update) {
  if (!update) return result;
  const ValueId reduced = net.builder.Product(x, net.builder.Constant(update->down));
  return AddExpanded(net, result, reduced, *update);
}

ValueId AddExpanded(Network& net, ValueId result, ValueId reduced, const LowRank& update) {
  const Weight& up = update.up;
  const Weight scaled =
      net.tensors.Make({up.name, Format::kF32, up.rows, up.columns}, [&](std::byte* to) {
        std::vector<float> values = up.Decode();
        for (float& value : values) value *= update.scale;
        std::ranges::copy(std::as_bytes(std::span(values)), to);
      });
  // Fusion gives the add to its first term, so the model's product stays free to join `down`.
  return net.builder.Add(net.builder.Product(reduced, net.builder.Constant(scaled)), result);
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
