#include "models/blocks/feed_forward.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "models/blocks/linear.h"

namespace isofuse {
namespace {

Experts TakeJoinedStacks(Network& net, const LayerConfig& layer, const std::string& gates_and_ups,
                         const std::string& downs) {
  const int count = layer.experts.count;
  const int hidden = layer.experts.width;
  const Weight joined = net.tensors.Take(gates_and_ups, 2 * hidden, layer.width, count);
  return {Unstack(joined, count, hidden, 0, 2), Unstack(joined, count, hidden, 1, 2),
          Unstack(net.tensors.Take(downs, layer.width, hidden, count), count, layer.width)};
}

Experts TakeGgufExperts(Network& net, const LayerConfig& layer) {
  TensorSupply& tensors = net.tensors;
  const int count = layer.experts.count;
  const int hidden = layer.experts.width;
  const auto take = [&](Name name, int rows, int columns) {
    return Unstack(tensors.Take(tensors.FullName(name), rows, columns, count), count, rows);
  };
  const bool joined =
      tensors.IsInSomeLayer(tensor::kGateUpStack) && !tensors.Find(tensor::kGateStack);
  return joined ? TakeJoinedStacks(net, layer, tensors.FullName(tensor::kGateUpStack),
                                   tensors.FullName(tensor::kDownStack))
                : Experts{take(tensor::kGateStack, hidden, layer.width),
                          take(tensor::kUpStack, hidden, layer.width),
                          take(tensor::kDownStack, layer.width, hidden)};
}

}  // namespace

ValueId FeedForward(Network& net, ValueId x, const FeedForwardConfig& config,
                    const FeedForwardNames& names) {
  const int width = net.columns(x);
  const auto take = [&](Name name, int rows) {
    return TakeLinear(net, name, rows, width, {config.bias});
  };
  const std::vector<Linear> parts =
      names.gate.folder.empty()
          ? Split(take(names.up, 2 * config.width), {config.width, config.width})
          : std::vector{take(names.gate, config.width), take(names.up, config.width)};
  const ValueId gate = Apply(net, x, parts[0]);
  const ValueId up = Apply(net, x, parts[1]);
  const ValueId gated = net.builder.Multiply(net.builder.Activate(gate, config.activation), up);
  return Project(net, gated, names.down, width, {config.bias});
}

ValueId UngatedFeedForward(Network& net, ValueId x, const FeedForwardConfig& config, Name up,
                           Name down, bool transposed) {
  const Storage storage = {config.bias, transposed};
  const ValueId hidden = Project(net, x, up, config.width, storage);
  return Project(net, net.builder.Activate(hidden, config.activation), down, net.columns(x),
                 storage);
}

ExpertMatrices Unstack(const Weight& stack, int count, int rows, int part, int parts) {
  ExpertMatrices matrices;
  for (int expert = 0; expert < count; ++expert) {
    matrices.weights.push_back(stack.data.empty()
                                   ? Weight{.rows = rows, .columns = stack.columns}
                                   : stack.RowRange((expert * parts + part) * rows, rows));
  }
  return matrices;
}

Experts TakeExperts(Network& net, const LayerConfig& layer, const ExpertNames& names) {
  TensorSupply& tensors = net.tensors;
  if (tensors.container() == Container::kGguf) return TakeGgufExperts(net, layer);
  const Name stacks = {.folder = names.stacks};
  if (tensors.IsInSomeLayer(stacks, "gate_up_proj") || tensors.IsInSomeLayer(stacks, "down_proj")) {
    return TakeJoinedStacks(net, layer, tensors.FullName(stacks, "gate_up_proj"),
                            tensors.FullName(stacks, "down_proj"));
  }
  const auto take = [&](std::string_view name, int rows, int columns) {
    const std::string pattern = tensors.FullName({.folder = name});
    ExpertMatrices matrices;
    for (int expert = 0; expert < layer.experts.count; ++expert) {
      const std::string own = absl::StrReplaceAll(pattern, {{"#", absl::StrCat(expert)}});
      matrices.weights.push_back(tensors.Take(own, rows, columns));
    }
    return matrices;
  };
  const int hidden = layer.experts.width;
  return {take(names.gate, hidden, layer.width), take(names.up, hidden, layer.width),
          take(names.down, layer.width, hidden)};
}

ValueId ApplyExperts(Network& net, ValueId x, const ExpertMatrices& matrices, ValueId experts) {
  GraphBuilder& builder = net.builder;
  std::vector<WeightId> weights;
  weights.reserve(matrices.weights.size());
  for (const Weight& weight : matrices.weights) weights.push_back(builder.Constant(weight));
  x = builder.ExpertProduct(x, std::move(weights), experts);
  if (!matrices.biases) return x;
  return builder.Add(x, builder.ExpertRows(builder.Constant(*matrices.biases), experts));
}

ValueId MixExperts(Network& net, ValueId x, const Experts& experts, const ops::Route& route,
                   ops::Activation activation) {
  GraphBuilder& builder = net.builder;
  const ValueId gate = ApplyExperts(net, x, experts.gates, route.experts);
  const ValueId up = ApplyExperts(net, x, experts.ups, route.experts);
  const ValueId gated = builder.Multiply(builder.Activate(gate, activation), up);
  return builder.MixExperts(ApplyExperts(net, gated, experts.downs, route.experts), route.shares);
}

ValueId MixtureOfExperts(Network& net, ValueId x, const LayerConfig& layer,
                         const ExpertNames& names) {
  const ExpertsConfig& config = layer.experts;
  const ValueId logits = Project(net, x, names.router, config.count);
  const ops::Route route = net.builder.Route(logits, config.used, config.renormalise);
  return MixExperts(net, x, TakeExperts(net, layer, names), route, layer.feed_forward.activation);
}

}  // namespace isofuse
