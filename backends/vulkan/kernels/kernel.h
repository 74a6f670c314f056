#pragma once

#include <compare>
#include <cstdint>
#include <span>

#include "backends/vulkan/weights/packing.h"
#include "backends/vulkan/weights/strips.h"

namespace isofuse::vulkan {

// The files in shaders/.
enum class Shader : uint8_t {
  kAttentionMerge,
  kAttentionPlain,
  kAttentionSplit,
  kAttentionTiled,
  kBeginStep,
  kDeltaRule,
  kElementwise,
  kEmbed,
  kFetch,
  kHeads,
  kIm2col,
  kLayerNorm,
  kNorm,
  kNormSpread,
  kPortableAttention,
  kPortableCheck,
  kPortableDeltaRule,
  kPortableEmbed,
  kPortableNorm,
  kPortableProductMatrices,
  kPortableProductSplit,
  kPortableProductWalked,
  kPortableRound,
  kPortableSoftmax,
  kProbe,
  kProductStreamed,
  kProductTiled,
  kRoute,
  kSample,
  kSeatExperts,
  kShortConvolution,
  kSoftmax,
  kSoftmaxSinks,
  kSortSlots,
  kStage,
  kStream,
  kCount,
};

std::span<const uint32_t> SpirvOf(Shader shader);

// A shader with its specialisation constants: one pipeline. Each shader says what it makes of them.
struct Kernel {
  auto operator<=>(const Kernel&) const = default;

  Shader shader;
  uint32_t subgroup;
  uint32_t threads = 256;
  uint32_t width = 0;
  uint32_t tiles = 1;
  uint32_t tokens = 1;
  uint32_t variant = 0;
  Layout layout;
  uint32_t portable = 0;
  uint32_t integer_dots = 0;
  StripLayout strips;
  uint32_t held = 1;
};

}  // namespace isofuse::vulkan
