// Chooses the shader and the grid of a product. No choice here changes a bit, except between the
// portable shader and those with matrix instructions, and that one is the device's.
#include <algorithm>
#include <bit>

#include "backends/vulkan/lowering/lowering.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kMaxStreamedTokens = 32;
constexpr uint kBatchTiles = 2;
// With fewer tiles than this, a team takes one, so that there are enough workgroups.
constexpr uint kManyTiles = 1024;

// A product's input in the form that its shader reads, which all matrices of an op share. With
// experts, each slot of each row is multiplied as a lone token.
class Multiplier {
 public:
  Multiplier(Lowering& to, const ops::ProductInput& input, WeightId weight,
             std::optional<ValueId> experts = {})
      : to_(to),
        input_(input),
        experts_(experts),
        depth_(to.graph[weight].columns),
        segments_(SegmentsOf(static_cast<int>(depth_)).count) {
    const uint rows = input.outputs_only ? to.shape.outputs : to.RowsOf(input.x);
    const uint slots = experts ? to.ColumnsOf(*experts) : 1;
    const uint parts = to.ColumnsOf(input.x) / depth_;
    tokens_ = rows * slots;
    sharers_ = slots / parts;
    const uint padded = RoundUp(depth_, kStripeColumns);
    if (to.settings.matrices) {
      if (!IsLone() || depth_ > kMaxLoneDepth) Stage(padded);
    } else if (!IsLone() || input.norm || input.outputs_only || padded != depth_) {
      prepared_ = to.RowScratch("inputs", input.x, sizeof(float) * parts * padded);
      EmitSpreadNorm(to, {Source(), to.Write(*prepared_), depth_, padded, !IsLone()}, rows * parts,
                     "input");
    }
  }

  // `params` has the results, the residual and the gate. `activation` is 0 for none.
  Launch& Emit(const Stack& stack, ProductParams params, uint activation = 0) {
    const PackedMatrix matrix = to_.Take(to_.resources.Matrix(stack));
    params.source = prepared_ ? RowSource{.x = to_.Read(*prepared_), .columns = depth_} : Source();
    params.factors = factors_ ? to_.Read(*factors_) : 0;
    params.experts = to_.Read(experts_);
    params.tiles = matrix.tiles.address;
    params.bias = to_.Take(to_.resources.Biases(stack)).address;
    params.tile_bytes = matrix.tile_bytes;
    params.columns = stack.interleaved ? matrix.rows / 2 : matrix.rows;
    if (params.stride == 0) params.stride = params.columns;
    params.tokens = tokens_;
    params.sharers = sharers_;

    const Weight& weight = to_.graph[stack.parts.front().weight];
    const uint tiles = CeilDiv(matrix.rows, kTileRows);
    auto [kernel, grid] = to_.settings.matrices ? WithMatrices(tiles) : Portable(tiles);
    kernel.layout = *LayoutOf(weight.format);
    kernel.variant += kActivated * activation;
    Launch& launch = to_.Emit(kernel, grid, params);
    launch.bytes = weight.row_bytes() * matrix.rows * std::min(stack.experts, tokens_);
    // A lone token takes about as long as a block of them.
    launch.flops = 2.0 * matrix.rows * depth_ * tokens_ * (IsLone() ? kBlockTokens : 1);
    return launch;
  }

  // Gate and up rows are interleaved, so that one launch makes both, unless their formats differ.
  void EmitGated(const Stack& gate, const Stack& up, ops::Activation activation, ValueId out) {
    const uint number = NumberOf(activation);
    if (to_.graph[gate.parts[0].weight].format == to_.graph[up.parts[0].weight].format) {
      Stack both = {.interleaved = true, .experts = gate.experts};
      for (uint i = 0; i < gate.experts; ++i)
        both.parts.insert(both.parts.end(), {gate.parts[i], up.parts[i]});
      Emit(both, {.result = to_.Write(out), .gate = number},
           number == kSilu || number == kGelu ? 0 : number);
      return;
    }
    const Region gates = to_.RowScratch("gates", out, to_.ColumnsOf(out) * sizeof(float));
    const Region ups = to_.RowScratch("ups", out, to_.ColumnsOf(out) * sizeof(float));
    Emit(gate, {.result = to_.Write(gates)});
    Emit(up, {.result = to_.Write(ups)});
    EmitElementwise(to_, {.terms = {to_.Read(gates), to_.Read(ups)}, .operation = number}, out,
                    "gate");
  }

 private:
  using Mapping = std::pair<Kernel, Grid>;

  bool IsLone() const { return tokens_ == 1 || experts_; }

  RowSource Source() {
    RowSource source = SourceOf(to_, input_);
    source.columns = depth_;
    return source;
  }

  void Stage(uint padded) {
    prepared_ = to_.RowScratch("inputs", input_.x, padded * sizeof(uint16_t));
    factors_ = to_.RowScratch("factors", input_.x, kMaxSegments * sizeof(float));
    to_.Emit({.shader = Shader::kStage,
              .subgroup = kTeam,
              .threads = segments_ * kTeam,
              .width = depth_,
              .variant = input_.norm ? kNormed : 0},
             {1, tokens_}, StageParams{Source(), to_.Write(*prepared_), to_.Write(*factors_)},
             "input");
  }

  uint DecodeTiles(uint tiles) const { return tiles >= kManyTiles ? to_.settings.decode_tiles : 1; }

  // For the shaders of split_depth.glsl.
  Mapping SplitDepth(const Kernel& kernel, uint tiles) const {
    const uint crews = kernel.threads / kTeam / segments_;
    return {kernel, {CeilDiv(tiles, crews * kernel.tiles), CeilDiv(tokens_, kernel.tokens)}};
  }

  // For the shaders whose teams walk all segments, if that makes enough workgroups.
  std::optional<Mapping> WholeDepth(Kernel kernel, uint tiles) const {
    const Settings& settings = to_.settings;
    kernel.threads = settings.prefill_teams * kTeam;
    kernel.tiles = settings.prefill_tiles;
    const Grid grid = {CeilDiv(tokens_, kernel.tokens),
                       CeilDiv(tiles, kernel.tiles * settings.prefill_teams)};
    if (IsLone() || tokens_ <= kMaxStreamedTokens || grid.x * grid.y < settings.prefill_groups) {
      return std::nullopt;
    }
    return Mapping{kernel, grid};
  }

  Mapping Portable(uint tiles) const {
    const Settings& settings = to_.settings;
    Kernel kernel = {.shader = Shader::kProductWalked,
                     .subgroup = static_cast<uint>(settings.product_subgroup),
                     .width = to_.Unrolled(depth_),
                     .tokens = static_cast<uint>(settings.walked_tokens)};
    if (const auto walked = WholeDepth(kernel, tiles)) return *walked;
    kernel.shader = Shader::kProduct;
    kernel.tiles = IsLone() ? DecodeTiles(tiles) : kBatchTiles;
    kernel.tokens = IsLone() ? 1 : settings.batch_tokens;
    return SplitDepth(kernel, tiles);
  }

  Mapping WithMatrices(uint tiles) const {
    const Settings& settings = to_.settings;
    const Kernel tiled = {.shader = Shader::kProductTiled,
                          .subgroup = kTeam,
                          .tokens = static_cast<uint>(settings.tiled_tokens)};
    if (const auto mapping = WholeDepth(tiled, tiles)) return *mapping;
    Kernel kernel = {
        .shader = Shader::kProductStreamed,
        .subgroup = kTeam,
        .threads = std::max(settings.decode_teams / segments_, 1u) * segments_ * kTeam};
    if (prepared_) {
      kernel.tokens = std::clamp(std::bit_ceil(tokens_), kBlockTokens, kMaxStreamedTokens);
      kernel.tiles = kernel.tokens > kBlockTokens ? kBatchTiles : 1;
    } else {
      kernel.width = depth_;
      kernel.tiles = DecodeTiles(tiles);
      kernel.variant = input_.norm ? kNormed : 0;
    }
    return SplitDepth(kernel, tiles);
  }

  Lowering& to_;
  const ops::ProductInput& input_;
  const std::optional<ValueId> experts_;
  const uint depth_;
  const uint segments_;
  uint tokens_;
  uint sharers_;
  std::optional<Region> prepared_;
  std::optional<Region> factors_;
};

Stack ExpertStack(const std::vector<WeightId>& weights) {
  Stack stack = {.experts = static_cast<uint>(weights.size())};
  for (const WeightId weight : weights) stack.parts.push_back({weight});
  return stack;
}

}  // namespace

void Lower(Lowering& to, const ops::Product& op) {
  Multiplier multiplier(to, op.input, op.projection.weight);
  multiplier.Emit({{op.projection}},
                  {.residual = to.Read(op.residual),
                   .result = to.Write(op.out),
                   .squares = to.Write(op.squares)},
                  op.activation ? NumberOf(*op.activation) : 0);
}

Region EmitProjections(Lowering& to, const ops::ProductInput& input,
                       std::span<const ops::Projection> projections) {
  uint stride = 0;
  for (const ops::Projection& each : projections) stride += to.graph[each.weight].rows;
  const Region result = to.RowScratch("projections", input.x, stride * sizeof(float));
  Multiplier multiplier(to, input, projections[0].weight);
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
  Multiplier(to, op.input, op.gate.weight).EmitGated({{op.gate}}, {{op.up}}, op.activation, op.out);
}

void Lower(Lowering& to, const ops::GatedExperts& op) {
  Multiplier(to, op.input, op.gates[0], op.experts)
      .EmitGated(ExpertStack(op.gates), ExpertStack(op.ups), op.activation, op.out);
}

void Lower(Lowering& to, const ops::ExpertProduct& op) {
  Multiplier multiplier(to, op.input, op.weights[0], op.experts);
  if (!op.shares) {
    multiplier.Emit(ExpertStack(op.weights), {.result = to.Write(op.out)});
    return;
  }
  const uint slots = to.ColumnsOf(op.experts);
  const Region unmixed =
      to.RowScratch("slots", op.out, sizeof(float) * slots * to.ColumnsOf(op.out));
  multiplier.Emit(ExpertStack(op.weights), {.result = to.Write(unmixed)});
  EmitElementwise(to,
                  {.terms = {to.Read(unmixed), to.Read(op.residual)},
                   .table = to.Read(op.shares),
                   .squares = to.Write(op.squares),
                   .operation = kMix,
                   .count = slots},
                  op.out, "mix");
}

}  // namespace isofuse::vulkan
