// What the draft head of Qwen3.5 shares with the model.
#pragma once

#include "models/blocks/config.h"
#include "models/blocks/network.h"
#include "models/families/family.h"

namespace isofuse::qwen35 {

// A whole layer that is not recurrent.
ValueId AttendingLayer(Network& net, const LayerConfig& layer, ValueId x);

// The head is one more such layer of the model.
AddHeads HeadOf(const DecoderConfig& config);

}  // namespace isofuse::qwen35
