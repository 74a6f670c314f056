// Products in the portable arithmetic.
#include <algorithm>
#include <array>
#include <bit>

#include "backends/common/portable.h"
#include "backends/vulkan/lowering/multiplier.h"

namespace isofuse::vulkan {
namespace {

static_assert(kUnit == portable::kIntegerUnit && kDenseUnit == portable::kDenseUnit);

class PortableMultiplier final : public Multiplier {
 public:
  PortableMultiplier(Lowering& to, const ops::Product& op) : Multiplier(to, op) {
    if (IsLone() && to.settings.add_rms_norm) return;
    for (const ops::Part& part : op.parts) {
      const StripLayout layout = StripLayoutOf(to.graph[part.weights[0]].format);
      if (!rounded_[layout.dense()]) Round(layout);
    }
  }

 private:
  static constexpr uint kMostSlots = 16;
  // With fewer tiles than this, even a batch's workgroup takes one.
  static constexpr uint kFewTiles = 128;

  uint Units(const StripLayout& layout) const {
    return CeilDiv<uint>(depth_, layout.unit_columns());
  }

  // As many as share the units evenly between rounds, and fill whole subgroups.
  uint SplitThreads(const StripLayout& layout, uint least_slots) const {
    if (!to_.settings.unroll) return RoundUp(least_slots * kTileRows, Subgroup());
    const uint slots = CeilDiv(Units(layout), CeilDiv(Units(layout), kMostSlots));
    return RoundUp(std::max(slots, least_slots) * kTileRows, Subgroup());
  }

  uint Subgroup() const { return to_.settings.product_subgroup; }

  void Round(const StripLayout& layout) {
    const size_t unit_bytes = layout.dense() ? kDenseUnit * sizeof(float) : kRoundedUnitBytes;
    const Region rounded =
        Scratch(layout.dense() ? "shorts" : "integers", Units(layout) * unit_bytes);
    const Kernel kernel = {.shader = Shader::kPortableRound,
                           .subgroup = Subgroup(),
                           .threads = SplitThreads(layout, 1),
                           .width = to_.Unrolled(depth_),
                           .strips = {.number = layout.dense() ? kSingle : kCodes}};
    to_.Emit(kernel,
             {CeilDiv(Units(layout) * kTileRows, kernel.threads),
              batches_ ? tokens_ : tokens_ / sharers_},
             StageParams{Source(), to_.Write(rounded), 0, Gather()}, "input");
    rounded_[layout.dense()] = rounded;
  }

  Mapping Map(const Stack& stack, uint tiles, ProductParams& params) override {
    const StripLayout layout = StripLayoutOf(to_.graph[stack.parts.front().weight].format);
    const std::optional<Region>& rounded = rounded_[layout.dense()];
    params.source = rounded ? RowSource{.x = to_.Read(*rounded), .columns = depth_} : Source();
    const auto scaled = [&](const Projection& part) {
      return !!to_.graph[part.weight].scales.values;
    };
    const Kernel kernel = {
        .subgroup = Subgroup(),
        .width = to_.Unrolled(depth_),
        .variant = (layout.dense() && std::ranges::any_of(stack.parts, scaled) ? kScaledRows : 0) |
                   (rounded ? 0 : kUnrounded),
        .integer_dots = static_cast<uint>(to_.settings.integer_dots),
        .strips = layout};
    if (to_.settings.integer_matrices && !layout.dense() &&
        (!batches_ || batches_->tokens == kIntegerTokens)) {
      if (const Mapping mapping = WithMatrices(kernel, tiles); AreMany(mapping.grid))
        return mapping;
    }
    const Mapping mapping = Walked(kernel, tiles);
    return AreMany(mapping.grid) ? mapping : Split(kernel, tiles);
  }

  Mapping WithMatrices(Kernel kernel, uint tiles) const {
    kernel.shader = Shader::kPortableProductMatrices;
    kernel.tokens = kIntegerTokens;
    return {kernel, {CeilDiv(tokens_, kIntegerTokens), CeilDiv(tiles * kTileRows, kIntegerRows)}};
  }

  Mapping Walked(Kernel kernel, uint tiles) const {
    const Settings& settings = to_.settings;
    kernel.shader = Shader::kPortableProductWalked;
    kernel.threads = settings.walked_teams * kTeam;
    kernel.tiles = settings.walked_tiles;
    kernel.tokens =
        std::min<uint>(settings.walked_tokens, batches_ ? batches_->tokens : UINT32_MAX);
    const uint group_tiles = kernel.threads / kTileRows * kernel.tiles;
    return {kernel, {CeilDiv(tokens_, kernel.tokens), CeilDiv(tiles, group_tiles)}};
  }

  Mapping Split(Kernel kernel, uint tiles) const {
    const Settings& settings = to_.settings;
    kernel.shader = Shader::kPortableProductSplit;
    if (IsLone()) {
      kernel.tiles = tiles >= kManyTiles ? settings.split_tiles : 1;
    } else {
      kernel.tokens = std::min<uint>(settings.batch_tokens, std::bit_ceil(tokens_));
      // Reading the inputs bounds a batch, and a thread's rows share them.
      const uint work = tiles * CeilDiv(tokens_, kernel.tokens);
      kernel.tiles = std::min(work >= kManyTiles  ? 4u
                              : work >= kFewTiles ? 2u
                                                  : 1u,
                              kMostSlots / kernel.tokens);
    }
    const uint results = kernel.tiles * kernel.tokens;
    kernel.threads = SplitThreads(kernel.strips, results);
    if (settings.unroll) kernel.held = std::max(kUnitStrips / results, 2u);
    return {kernel, {CeilDiv(tiles, kernel.tiles), CeilDiv(tokens_, kernel.tokens)}};
  }

  std::array<std::optional<Region>, 2> rounded_;  // For block formats, and for dense ones.
};

}  // namespace

std::unique_ptr<Multiplier> Multiplier::Portable(Lowering& to, const ops::Product& op) {
  return std::make_unique<PortableMultiplier>(to, op);
}

}  // namespace isofuse::vulkan
