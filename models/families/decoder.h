// The blocks from which families put their layers together.
#pragma once

#include <string>
#include <string_view>

#include "graph/builder.h"
#include "graph/status.h"
#include "models/families/config.h"
#include "models/families/tensor_names.h"
#include "models/files/tensors.h"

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

  Decoder(const DecoderConfig& config, Tensors tensors, int context);

  // The embedding, `layer` for each layer, the last norm, the head and sampling.
  absl::StatusOr<Graph> Build(Layer layer) &&;

  ValueId Add(ValueId a, ValueId b) { return builder_.Add(a, b); }
  ValueId Norm(ValueId x, Name gain) { return NormOver(config_.width, x, gain); }
  ValueId HeadNorm(ValueId x, Name gain) { return NormOver(config_.head_size, x, gain); }
  Qkv ProjectQkv(ValueId x);
  ValueId Attend(Qkv qkv);  // From RoPE to the output projection.
  ValueId FeedForward(ValueId x);

 private:
  std::string FullName(Name name, std::string_view suffix) const;
  bool Has(Name name, std::string_view suffix = ".weight") const;
  Weight Take(Name name, int rows, int columns, std::string_view suffix = ".weight");

  ValueId NormOver(int columns, ValueId x, Name gain);
  ValueId Project(ValueId x, Name name, int columns, bool needs_bias);
  ops::Rotation MakeRotation();

  DecoderConfig config_;
  Tensors tensors_;  // Those not yet taken.
  GraphBuilder builder_;
  ops::Rotation rotation_ = {};
  int layer_ = 0;
  absl::Status status_;
};

// Attention, then a gated feed-forward block, each after a norm and added to the stream.
ValueId PreNormLayer(Decoder& decoder, ValueId x);

}  // namespace isofuse
