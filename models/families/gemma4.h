// What the assistants of Gemma 4 share with the models.
#pragma once

#include <array>
#include <optional>

#include "models/blocks/attention.h"
#include "models/families/gemma4_config.h"

namespace isofuse {

// The latest caches of the layers without a window, and of those with one.
using SharedCaches = std::array<Caches, 2>;

// `inputs` has the embeddings of all layers, if they have their own.
ValueId Gemma4Layer(Network& net, const LayerConfig& layer, ValueId x, const Gemma4Config& config,
                    SharedCaches& caches, std::optional<ValueId> inputs);

}  // namespace isofuse
