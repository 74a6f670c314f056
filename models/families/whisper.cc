#include "models/families/whisper.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/speech/log_mel.h"

namespace isofuse {
namespace {

// Small enough that a convolution's size and a row of scores fit an int.
constexpr int kMaxWhisperSize = 1 << 14;

// The defaults are those of transformers.
struct WhisperConfig {
  struct Stack {
    int positions = 0;
    int layers = 4;
    LayerConfig layer = {
        .norm = {.epsilon = 1e-5f, .centred = true},
        .attention = {.heads = 6},
        .feed_forward = {.width = 1536, .activation = ops::Activation::kExactGelu, .bias = true}};
  };

  int width = 384;
  int mel_bins = 80;
  Stack encoder = {.positions = 1500};
  Stack decoder = {.positions = 448};
  bool tied_head = true;
};

void ReadStack(Settings& settings, const std::string& name, const char* positions, int width,
               WhisperConfig::Stack& stack) {
  AttentionConfig& attention = stack.layer.attention;
  ReadSize(settings, {positions}, kMaxWhisperSize, stack.positions);
  ReadSize(settings, {name + "_layers"}, kMaxLayers, stack.layers);
  ReadSize(settings, {name + "_attention_heads"}, kMaxHeads, attention.heads);
  ReadSize(settings, {name + "_ffn_dim"}, kMaxWidth, stack.layer.feed_forward.width);
  if (width % attention.heads != 0) {
    settings.Refuse(attention.heads, " heads do not divide the width ", width);
  }
  stack.layer.width = width;
  attention.kv_heads = attention.heads;
  attention.head_size = width / attention.heads;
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

// Starts the names of the values that follow, and in place of "*" those of the tensors.
void Enter(Network& net, const std::string& scope) {
  net.tensors.SetLayer("model." + scope);
  net.builder.SetScope(scope + ".");
}

ValueId Convolve(Network& net, ValueId x, Name name, int width, int stride) {
  constexpr int kTaps = 3;
  const int rows = net.builder.graph().rows(x).fixed;
  Weight filters = net.tensors.Take(name, width * net.columns(x), kTaps);
  filters.rows = width;
  filters.columns = net.columns(x) * kTaps;
  x = net.builder.Convolution(x, filters, {},
                              {.size = rows, .window = kTaps, .stride = stride, .padding = 1});
  x = net.builder.AddBias(x, net.Take(name, 1, width, ".bias"));
  return net.builder.Activate(x, ops::Activation::kExactGelu);
}

ValueId AddPositions(Network& net, ValueId x, const WhisperConfig::Stack& stack) {
  const WeightId table = net.Take({"*.embed_positions"}, stack.positions, stack.layer.width);
  return net.builder.Add(x, net.builder.EmbedPositions(table, net.builder.graph().rows(x)));
}

// Attends to the encoder's `states` if they are given, and otherwise to the stream itself.
ValueId AddAttention(Network& net, const LayerConfig& layer, ValueId x,
                     std::optional<ValueId> states = {}) {
  const std::string name = states ? "*.encoder_attn" : "*.self_attn";
  const auto project = [&](ValueId input, const char* part, bool bias) {
    return Project(net, input, {name + part}, layer.width, {bias});
  };
  const ValueId normed = Norm(net, x, {name + "_layer_norm"}, layer.norm);
  const ValueId source = states.value_or(normed);
  const Qkv qkv = {project(normed, ".q_proj", true), project(source, ".k_proj", false),
                   project(source, ".v_proj", true)};
  return net.builder.Add(x, project(Attend(net, qkv, layer.attention), ".out_proj", true));
}

// The positions, the layers and the last norm of the encoder or, with its `states`, the decoder.
ValueId EmitStack(Network& net, const std::string& name, const WhisperConfig::Stack& stack,
                  ValueId x, std::optional<ValueId> states = {}) {
  const LayerConfig& layer = stack.layer;
  x = AddPositions(net, x, stack);
  for (int i = 0; i < stack.layers && net.tensors.ok(); ++i) {
    Enter(net, absl::StrCat(name, ".layers.", i));
    x = AddAttention(net, layer, x);
    if (states) x = AddAttention(net, layer, x, states);
    const ValueId normed = Norm(net, x, {"*.final_layer_norm"}, layer.norm);
    x = net.builder.Add(x,
                        UngatedFeedForward(net, normed, layer.feed_forward, {"*.fc1"}, {"*.fc2"}));
  }
  Enter(net, name);
  return Norm(net, x, {"*.layer_norm"}, layer.norm);
}

absl::StatusOr<Graph> BuildWhisper(Network net, const WhisperConfig& config) {
  GraphBuilder& builder = net.builder;
  builder.SetEntry("encoder");
  ValueId x =
      builder.Input(config.mel_bins, Rows::Fixed(kWhisperStride * config.encoder.positions));
  Enter(net, "encoder");
  x = Convolve(net, x, {"*.conv1"}, config.width, 1);
  x = Convolve(net, x, {"*.conv2"}, config.width, kWhisperStride);
  const ValueId states = EmitStack(net, "encoder", config.encoder, x);

  builder.SetEntry("main");
  Enter(net, "decoder");
  const WeightId embedding = TakeEmbedding(net, {"*.embed_tokens"}, config.width);
  x = EmitStack(net, "decoder", config.decoder, Embed(net, embedding, {"*.embed_tokens"}), states);
  const ValueId logits = Head(net, x, {"proj_out"}, embedding, config.tied_head);
  builder.Output(logits);
  builder.Sample(logits);
  builder.Output(states);
  return std::move(net).Finish();
}

}  // namespace

absl::StatusOr<Recipe> ReadWhisper(Settings& model, Settings& preprocessor) {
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
  const WhisperConfig::Stack& decoder = config.decoder;
  Recipe recipe = {.description = DescribeDecoder(
                       {.layers = {decoder.layer}, .trained_context = decoder.positions}),
                   .build = [config](Network net) { return BuildWhisper(std::move(net), config); }};
  recipe.description.family = kWhisperName;
  recipe.description.layers = decoder.layers;
  recipe.description.max_context = decoder.positions;
  return recipe;
}

}  // namespace isofuse
