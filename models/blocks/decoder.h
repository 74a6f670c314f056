// What lies around the layers of a language model.
#pragma once

#include <functional>

#include "graph/status.h"
#include "models/blocks/config.h"
#include "models/blocks/network.h"
#include "models/blocks/tensor_names.h"

namespace isofuse {

// Gives the residual stream after one more layer.
using EmitLayer = std::function<ValueId(Network& net, const LayerConfig& layer, ValueId x)>;

// With as many rows as the files have.
WeightId TakeEmbedding(Network& net, Name name, int width);

// The tokens' rows of `table`, with the adapter's update of that name.
ValueId Embed(Network& net, WeightId table, Name name);

ValueId EmitLayers(Network& net, const DecoderConfig& config, ValueId x, const EmitLayer& emit);

// The logits of the rows of `x` that a step wants. If `tied`, the head may be the embedding.
ValueId Head(Network& net, ValueId x, Name name, WeightId embedding, bool tied);

// The last norm, the head that the ending calls for, and sampling.
absl::StatusOr<Graph> FinishDecoder(Network net, const DecoderConfig& config, ValueId x,
                                    WeightId embedding, Name norm = tensor::kOutputNorm);

// The embedding, EmitLayers and FinishDecoder.
absl::StatusOr<Graph> BuildDecoder(Network net, const DecoderConfig& config, const EmitLayer& emit);

// Attention, then a gated feed-forward block, each after a norm and added to the stream.
ValueId PreNormLayer(Network& net, const LayerConfig& layer, ValueId x);

}  // namespace isofuse
