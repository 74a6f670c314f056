#include "backends/vulkan/lowering/multiplier.h"

#include <algorithm>

namespace isofuse::vulkan {

Multiplier::Multiplier(Lowering& to, const ops::Product& op)
    : to_(to),
      op_(op),
      batches_(op.experts ? SortByExpert(to, op) : std::nullopt),
      depth_(to.graph[op.parts[0].weights[0]].columns) {
  const uint rows = op.input.outputs_only ? to.shape.size.outputs : to.RowsOf(op.input.x);
  const uint slots = op.experts ? to.ColumnsOf(*op.experts) : 1;
  results_ = rows * slots;
  tokens_ = batches_ ? batches_->places() : results_;
  sharers_ = slots / (to.ColumnsOf(op.input.x) / depth_);
}

Launch& Multiplier::Emit(const Stack& stack, ProductParams params, uint variant) {
  const PackedMatrix matrix = to_.Take(to_.resources.Matrix(stack));
  auto [kernel, grid] = Map(stack, CeilDiv(matrix.rows, kTileRows), params);
  params.experts = batches_ ? to_.Read(batches_->table) : to_.Read(op_.experts);
  params.tiles = to_.Tiles(matrix, op_.experts);
  params.bias = to_.Take(to_.resources.Biases(stack)).address;
  params.tile_bytes = matrix.tile_bytes;
  params.columns = stack.interleaved ? matrix.rows / 2 : matrix.rows;
  if (params.stride == 0) params.stride = params.columns;
  params.tokens = results_;
  params.sharers = batches_ ? 1 : sharers_;

  kernel.variant +=
      variant + (op_.experts && matrix.overflow ? kSeated : 0) + (batches_ ? kByExpert : 0);
  Launch& launch = to_.Emit(kernel, grid, params);
  launch.origin.weight_bytes = to_.graph[stack.parts.front().weight].row_bytes() * matrix.rows;
  // A lone token takes about as long as a block of them.
  launch.flops = 2.0 * matrix.rows * depth_ * tokens_ * (IsLone() ? kBlockTokens : 1);
  return launch;
}

bool Multiplier::AreMany(const Grid& grid) const {
  if (IsLone()) return false;
  return batches_ || (std::cmp_greater(tokens_, to_.settings.few_tokens) &&
                      std::cmp_greater_equal(grid.x * grid.y, to_.settings.prefill_groups));
}

Region Multiplier::Scratch(const std::string& purpose, size_t token_bytes) {
  if (!op_.experts) return to_.RowScratch(purpose, op_.input.x, token_bytes);
  const size_t tokens = RoundUp(MostPlaces(to_, op_), kRowsGrain);
  return to_.Take(to_.resources.Scratch(purpose, tokens * token_bytes));
}

RowSource Multiplier::Source() {
  RowSource source = SourceOf(to_, op_.input);
  source.columns = depth_;
  return source;
}

}  // namespace isofuse::vulkan
