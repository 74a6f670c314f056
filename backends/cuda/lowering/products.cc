// Products with one matrix for each part.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/lowering/op_lowering.h"
#include "backends/cuda/lowering/parts.h"

namespace isofuse::cuda {

namespace stage = ops::stage;

// support.cc lists the stages that each of these takes.
void OpLowering::Lower(const ops::Product& op) {
  if (op.experts) return MultiplyByExperts(op);
  if (op.parts[0].Find<stage::Mix>()) return MultiplyBySharedExpert(op);
  if (op.has_heads()) return MultiplyHeads(op);
  if (op.gated()) return Multiply(op, std::array{GatedPart(op)});
  std::vector<ProductPart> parts;
  for (const ops::Part& part : op.parts) parts.push_back(PlainPart(part));
  Multiply(op, parts);
}

ProductPart OpLowering::PlainPart(const ops::Part& part) {
  return {.matrix = weights_.Matrix(MatrixRecipe::Single(SideOf(part))),
          .residual = Data(ValueIn(part, &stage::Residual::term)),
          .out = Data(part.out),
          .activation = ActivationOf(part),
          .squares = Data(ValueIn(part, &stage::Squares::squares))};
}

ProductPart OpLowering::GatedPart(const ops::Product& op) {
  const ops::Part& gate = op.parts[0];
  const ops::Part& up = op.parts[1];
  std::vector<MatrixRecipe> recipes;
  recipes.reserve(gate.weights.size());
  for (size_t i = 0; i < gate.weights.size(); ++i)
    recipes.push_back(MatrixRecipe::Interleaved(SideOf(gate, i), SideOf(up, i)));
  return {.matrix = weights_.Stack(recipes), .out = Data(up.out), .activation = ActivationOf(gate)};
}

// The product's epilogue rotates and caches. Norms and codes need rows from several tiles, so parts
// that have them go through scratch to kernels of their own, or to the attention that follows.
void OpLowering::MultiplyHeads(const ops::Product& op) {
  const int tokens = RowsOf(op.input.x);
  const int head_size = graph_.head_size(op);
  HeadNormParams normed = {tokens, head_size, RowsFor(op)};
  std::vector<ProductPart> parts;
  std::vector<std::pair<ValueId, const float*>> to_quantise;
  for (int norms = 0; const ops::Part& part : op.parts) {
    const auto* norm = part.Find<stage::HeadNorm>();
    const auto* rotate = part.Find<stage::Rotate>();
    const auto* cached = part.Find<stage::Cache>();
    if (!norm && !rotate && !cached) {
      parts.push_back(PlainPart(part));
      continue;
    }
    const Rotation rotation = rotate ? RotationOf(rotate->rotation) : Rotation{.pair_stride = 1};
    const Cache cache = cached ? CacheOf(cached->cache) : Cache{};
    const PackedMatrix& matrix = weights_.Matrix(
        MatrixRecipe::Single(SideOf(part), rotate && !norm ? rotation.pair_stride : kTilePairs));
    ProductPart& lowered = parts.emplace_back(
        norm || cache.quantised
            ? IntoScratch(matrix, tokens)
            : ProductPart{.matrix = matrix, .out = Data(part.out), .cache = cache});
    if (cache.quantised) to_quantise.emplace_back(cached->cache, lowered.out);
    if (!norm) {
      lowered.rotation = rotation;
      continue;
    }
    normed.parts[norms++] = {.heads = matrix.rows / head_size,
                             .x = lowered.out,
                             .gain = weights_.Floats(norm->norm.gain),
                             .epsilon = norm->norm.epsilon,
                             .rotation = rotation,
                             .out = cache.quantised ? lowered.out : Data(part.out),
                             .cache = cache};
  }
  Multiply(op, parts);
  if (NextOpCanFinishHeads(op)) {
    chain_.raw_heads = normed;
  } else if (normed.heads() > 0) {
    Emit(NormAndRotateHeads(normed, hardware_), {"heads"});
  }
  for (const auto& [cache, rows] : to_quantise)
    Map(cache, formulas::Cached{rows, CacheOf(cache)}, {}, "codes");
}

ProductInput OpLowering::InputOf(const ops::Prologue& input, int depth) {
  ProductInput lowered = {Data(input.x), depth,
                          input.outputs_only ? TablesOf(input.x).outputs : nullptr};
  if (input.norm) {
    lowered.gain = weights_.Floats(input.norm->gain);
    lowered.squares = Data(input.norm->squares);
    lowered.epsilon = input.norm->epsilon;
  }
  return lowered;
}

void OpLowering::Stage(const ProductInput& input, int rows, StagedInput& staged) {
  staged.halves = reinterpret_cast<uint4*>(scratch_.Take(staged.halves_bytes(input.depth)));
  staged.factors = reinterpret_cast<float*>(scratch_.Take(staged.factors_bytes()));
  Emit(StageInput(input, rows, staged, hardware_), {"input"});
}

// Those of the group of its caches, if it has any.
const TokenRow* OpLowering::RowsFor(const ops::Product& op) const {
  for (const ops::Part& part : op.parts) {
    if (const auto* cached = part.Find<stage::Cache>()) return TablesOf(cached->cache).rows;
  }
  return TablesOf(op.input.x).rows;
}

void OpLowering::Multiply(const ops::Product& op, std::span<const ProductPart> parts) {
  const int tokens = op.input.outputs_only ? step_.shape.outputs : RowsOf(op.input.x);
  ProductParams params = {tokens, RowsFor(op), InputOf(op.input, graph_.columns(op.input.x))};
  size_t bytes = 0;
  for (const ProductPart& part : parts) {
    params.parts[params.part_count++] = part;
    bytes += part.matrix.bytes();
  }
  ChooseKernel(params, hardware_);
  if (params.staged.padded_tokens > 0) Stage(params.input, tokens, params.staged);
  if (params.staged.tile_tokens == 0)
    return Emit(StreamedProduct(params, hardware_), {.weight_bytes = bytes});
  // Taken in any case, as a step with fewer tokens may be the one to need it.
  ProductParams widest = params;
  widest.staged.tile_tokens = kMaxTileTokens;
  params.split.sums = reinterpret_cast<float4*>(
      scratch_.Take(std::min(widest.split_bytes(), MaxSplitBytes(hardware_))));
  Emit(TiledProduct(params, hardware_), {.weight_bytes = bytes});
  if (params.split.ways > 1) Emit(FinishProduct(params, hardware_), {"finish"});
}

ProductPart OpLowering::IntoScratch(const PackedMatrix& matrix, int tokens) {
  return {.matrix = matrix, .out = scratch_.Take<float>(static_cast<size_t>(tokens) * matrix.rows)};
}

}  // namespace isofuse::cuda
