// Deals the parts and stages of a product to launches.
#include <algorithm>

#include "backends/vulkan/lowering/lowering.h"
#include "backends/vulkan/lowering/multiplier.h"

namespace isofuse::vulkan {
namespace {

namespace stage = ops::stage;

// The weights of `parts` in turn, for one expert after another.
Stack StackOf(std::span<const ops::Part> parts) {
  Stack stack = {.experts = static_cast<uint>(parts[0].weights.size())};
  for (uint expert = 0; expert < stack.experts; ++expert) {
    for (const ops::Part& part : parts) {
      const auto* bias = part.Find<stage::Bias>();
      stack.parts.push_back(
          {part.weights[expert], bias ? std::optional(bias->bias) : std::nullopt});
    }
  }
  return stack;
}

uint ActivationOf(const ops::Part& part) {
  const auto* activate = part.Find<stage::Activate>();
  return activate ? NumberOf(activate->activation) : 0;
}

Address ResidualOf(Lowering& to, const ops::Part& part) {
  const auto* residual = part.Find<stage::Residual>();
  return residual ? to.Read(residual->term) : 0;
}

Address SquaresOf(Lowering& to, const ops::Part& part) {
  const auto* squares = part.Find<stage::Squares>();
  return squares ? to.Write(squares->squares) : 0;
}

// Gate and up rows are interleaved, so that one launch makes both.
void EmitGated(Lowering& to, const ops::Product& op, Multiplier& multiplier) {
  Stack both = StackOf(op.parts);
  both.interleaved = true;
  const uint number = ActivationOf(op.parts[0]);
  multiplier.Emit(both, {.result = to.Write(op.parts[1].out), .gate = number},
                  (number == kSilu || number == kGelu ? 0 : kActivated * number) +
                      kPartnerActivated * ActivationOf(op.parts[1]));
}

void EmitMixed(Lowering& to, const ops::Part& part, ValueId shares, Multiplier& multiplier) {
  const uint slots = to.ColumnsOf(shares);
  const Region unmixed =
      to.RowScratch("slots", *part.out, sizeof(float) * slots * to.ColumnsOf(*part.out));
  multiplier.Emit(StackOf({&part, 1}), {.result = to.Write(unmixed)});
  EmitElementwise(to,
                  {.terms = {to.Read(unmixed), ResidualOf(to, part)},
                   .table = to.Read(shares),
                   .squares = SquaresOf(to, part),
                   .operation = kMix,
                   .count = slots},
                  *part.out, "mix");
}

// Leaves the sums of `parts` side by side in scratch memory. Neighbours in one format share a
// launch.
Region EmitSideBySide(Lowering& to, ValueId like, std::span<const ops::Part> parts,
                      Multiplier& multiplier) {
  const auto weight = [&](size_t i) -> const Weight& { return to.graph[parts[i].weights[0]]; };
  uint stride = 0;
  for (size_t i = 0; i < parts.size(); ++i) stride += weight(i).rows;
  const Region result = to.RowScratch("projections", like, stride * sizeof(float));
  uint column = 0;
  for (size_t first = 0, end = 0; first < parts.size(); first = end) {
    const Address start = to.Write(result) + column * sizeof(float);
    for (; end < parts.size() && weight(end).format == weight(first).format; ++end) {
      column += weight(end).rows;
    }
    multiplier.Emit(StackOf(parts.subspan(first, end - first)), {.result = start, .stride = stride})
        .joins_previous = first > 0;
  }
  return result;
}

}  // namespace

// support.cc lists the stages that each of these takes.
void Lower(Lowering& to, const ops::Product& op) {
  const std::unique_ptr<Multiplier> chosen =
      to.portable() ? Multiplier::Portable(to, op) : Multiplier::WithHalfMatrices(to, op);
  Multiplier& multiplier = *chosen;
  if (op.gated()) return EmitGated(to, op, multiplier);
  if (const auto* mix = op.parts[0].Find<stage::Mix>())
    return EmitMixed(to, op.parts[0], mix->shares, multiplier);

  const HeadParts heads(to.graph, op);
  const size_t count = std::ranges::count_if(op.parts, [&](auto& part) { return heads.Has(part); });
  const Region sums =
      count > 0 ? EmitSideBySide(to, op.input.x, std::span(op.parts).first(count), multiplier)
                : Region();
  for (const ops::Part& part : std::span(op.parts).subspan(count)) {
    multiplier.Emit(StackOf({&part, 1}),
                    {.residual = ResidualOf(to, part),
                     .result = to.Write(part.out),
                     .squares = SquaresOf(to, part)},
                    kActivated * ActivationOf(part));
  }
  if (count > 0) FinishHeads(to, op, heads, sums);
}

}  // namespace isofuse::vulkan
