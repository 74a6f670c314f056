// The blocks from which families put their layers together.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"
#include "graph/status.h"
#include "models/families/config.h"
#include "models/families/tensor_names.h"
#include "models/families/tensor_supply.h"
#include "models/graph_options.h"

namespace isofuse {

// Emits plain ops over a model's tensors. Each block checks the shapes of the tensors it takes;
// Build reports the first that is missing or wrong, or any that no block took.
class Decoder {
 public:
  // Gives the residual stream after one more layer.
  using Layer = ValueId (*)(Decoder& decoder, ValueId x);

  struct Qkv {
    ValueId q;
    ValueId k;
    ValueId v;
  };

  Decoder(DecoderConfig config, Tensors tensors, int context, GraphOptions options);

  // The embedding, `layer` for each layer, the last norm, the head and sampling.
  absl::StatusOr<Graph> Build(Layer layer) &&;

  bool Has(Name name) const { return tensors_.Find(name) != nullptr; }

  ValueId Add(ValueId a, ValueId b) { return builder_.Add(a, b); }
  ValueId Norm(ValueId x, Name name) { return NormOver(config_.width, x, name); }
  Qkv NormHeads(Qkv qkv);  // Those of the queries and keys.

  // A "joined" tensor holds several matrices, one below the other.
  Qkv ProjectQkv(ValueId x);
  Qkv ProjectJoinedQkv(ValueId x, Name name);
  ValueId Attend(Qkv qkv, Name output = tensor::kAttentionOutput);  // From RoPE on.

  ValueId FeedForward(ValueId x);
  ValueId JoinedFeedForward(ValueId x, Name gate_and_up);
  ValueId UngatedFeedForward(ValueId x, Name up, Name down);
  ValueId MixtureOfExperts(ValueId x);

 private:
  ValueId NormOver(int columns, ValueId x, Name name);
  ValueId Project(ValueId x, Name name, int columns, bool needs_bias);
  std::vector<ValueId> ProjectParts(ValueId x, Name name, const std::vector<int>& columns,
                                    bool needs_bias);
  ValueId GateAndDown(ValueId gate, ValueId up);
  std::vector<float> TakeRopeDivisors();
  ops::Rotation MakeRotation(const RopeConfig& rope, std::span<const float> divisors);

  DecoderConfig config_;
  GraphOptions options_;
  TensorSupply tensors_;
  GraphBuilder builder_;
  std::optional<ops::Rotation> rotation_;
  std::optional<ops::Rotation> window_rotation_;
  int layer_ = 0;
};

// Attention, then a gated feed-forward block, each after a norm and added to the stream.
ValueId PreNormLayer(Decoder& decoder, ValueId x);

}  // namespace isofuse
