// Chooses the shader and the grid of a product. No choice here changes a bit, except between the
// portable shader and those with matrix instructions, and that one is the device's.
#include <algorithm>
#include <bit>

#include "backends/vulkan/lowering.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

// A lone token's staged inputs fill 32 KB of shared memory at this depth.
constexpr uint kMaxLoneDepth = 16384;
constexpr uint kMaxStreamedTokens = 32;
// With fewer tiles than this, a team takes one, so that there are enough workgroups.
constexpr uint kManyTiles = 1024;

// A product's input in the form that its shader reads, which all matrices of an op share.
class Multiplier {
 public:
  Multiplier(Lowering& to, const ops::ProductInput& input)
      : to_(to),
        input_(input),
        tokens_(input.outputs_only ? to.shape.outputs : to.RowsOf(input.x)),
        depth_(to.ColumnsOf(input.x)),
        segments_(SegmentsOf(static_cast<int>(depth_)).count) {
    const uint padded = RoundUp(depth_, kStripeColumns);
    if (to.settings.matrices) {
      if (tokens_ > 1 || depth_ > kMaxLoneDepth) Stage(padded);
    } else if (input.norm || input.outputs_only || padded != depth_) {
      prepared_ = to.RowScratch("inputs", padded * sizeof(float));
      EmitSpreadNorm(to, input, *prepared_, padded, "input");
    }
  }

  // `params` has the results and the residual.
  Launch& Emit(const Stack& stack, ProductParams params) {
    const PackedMatrix matrix = to_.Take(to_.resources.Matrix(stack));
    params.source =
        prepared_ ? RowSource{.x = to_.Read(*prepared_), .columns = depth_} : SourceOf(to_, input_);
    params.factors = factors_ ? to_.Read(*factors_) : 0;
    params.tiles = matrix.tiles.address;
    params.row_scales = matrix.row_scales.address;
    params.bias = to_.Take(to_.resources.Biases(stack)).address;
    params.tile_bytes = matrix.tile_bytes;
    params.columns = stack.interleaved ? matrix.rows / 2 : matrix.rows;
    params.tokens = tokens_;
    params.gated = stack.interleaved;

    const uint tiles = CeilDiv(matrix.rows, kTileRows);
    auto [kernel, grid] = to_.settings.matrices ? WithMatrices(tiles) : Portable(tiles);
    kernel.layout = *LayoutOf(to_.graph[stack.parts.front().weight].format);
    Launch& launch = to_.Emit(kernel, grid, params);
    launch.bytes = matrix.file_bytes;
    launch.flops = 2.0 * matrix.rows * depth_ * tokens_;
    return launch;
  }

 private:
  using Mapping = std::pair<Kernel, Grid>;

  void Stage(uint padded) {
    prepared_ = to_.RowScratch("inputs", padded * sizeof(uint16_t));
    factors_ = to_.RowScratch("factors", kMaxSegments * sizeof(float));
    to_.Emit({.shader = Shader::kStage,
              .subgroup = kTeam,
              .threads = segments_ * kTeam,
              .width = depth_,
              .variant = input_.norm.has_value()},
             {1, tokens_},
             StageParams{SourceOf(to_, input_), to_.Write(*prepared_), to_.Write(*factors_)},
             "input");
  }

  uint DecodeTiles(uint tiles) const { return tiles >= kManyTiles ? to_.settings.decode_tiles : 1; }

  // For the shaders of split_depth.glsl.
  Mapping SplitDepth(const Kernel& kernel, uint tiles) const {
    const uint crews = kernel.threads / kTeam / segments_;
    return {kernel, {CeilDiv(tiles, crews * kernel.tiles), CeilDiv(tokens_, kernel.tokens)}};
  }

  Mapping Portable(uint tiles) const {
    const Settings& settings = to_.settings;
    const bool lone = tokens_ == 1;
    return SplitDepth({.shader = Shader::kProduct,
                       .subgroup = static_cast<uint>(settings.product_subgroup),
                       .width = to_.Unrolled(depth_),
                       .tiles = lone ? DecodeTiles(tiles) : settings.batch_tiles,
                       .tokens = lone ? 1u : settings.batch_tokens},
                      tiles);
  }

  Mapping WithMatrices(uint tiles) const {
    const Settings& settings = to_.settings;
    const Kernel tiled = {.shader = Shader::kProductTiled,
                          .subgroup = kTeam,
                          .threads = settings.prefill_teams * kTeam,
                          .tiles = static_cast<uint>(settings.prefill_tiles),
                          .tokens = static_cast<uint>(settings.prefill_tokens)};
    const Grid grid = {CeilDiv(tokens_, tiled.tokens),
                       CeilDiv(tiles, tiled.tiles * settings.prefill_teams)};
    if (tokens_ > kMaxStreamedTokens && grid.x * grid.y >= settings.prefill_groups) {
      return {tiled, grid};
    }
    Kernel kernel = {
        .shader = Shader::kProductStreamed,
        .subgroup = kTeam,
        .threads = std::max(settings.decode_teams / segments_, 1u) * segments_ * kTeam};
    if (prepared_) {
      kernel.tokens = std::clamp(std::bit_ceil(tokens_), kBlockTokens, kMaxStreamedTokens);
      kernel.tiles = kernel.tokens > kBlockTokens ? 2 : 1;
    } else {
      kernel.width = depth_;
      kernel.tiles = DecodeTiles(tiles);
      kernel.variant = input_.norm.has_value();
    }
    return SplitDepth(kernel, tiles);
  }

  Lowering& to_;
  const ops::ProductInput& input_;
  const uint tokens_;
  const uint depth_;
  const uint segments_;
  std::optional<Region> prepared_;
  std::optional<Region> factors_;
};

}  // namespace

void Lower(Lowering& to, const ops::Product& op) {
  Multiplier multiplier(to, op.input);
  multiplier.Emit({{op.projection}}, {.residual = to.Read(op.residual),
                                      .result = to.Write(op.out),
                                      .squares = to.Write(op.squares),
                                      .stride = to.ColumnsOf(op.out)});
}

Region EmitProjections(Lowering& to, const ops::ProductInput& input,
                       std::span<const ops::Projection> projections) {
  uint stride = 0;
  for (const ops::Projection& each : projections) stride += to.graph[each.weight].rows;
  const Region result = to.RowScratch("projections", stride * sizeof(float));
  Multiplier multiplier(to, input);
  // Neighbours in one format share a launch.
  uint column = 0;
  for (size_t next = 0; next < projections.size();) {
    const Format format = to.graph[projections[next].weight].format;
    const uint first_column = column;
    Stack stack;
    for (; next < projections.size() && to.graph[projections[next].weight].format == format;
         ++next) {
      column += to.graph[stack.parts.emplace_back(projections[next]).weight].rows;
    }
    const Address start = to.Write(result) + first_column * sizeof(float);
    multiplier.Emit(stack, {.result = start, .stride = stride}).joins_previous = first_column > 0;
  }
  return result;
}

void Lower(Lowering& to, const ops::GatedProduct& op) {
  const uint columns = to.ColumnsOf(op.out);
  Multiplier multiplier(to, op.input);
  if (to.graph[op.gate.weight].format == to.graph[op.up.weight].format) {
    multiplier.Emit({{op.gate, op.up}, true}, {.result = to.Write(op.out), .stride = columns});
    return;
  }
  const Region gate = to.RowScratch("gate", columns * sizeof(float));
  const Region up = to.RowScratch("up", columns * sizeof(float));
  multiplier.Emit({{op.gate}}, {.result = to.Write(gate), .stride = columns});
  multiplier.Emit({{op.up}}, {.result = to.Write(up), .stride = columns});
  EmitElementwise(to, {.terms = {to.Read(gate), to.Read(up)}, .operation = kGate}, op.out, "gate");
}

}  // namespace isofuse::vulkan
