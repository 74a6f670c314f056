// Products, with one matrix or with those of chosen experts.
#include <algorithm>
#include <vector>

#include "backends/cuda/kernels/experts.h"
#include "backends/cuda/lowering/op_lowering.h"

namespace isofuse::cuda {

void OpLowering::Lower(const ops::Product& op) {
  Multiply(op.input, RowsOf(op.out),
           {{.matrix = weights_.Matrix(MatrixRecipe::Single(op.projection)),
             .residual = Data(op.residual),
             .out = Data(op.out),
             .activation = op.activation ? Activation::Of(*op.activation) : Activation{},
             .squares = Data(op.squares)}});
}

void OpLowering::Lower(const ops::GatedProduct& op) {
  const int tokens = RowsOf(op.out);
  const Activation activation = Activation::Of(op.activation);
  if (graph_[op.gate.weight].format == graph_[op.up.weight].format) {
    const PackedMatrix& both = weights_.Matrix(MatrixRecipe::Interleaved(op.gate, op.up));
    Multiply(op.input, tokens, {{.matrix = both, .out = Data(op.out), .activation = activation}});
    return;
  }
  // A tile has one format, so these two cannot meet in an epilogue.
  const ProductPart gate = IntoScratch(weights_.Matrix(MatrixRecipe::Single(op.gate)), tokens);
  const ProductPart up = IntoScratch(weights_.Matrix(MatrixRecipe::Single(op.up)), tokens);
  Multiply(op.input, tokens, {gate, up});
  Map(op.out, formulas::Activated{gate.out, activation, up.out}, {}, "gate");
}

void OpLowering::Lower(const ops::Route& op) {
  Emit(Route({.tokens = RowsOf(op.logits),
              .experts = graph_.columns(op.logits),
              .slots = graph_.columns(op.experts),
              .among_chosen = op.among_chosen,
              .logits = Data(op.logits),
              .chosen = Data(op.experts),
              .shares = Data(op.shares)},
             hardware_));
}

void OpLowering::Lower(const ops::ExpertProduct& op) {
  std::vector<MatrixRecipe> recipes;
  recipes.reserve(op.weights.size());
  for (const WeightId weight : op.weights) recipes.push_back(MatrixRecipe::Single({weight}));
  const PackedMatrix& matrix = weights_.Stack(recipes);
  const int slots = graph_.columns(op.experts);
  float* out = op.shares
                   ? scratch_.Take<float>(static_cast<size_t>(RowsOf(op.out)) * slots * matrix.rows)
                   : Data(op.out);
  MultiplyByExperts(op.input, op.experts, static_cast<int>(recipes.size()),
                    {.matrix = matrix, .out = out});
  if (op.shares)
    Map(op.out, formulas::Mixed{out, Data(op.shares), slots, Data(op.residual)}, op.squares, "mix");
}

void OpLowering::Lower(const ops::GatedExperts& op) {
  std::vector<MatrixRecipe> recipes;
  recipes.reserve(op.gates.size());
  for (size_t i = 0; i < op.gates.size(); ++i)
    recipes.push_back(MatrixRecipe::Interleaved({op.gates[i]}, {op.ups[i]}));
  MultiplyByExperts(op.input, op.experts, static_cast<int>(recipes.size()),
                    {.matrix = weights_.Stack(recipes),
                     .out = Data(op.out),
                     .activation = Activation::Of(op.activation)});
}

void OpLowering::Lower(const ops::MixExperts& op) {
  Map(op.out, formulas::Mixed{Data(op.x), Data(op.shares), graph_.columns(op.shares)});
}

ProductInput OpLowering::InputOf(const ops::ProductInput& input, int depth) {
  ProductInput lowered = {Data(input.x), depth,
                          input.outputs_only ? step_.tables.outputs : nullptr};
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

void OpLowering::Multiply(const ops::ProductInput& input, int tokens,
                          std::initializer_list<ProductPart> parts) {
  ProductParams params = {tokens, TablesOf(input.x).rows, InputOf(input, graph_.columns(input.x))};
  size_t bytes = 0;
  for (const ProductPart& part : parts) {
    params.parts[params.part_count++] = part;
    bytes += part.matrix.bytes();
  }
  params.staged = StagingFor(params, hardware_);
  if (params.staged.padded_tokens > 0) Stage(params.input, tokens, params.staged);
  const auto product = params.staged.tile_tokens > 0 ? TiledProduct : StreamedProduct;
  Emit(product(params, hardware_), {.weight_bytes = bytes});
}

void OpLowering::MultiplyByExperts(const ops::ProductInput& input, ValueId experts, int count,
                                   const ProductPart& part) {
  ExpertParams params = {.tokens = RowsOf(experts),
                         .slots = graph_.columns(experts),
                         .experts = count,
                         .chosen = Data(experts),
                         .part = part};
  params.uses_per_input = graph_.columns(input.x) == part.matrix.columns ? params.slots : 1;
  params.staged.padded_tokens = params.uses() / params.uses_per_input;
  Stage(InputOf(input, part.matrix.columns), params.staged.padded_tokens, params.staged);
  if (params.grouped()) {
    params.groups = scratch_.Take<UseGroup>(params.max_groups());
    Emit(GroupUses(params, hardware_), {"groups"});
  }
  Emit(ExpertProduct(params, hardware_),
       {.weight_bytes = std::min(params.uses(), count) * part.matrix.bytes()});
}

ProductPart OpLowering::IntoScratch(const PackedMatrix& matrix, int tokens) {
  return {.matrix = matrix, .out = scratch_.Take<float>(static_cast<size_t>(tokens) * matrix.rows)};
}

}  // namespace isofuse::cuda
