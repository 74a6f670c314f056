// add -> rms_norm by partial sums. Whatever writes the row (an add, a chain of adds, the product
// that absorbed the add, or the embedding) also writes sums of squares of its pieces. The norm then
// needs no pass over the row of its own: it is a multiplication that can spread over any number of
// multiprocessors, or move into the next product.
#include "graph/fusion/rules.h"
#include "graph/plan/reductions.h"

namespace isofuse::fusion {
namespace {

// Takes in the adds that feed only this one, as far as that keeps the order of the additions.
ops::Add WithItsChain(const Rewriter& rewriter, ops::Add add) {
  const auto link = [&](ValueId term) {
    const auto* inner = rewriter.Writer<ops::Add>(term);
    return inner && !inner->factor && rewriter.IsPrivate(term) ? inner : nullptr;
  };
  while (add.terms.size() < ops::Add::kMaxTerms) {
    if (!link(add.terms[0])) std::swap(add.terms[0], add.terms[1]);  // The first addition commutes.
    const ops::Add* inner = link(add.terms[0]);
    if (!inner) break;
    add.terms.erase(add.terms.begin());
    add.terms.insert(add.terms.begin(), inner->terms.begin(), inner->terms.end());
  }
  return add;
}

ValueId NewSquares(Rewriter& rewriter, ValueId x) {
  const Value row = rewriter.graph()[x];
  return rewriter.AddValue(row.name + ".squares",
                           {row.shape.rows, SquaresPieces(row.shape.columns)}, row.entry);
}

Match ShareSquares(Rewriter& rewriter, auto writer, ops::RmsNorm norm) {
  if (!writer.squares) writer.squares = NewSquares(rewriter, norm.x);
  norm.norm.squares = writer.squares;
  return {.replacements = {writer, norm}};
}

Match ShareSquares(Rewriter& rewriter, ops::Product writer, ops::RmsNorm norm) {
  ops::Part& part = writer.parts[0];
  if (!part.Find<ops::stage::Squares>()) {
    part.stages.emplace_back(ops::stage::Squares{NewSquares(rewriter, norm.x)});
  }
  norm.norm.squares = part.Find<ops::stage::Squares>()->squares;
  return {.replacements = {writer, norm}};
}

}  // namespace

Match FuseAddRmsNorm(Rewriter& rewriter, const Op& anchor) {
  const auto* norm = std::get_if<ops::RmsNorm>(&anchor);
  const Graph& graph = rewriter.graph();
  if (!norm || graph[norm->norm.gain].columns != graph.columns(norm->x)) return {};
  if (const auto* add = rewriter.Writer<ops::Add>(norm->x)) {
    return ShareSquares(rewriter, WithItsChain(rewriter, *add), *norm);
  }
  if (const ops::Product* product = ProductOfRows(rewriter, norm->x)) {
    return ShareSquares(rewriter, *product, *norm);
  }
  if (const auto* embed = rewriter.Writer<ops::Embed>(norm->x)) {
    return ShareSquares(rewriter, *embed, *norm);
  }
  return Match::Declined("its input does not come from an add, a product or an embedding");
}

}  // namespace isofuse::fusion
