// Products with NVIDIA's f16 matrices.
#include <algorithm>
#include <bit>

#include "backends/vulkan/lowering/multiplier.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

class HalfMultiplier final : public Multiplier {
 public:
  HalfMultiplier(Lowering& to, const ops::Product& op)
      : Multiplier(to, op), segments_(SegmentsOf(static_cast<int>(depth_)).count) {
    if (!IsLone() || depth_ > kMaxLoneDepth) Stage();
  }

 private:
  static constexpr uint kMaxStreamedTokens = 32;
  static constexpr uint kBatchTiles = 2;

  void Stage() {
    fragments_ = Scratch("inputs", RoundUp(depth_, kStripeColumns) * sizeof(uint16_t));
    factors_ = Scratch("factors", kMaxSegments * sizeof(float));
    to_.Emit({.shader = Shader::kStage,
              .subgroup = kTeam,
              .threads = segments_ * kTeam,
              .width = depth_,
              .variant = op_.input.norm ? kNormed : 0},
             {1, tokens_},
             StageParams{Source(), to_.Write(*fragments_), to_.Write(factors_), Gather()}, "input");
  }

  Mapping Map(const Stack& stack, uint tiles, ProductParams& params) override {
    params.source =
        fragments_ ? RowSource{.x = to_.Read(*fragments_), .columns = depth_} : Source();
    if (fragments_) params.factors = to_.Read(factors_);
    Mapping mapping = Tiled(tiles);
    if (!AreMany(mapping.grid) || mapping.kernel.tokens < kMaxStreamedTokens)
      mapping = Streamed(tiles);
    mapping.kernel.layout = LayoutOf(to_.graph[stack.parts.front().weight].format);
    return mapping;
  }

  Mapping Tiled(uint tiles) const {
    const Settings& settings = to_.settings;
    const Kernel kernel = {.shader = Shader::kProductTiled,
                           .subgroup = kTeam,
                           .threads = settings.prefill_teams * kTeam,
                           .tiles = static_cast<uint>(settings.prefill_tiles),
                           .tokens = batches_ ? batches_->tokens : settings.tiled_tokens};
    return {
        kernel,
        {CeilDiv(tokens_, kernel.tokens), CeilDiv(tiles, kernel.tiles * settings.prefill_teams)}};
  }

  Mapping Streamed(uint tiles) const {
    const uint crews = std::max(to_.settings.decode_teams / segments_, 1u);
    Kernel kernel = {.shader = Shader::kProductStreamed,
                     .subgroup = kTeam,
                     .threads = crews * segments_ * kTeam};
    if (fragments_) {
      kernel.tokens = batches_
                          ? batches_->tokens
                          : std::clamp(std::bit_ceil(tokens_), kBlockTokens, kMaxStreamedTokens);
      kernel.tiles = kernel.tokens > kBlockTokens ? kBatchTiles : 1;
    } else {
      kernel.width = depth_;
      kernel.tiles = tiles >= kManyTiles ? to_.settings.decode_tiles : 1;
      kernel.variant = op_.input.norm ? kNormed : 0;
    }
    return {kernel, {CeilDiv(tiles, crews * kernel.tiles), CeilDiv(tokens_, kernel.tokens)}};
  }

  const uint segments_;
  std::optional<Region> fragments_;
  Region factors_;
};

}  // namespace

std::unique_ptr<Multiplier> Multiplier::WithHalfMatrices(Lowering& to, const ops::Product& op) {
  return std::make_unique<HalfMultiplier>(to, op);
}

}  // namespace isofuse::vulkan
