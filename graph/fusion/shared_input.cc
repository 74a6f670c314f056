// Products of the same tokens become parts of one, which prepares its input once and keeps the
// whole device busy however small a part is.
#include <algorithm>

#include "graph/fusion/rules.h"

namespace isofuse::fusion {
namespace {

constexpr size_t kMaxParts = 4;

// A residual may be made from another of them.
bool CanJoin(const ops::Product& product) {
  const auto has_residual = [](const ops::Part& part) { return part.Find<ops::stage::Residual>(); };
  return !product.experts && !product.gated() && std::ranges::none_of(product.parts, has_residual);
}

}  // namespace

Match FuseSharedInput(Rewriter& rewriter, const Op& anchor) {
  const auto* product = std::get_if<ops::Product>(&anchor);
  if (!product || !CanJoin(*product) || product->has_heads() ||
      rewriter.graph().rows(product->input.x) != Rows::kTokens) {
    return {};
  }
  ops::Product fused = *product;
  for (const ops::Product* other : rewriter.Readers<ops::Product>(product->input.x)) {
    if (other == product || other->input.x != product->input.x || !CanJoin(*other) ||
        other->parts.size() + fused.parts.size() > kMaxParts) {
      continue;
    }
    fused.parts.insert(fused.parts.end() - std::ssize(product->parts), other->parts.begin(),
                       other->parts.end());
  }
  if (fused.parts.size() == product->parts.size()) return {};
  return {.replacements = {fused}};
}

}  // namespace isofuse::fusion
