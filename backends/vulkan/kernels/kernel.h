#pragma once

#include <compare>
#include <cstdint>
#include <span>

#include "backends/vulkan/weights/packing.h"

namespace isofuse::vulkan {

// The files in shaders/.
enum class Shader : uint8_t {
  kAttention,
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
  kProbe,
  kProduct,
  kProductStreamed,
  kProductTiled,
  kProductWalked,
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
};

}  // namespace isofuse::vulkan
