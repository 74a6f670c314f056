// Chooses the shader and the grid of a product. No choice here changes a bit, except between the
// portable shader and those with matrix instructions, and that one is the device's.
#include <algorithm>
#include <bit>

#include "backends/vulkan/lowering/expert_batches.h"
#include "backends/vulkan/lowering/lowering.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kMaxStreamedTokens = 32;
constexpr uint kBatchTiles = 2;
// With fewer tiles than this, a team takes one, so that there are enough workgroups.
constexpr uint kManyTiles = 1024;

// A product's input in the form that its shader reads, which all matrices of an op share. With
// experts, the tokens are the places of their batches or, in a small step, the slots, each alone.
class Multiplier {
 public:
  Multiplier(Lowering& to, const ops::Product& op)
      : to_(to),
        op_(op),
        input_(op.input),
        batches_(op.experts ? SortByExpert(to, op) : std::nullopt),
        depth_(to.graph[op.parts[0].weights[0]].columns),
        segments_(SegmentsOf(static_cast<int>(depth_)).count) {
    const uint rows = input_.outputs_only ? to.shape.size.outputs : to.RowsOf(input_.x);
    const uint slots = op.experts ? to.ColumnsOf(*op.experts) : 1;
    const uint parts = to.ColumnsOf(input_.x) / depth_;
    results_ = rows * slots;
    tokens_ = batches_ ? batches_->places() : results_;
    sharers_ = slots / parts;
    const uint padded = RoundUp(depth_, kStripeColumns);
    if (to.settings.matrices) {
      if (!IsLone() || depth_ > kMaxLoneDepth) Stage(padded);
    } else if (!IsLone() || input_.norm || input_.outputs_only || padded != depth_) {
      prepared_ = Scratch("inputs", sizeof(float) * padded);
      EmitSpreadNorm(to,
                     {Source(), to.Write(*prepared_), 0, depth_, padded, !IsLone(), 0, Gather()},
                     batches_ ? tokens_ : rows * parts, "input");
    }
  }

  // `params` has the results, the residual and the gate. `variant` has its activations.
  Launch& Emit(const Stack& stack, ProductParams params, uint variant = 0) {
    const PackedMatrix matrix = to_.Take(to_.resources.Matrix(stack));
    params.source = prepared_ ? RowSource{.x = to_.Read(*prepared_), .columns = depth_} : Source();
    params.factors = factors_ ? to_.Read(*factors_) : 0;
    params.experts = batches_ ? to_.Read(batches_->table) : to_.Read(op_.experts);
    params.tiles = to_.Tiles(matrix, op_.experts);
    params.bias = to_.Take(to_.resources.Biases(stack)).address;
    params.tile_bytes = matrix.tile_bytes;
    params.columns = stack.interleaved ? matrix.rows / 2 : matrix.rows;
    if (params.stride == 0) params.stride = params.columns;
    params.tokens = results_;
    params.sharers = batches_ ? 1 : sharers_;

    const Weight& weight = to_.graph[stack.parts.front().weight];
    const uint tiles = CeilDiv(matrix.rows, kTileRows);
    auto [kernel, grid] = to_.settings.matrices ? WithMatrices(tiles) : Portable(tiles);
    kernel.layout = LayoutOf(weight.format);
    kernel.variant +=
        variant + (op_.experts && matrix.overflow ? kSeated : 0) + (batches_ ? kByExpert : 0);
    Launch& launch = to_.Emit(kernel, grid, params);
    launch.origin.weight_bytes = weight.row_bytes() * matrix.rows;
    // A lone token takes about as long as a block of them.
    launch.flops = 2.0 * matrix.rows * depth_ * tokens_ * (IsLone() ? kBlockTokens : 1);
    return launch;
  }

 private:
  using Mapping = std::pair<Kernel, Grid>;

  bool IsLone() const { return tokens_ == 1 || (op_.experts && !batches_); }

  Region Scratch(const std::string& purpose, size_t token_bytes) {
    if (!op_.experts) return to_.RowScratch(purpose, input_.x, token_bytes);
    const size_t tokens = RoundUp(MostPlaces(to_, op_), kRowsGrain);
    return to_.Take(to_.resources.Scratch(purpose, tokens * token_bytes));
  }

  Gathering Gather() { return {batches_ ? to_.Read(batches_->table) : 0, sharers_}; }

  RowSource Source() {
    RowSource source = SourceOf(to_, input_);
    source.columns = depth_;
    return source;
  }

  void Stage(uint padded) {
    prepared_ = Scratch("inputs", padded * sizeof(uint16_t));
    factors_ = Scratch("factors", kMaxSegments * sizeof(float));
    to_.Emit({.shader = Shader::kStage,
              .subgroup = kTeam,
              .threads = segments_ * kTeam,
              .width = depth_,
              .variant = input_.norm ? kNormed : 0},
             {1, tokens_},
             StageParams{Source(), to_.Write(*prepared_), to_.Write(*factors_), Gather()}, "input");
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
    const bool few = tokens_ <= kMaxStreamedTokens || grid.x * grid.y < settings.prefill_groups;
    if (IsLone() || (few && !batches_)) return std::nullopt;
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
                          .tokens = batches_ ? batches_->tokens : settings.tiled_tokens};
    const auto mapping = WholeDepth(tiled, tiles);
    if (mapping && tiled.tokens >= kMaxStreamedTokens) return *mapping;
    Kernel kernel = {
        .shader = Shader::kProductStreamed,
        .subgroup = kTeam,
        .threads = std::max(settings.decode_teams / segments_, 1u) * segments_ * kTeam};
    if (prepared_) {
      kernel.tokens = batches_
                          ? batches_->tokens
                          : std::clamp(std::bit_ceil(tokens_), kBlockTokens, kMaxStreamedTokens);
      kernel.tiles = kernel.tokens > kBlockTokens ? kBatchTiles : 1;
    } else {
      kernel.width = depth_;
      kernel.tiles = DecodeTiles(tiles);
      kernel.variant = input_.norm ? kNormed : 0;
    }
    return SplitDepth(kernel, tiles);
  }

  Lowering& to_;
  const ops::Product& op_;
  const ops::Prologue& input_;
  const std::optional<ExpertBatches> batches_;
  const uint depth_;
  const uint segments_;
  uint results_;
  uint tokens_;
  uint sharers_;
  std::optional<Region> prepared_;
  std::optional<Region> factors_;
};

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
  Multiplier multiplier(to, op);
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
