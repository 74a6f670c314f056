#include "models/families/whisper.h"

#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/builder.h"
#include "models/families/config.h"
#include "models/families/tensor_supply.h"
#include "models/speech/log_mel.h"

namespace isofuse {
namespace {

// Small enough that a convolution's size and a row of scores fit an int.
constexpr int kMaxWhisperSize = 1 << 14;

void ReadStack(Settings& settings, const std::string& name, const char* positions, int width,
               WhisperConfig::Stack& stack) {
  ReadSize(settings, {positions}, kMaxWhisperSize, stack.positions);
  ReadSize(settings, {name + "_layers"}, kMaxLayers, stack.layers);
  ReadSize(settings, {name + "_attention_heads"}, kMaxHeads, stack.heads);
  ReadSize(settings, {name + "_ffn_dim"}, kMaxWidth, stack.feed_forward);
  if (width % stack.heads != 0) {
    settings.Refuse(stack.heads, " heads do not divide the width ", width);
  }
}

void RefuseOtherFrontEnds(Settings& preprocessor, int mel_bins) {
  for (const auto& [key, supported] : {std::pair{"sampling_rate", kMelSampleRate},
                                       {"n_fft", kMelFrameSamples},
                                       {"hop_length", kMelHop},
                                       {"feature_size", mel_bins}}) {
    if (const int found = preprocessor.Find<int>({key}).value_or(supported); found != supported) {
      preprocessor.RefuseAsUnsupported(Quoted(key), " is ", found, ", but has to be ", supported);
    }
  }
}

class WhisperEmitter {
 public:
  WhisperEmitter(const WhisperConfig& config, Tensors tensors, int context, GraphOptions options)
      : config_(config),
        options_(options),
        tensors_(Container::kFolder, std::move(tensors)),
        builder_(context) {}

  absl::StatusOr<Graph> Build() && {
    const ValueId states = Encode();
    builder_.Output(Decode(states));
    builder_.Output(states);
    RETURN_IF_ERROR(tensors_.Finish());
    return std::move(builder_).Finish();
  }

 private:
  ValueId Encode() {
    const WhisperConfig::Stack& stack = config_.encoder;
    ValueId x = builder_.Input(config_.mel_bins, Rows::Fixed(kWhisperStride * stack.positions));
    Enter("encoder.");
    x = Convolve(Convolve(x, "conv1", 1), "conv2", kWhisperStride);
    x = AddPositions(x, stack);
    for (int layer = 0; layer < stack.layers && tensors_.status().ok(); ++layer) {
      Enter(absl::StrCat("encoder.layers.", layer, "."));
      x = FeedForward(AttendToSelf(x, stack), stack);
    }
    Enter("encoder.");
    return Norm(x, "layer_norm");
  }

  ValueId Decode(ValueId states) {
    const WhisperConfig::Stack& stack = config_.decoder;
    Enter("decoder.");
    const Weight* table = tensors_.Find({path_ + "embed_tokens"});
    const int vocabulary = table ? table->rows : 1;
    const WeightId embedding = Take("embed_tokens", vocabulary, config_.width);
    ValueId x = AddPositions(builder_.Embed(embedding), stack);
    for (int layer = 0; layer < stack.layers && tensors_.status().ok(); ++layer) {
      Enter(absl::StrCat("decoder.layers.", layer, "."));
      x = AttendToSelf(x, stack);
      x = builder_.Add(x,
                       Attend(Norm(x, "encoder_attn_layer_norm"), states, "encoder_attn", stack));
      x = FeedForward(x, stack);
    }
    Enter("decoder.");
    x = builder_.SelectOutputs(Norm(x, "layer_norm"));
    path_.clear();
    const bool tied = config_.tied_head && !tensors_.Find({"proj_out"});
    return builder_.Product(x, tied ? embedding : Take("proj_out", vocabulary, config_.width));
  }

  ValueId Convolve(ValueId x, const std::string& name, int stride) {
    constexpr int kTaps = 3;
    const auto [rows, channels] = std::pair(graph().rows(x).fixed, graph().columns(x));
    Weight filters = tensors_.Take({path_ + name}, config_.width * channels, kTaps);
    filters.rows = config_.width;
    filters.columns = channels * kTaps;
    x = builder_.Convolution(x, filters, {},
                             {.size = rows, .window = kTaps, .stride = stride, .padding = 1});
    return builder_.Activate(AddBias(x, name), ops::Activation::kExactGelu);
  }

  ValueId AddPositions(ValueId x, const WhisperConfig::Stack& stack) {
    const WeightId table = Take("embed_positions", stack.positions, config_.width);
    return builder_.Add(x, builder_.EmbedPositions(table, graph().rows(x)));
  }

  ValueId AttendToSelf(ValueId x, const WhisperConfig::Stack& stack) {
    const ValueId normed = Norm(x, "self_attn_layer_norm");
    return builder_.Add(x, Attend(normed, normed, "self_attn", stack));
  }

  // Over tokens, attention is causal. Over the encoder's rows it sees them all.
  ValueId Attend(ValueId x, ValueId source, const std::string& name,
                 const WhisperConfig::Stack& stack) {
    const int width = config_.width;
    const int head_size = width / stack.heads;
    const bool causal = graph().rows(source) == Rows::kTokens;
    const Format format = causal ? options_.cache_format : Format::kF16;
    const ValueId q = Project(x, name + ".q_proj", width);
    const ValueId k = builder_.Product(source, Take(name + ".k_proj", width, width));
    const ValueId v = Project(source, name + ".v_proj", width);
    const ValueId keys = builder_.CacheWrite(k, head_size, format);
    const ValueId values = builder_.CacheWrite(v, head_size, format);
    const Scoring scoring = {.scale = static_cast<float>(1 / std::sqrt(head_size)),
                             .causal = causal};
    return Project(builder_.Attention(q, keys, values, scoring), name + ".out_proj", width);
  }

  ValueId FeedForward(ValueId x, const WhisperConfig::Stack& stack) {
    ValueId hidden = Project(Norm(x, "final_layer_norm"), "fc1", stack.feed_forward);
    hidden = builder_.Activate(hidden, ops::Activation::kExactGelu);
    return builder_.Add(x, Project(hidden, "fc2", config_.width));
  }

  ValueId Norm(ValueId x, const std::string& name) {
    const WeightId gain = Take(name, 1, config_.width);
    return builder_.LayerNorm(x, gain, Take(name, 1, config_.width, ".bias"), 1e-5f);
  }

  ValueId Project(ValueId x, const std::string& name, int columns) {
    return AddBias(builder_.Product(x, Take(name, columns, graph().columns(x))), name);
  }

  ValueId AddBias(ValueId x, const std::string& name) {
    return builder_.AddBias(x, Take(name, 1, graph().columns(x), ".bias"));
  }

  WeightId Take(const std::string& name, int rows, int columns, const char* suffix = ".weight") {
    return builder_.Constant(tensors_.Take({path_ + name}, rows, columns, suffix));
  }

  // Starts the names of the tensors and of the values that follow.
  void Enter(const std::string& scope) {
    path_ = "model." + scope;
    builder_.SetScope(scope);
  }

  const Graph& graph() const { return builder_.graph(); }

  WhisperConfig config_;
  GraphOptions options_;
  TensorSupply tensors_;
  GraphBuilder builder_;
  std::string path_;
};

}  // namespace

absl::StatusOr<WhisperConfig> ReadWhisperConfig(Settings& model, Settings& preprocessor) {
  WhisperConfig config;
  ReadSize(model, {"d_model"}, kMaxWhisperSize, config.width);
  ReadSize(model, {"num_mel_bins"}, kMaxWhisperSize, config.mel_bins);
  ReadStack(model, "encoder", "max_source_positions", config.width, config.encoder);
  ReadStack(model, "decoder", "max_target_positions", config.width, config.decoder);
  model.Read({"tie_word_embeddings"}, config.tied_head);
  const std::string activation = model.Find<std::string>({"activation_function"}).value_or("gelu");
  if (activation != "gelu") {
    model.RefuseAsUnsupported("activation ", Quoted(activation),
                              " is not supported (supported: gelu)");
  }
  if (model.Has({"quantization_config"})) {
    model.RefuseAsUnsupported("folders with a quantization_config are not supported");
  }
  RETURN_IF_ERROR(model.status());
  RefuseOtherFrontEnds(preprocessor, config.mel_bins);
  RETURN_IF_ERROR(preprocessor.status());
  return config;
}

absl::StatusOr<Graph> BuildWhisper(const WhisperConfig& config, Tensors tensors, int context,
                                   GraphOptions options) {
  return WhisperEmitter(config, std::move(tensors), context, options).Build();
}

}  // namespace isofuse
