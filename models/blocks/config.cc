#include "models/blocks/config.h"

#include <cmath>
#include <limits>
#include <string>

#include "models/files/json_tree.h"

namespace isofuse {
namespace {

constexpr int kMaxExperts = 1024;

// GGUF may list a size for each layer. A listed size may be 0.
std::vector<int> ReadSizes(Settings& settings, Name name, int limit, int layers, int absent,
                           int implied = 0) {
  std::vector<int> sizes = settings.FindPerLayer({.gguf = name.gguf}, layers);
  if (sizes.empty()) {
    ReadSize(settings, name, limit, absent, implied);
    sizes.assign(layers, absent);
  }
  for (int& size : sizes) {
    if (size >= 0 && size <= limit) continue;
    settings.Refuse("key ", Quoted(settings.Key(name)), " lists the impossible size ", size);
    size = 1;
  }
  return sizes;
}

ExpertsConfig ReadExperts(Settings& settings, ExpertsConfig experts, int layers, int feed_forward) {
  const auto either = [&](std::string_view key, std::string_view other) {
    return settings.Has({.folder = key}) ? key : other;
  };
  // transformers 5 saves the count under another name than publishers do.
  ReadSize(settings, {either("num_local_experts", "num_experts"), "*.expert_count"}, kMaxExperts,
           experts.count);
  ReadSize(settings, {either("top_k_experts", "num_experts_per_tok"), "*.expert_used_count"},
           experts.count, experts.used);
  ReadSize(settings, {"moe_intermediate_size", "*.expert_feed_forward_length"}, kMaxWidth,
           experts.width, feed_forward);
  settings.Read({"norm_topk_prob", "*.expert_weights_norm"}, experts.renormalise);
  if (3 * experts.count * layers > kMaxTensors) {
    settings.Refuse(layers, " layers of ", experts.count, " experts are past the limit of ",
                    kMaxTensors, " tensors");
  }
  return experts;
}

void RefuseOtherActivations(Settings& settings, ops::Activation activation) {
  const bool gelu = activation == ops::Activation::kGelu;
  const std::string supported = gelu ? "gelu_pytorch_tanh" : "silu";
  const auto found = settings.Find<std::string>(
      {gelu ? "hidden_activation" : "hidden_act", "*.hidden_activation"});
  if (found && found != supported && found != (gelu ? "gelu_new" : "swish")) {
    settings.RefuseAsUnsupported("activation ", Quoted(*found),
                                 " is not supported (supported: ", supported, ")");
  }
}

bool IsCausal(Settings& settings) {
  // Only images are seen both ways under "vision".
  const nlohmann::json* both_ways = settings.FindJson({.folder = "use_bidirectional_attention"});
  if (both_ways && !both_ways->is_null() && *both_ways != false && !IsText(*both_ways, "vision"))
    return false;
  return settings.Find<bool>({"is_causal", "*.attention.causal"}).value_or(true);
}

void RefuseVariants(Settings& settings, const DecoderDefaults& sizes) {
  RefuseOtherActivations(settings, sizes.activation);
  if (sizes.experts.count == 0 && settings.Find<int>({.gguf = "*.expert_count"}).value_or(0) > 0) {
    settings.RefuseAsUnsupported("a mixture of experts is not supported in this architecture");
  }
  if (!IsCausal(settings))
    settings.RefuseAsUnsupported("attention that is not causal is not supported");
  constexpr Name kValueSize = {.gguf = "*.attention.value_length"};
  if (settings.Find<int>(kValueSize).value_or(sizes.head_size) != sizes.head_size) {
    settings.RefuseAsUnsupported(Quoted(settings.Key(kValueSize)), " differs from the head size ",
                                 sizes.head_size, ", which is not supported");
  }
}

// Replaces the defaults that all layers share by what the files say.
void ReadCommonSizes(Settings& settings, DecoderDefaults& sizes) {
  ReadSize(settings, {"num_hidden_layers", "*.block_count"}, kMaxLayers, sizes.layers);
  ReadSize(settings, {"hidden_size", "*.embedding_length"}, kMaxWidth, sizes.width);
  ReadSize(settings, {"num_attention_heads", "*.attention.head_count"}, kMaxHeads, sizes.heads);
  ReadSize(settings, {"head_dim", "*.attention.key_length"}, kMaxHeadSize, sizes.head_size,
           sizes.width / sizes.heads);
  ReadSize(settings, {"max_position_embeddings", "*.context_length"},
           std::numeric_limits<int>::max(), sizes.trained_context);
  settings.Read({.folder = "tie_word_embeddings"}, sizes.tied_head);
  // A multimodal model around this one has a say too.
  const bool mistral = settings.Find<std::string>({.folder = "/model_type"}) == "mistral3";
  sizes.tied_head |= settings.Find<bool>({.folder = "/tie_word_embeddings"}).value_or(mistral);
  ReadPositive(settings, {"rms_norm_eps", "*.attention.layer_norm_rms_epsilon"},
               sizes.norm_epsilon);
}

int ReadDraftLayers(Settings& settings, int layers) {
  const int drafts = settings.Find<int>({.gguf = "*.nextn_predict_layers"}).value_or(0);
  if (drafts >= 0 && drafts < layers) return drafts;
  settings.Refuse("has ", drafts, " draft layers among its ", layers);
  return 0;
}

// Qwen's instructions for turning YaRN on leave the stated context as it was.
int ScaledContext(const RopeConfig& rope, int stated) {
  const double scaled = double{rope.factor} * rope.original_context;
  const bool longer = rope.scaling == RopeScaling::kYarn && scaled > stated;
  return longer && scaled <= kMaxContext ? static_cast<int>(scaled) : stated;
}

}  // namespace

void ReadSize(Settings& settings, Name name, int limit, int& value, int implied) {
  settings.Read(name, value);
  if (value == 0) value = implied;
  if (value >= 1 && value <= limit) return;
  const std::string key = Quoted(settings.Key(name));
  if (!settings.Has(name)) settings.Refuse("key ", key, " is missing");
  settings.Refuse("key ", key, " is ", value, ", not between 1 and ", limit);
  value = 1;  // Safe to divide by until the error is reported.
}

void ReadPositive(Settings& settings, Name name, float& value, bool may_be_off) {
  settings.Read(name, value);
  if ((std::isnormal(value) && value > 0) || (may_be_off && value == 0)) return;
  settings.Refuse("key ", Quoted(settings.Key(name)), " must be a positive number");
}

void CheckHeads(Settings& settings, const AttentionConfig& attention) {
  if (attention.kv_heads == 0 || attention.heads % attention.kv_heads != 0) {
    settings.Refuse(attention.heads, " heads cannot share ", attention.kv_heads,
                    " key-value heads");
  }
  if (attention.head_size % 2 != 0)
    settings.Refuse("the head size ", attention.head_size, " is odd");
}

void ReadAttentionBias(Settings& settings, DecoderConfig& config, bool absent) {
  const bool bias = settings.Find<bool>({.folder = "attention_bias"}).value_or(absent);
  for (LayerConfig& layer : config.layers)
    layer.attention.qkv_bias = layer.attention.output_bias = bias;
}

std::vector<bool> ReadLayerTypes(Settings& settings, int layers, std::string_view other,
                                 std::string_view gguf_flags, FullLayers full) {
  const std::vector<int> flags = settings.FindPerLayer({.gguf = gguf_flags}, layers);
  std::vector<bool> others(flags.begin(), flags.end());
  for (const std::string& type : settings.FindList<std::string>("layer_types")) {
    others.push_back(type == other);
    if (type != other && type != "full_attention") {
      settings.RefuseAsUnsupported("layer type ", Quoted(type), " is not supported");
    }
  }
  if (!others.empty() && others.size() != layers) {
    settings.Refuse("\"layer_types\" lists ", others.size(), " layers, not ", layers);
  }
  for (int layer = static_cast<int>(others.size()); layer < layers; ++layer) {
    others.push_back(layer >= full.leading && (full.period <= 0 || (layer + 1) % full.period != 0));
  }
  return others;
}

void ReadWindows(Settings& settings, DecoderConfig& config, int window, FullLayers full) {
  constexpr Name kPattern = {"sliding_window_pattern", "*.attention.sliding_window_pattern"};
  const int layers = static_cast<int>(config.layers.size());
  settings.Read({"sliding_window", "*.attention.sliding_window"}, window);
  if (window < 0) settings.Refuse("the sliding window is negative");
  if (full.period > 0 && settings.FindPerLayer({.gguf = kPattern.gguf}, layers).empty())
    settings.Read(kPattern, full.period);
  const std::vector<bool> windowed =
      ReadLayerTypes(settings, layers, "sliding_attention", kPattern.gguf, full);
  for (int i = 0; i < layers; ++i) config.layers[i].attention.window = windowed[i] ? window : 0;
}

DecoderConfig ReadDecoderConfig(Settings& settings, DecoderDefaults defaults) {
  const bool dense = defaults.feed_forward > 0;
  DecoderDefaults& sizes = defaults;
  if (settings.container() == Container::kGguf) {
    // Its sizes have no defaults.
    sizes.layers = sizes.width = sizes.feed_forward = sizes.trained_context = 0;
    sizes.heads = sizes.kv_heads = sizes.head_size = sizes.experts.used = sizes.experts.width = 0;
    sizes.norm_epsilon = 0;
    sizes.tied_head = sizes.experts.renormalise = true;
  }
  ReadCommonSizes(settings, sizes);
  RefuseVariants(settings, sizes);
  const int drafts = sizes.is_assistant ? 0 : ReadDraftLayers(settings, sizes.layers);
  const int layers = sizes.layers - drafts;
  const std::vector<int> widths =
      dense ? ReadSizes(settings, {"intermediate_size", "*.feed_forward_length"}, kMaxWidth, layers,
                        sizes.feed_forward)
            : std::vector<int>(layers);
  const std::vector<int> kv_heads =
      ReadSizes(settings, {"num_key_value_heads", "*.attention.head_count_kv"}, kMaxHeads, layers,
                sizes.kv_heads, sizes.heads);
  if (sizes.experts.count > 0)
    sizes.experts = ReadExperts(settings, sizes.experts, layers, widths.front());
  const RopeConfig rope =
      ReadRopeConfig(settings, sizes.head_size, sizes.trained_context, sizes.rope);

  DecoderConfig config = {.draft_layers = drafts,
                          .trained_context = ScaledContext(rope, sizes.trained_context),
                          .tied_head = sizes.tied_head};
  for (int i = 0; i < layers; ++i) {
    const AttentionConfig attention = {
        .heads = sizes.heads, .kv_heads = kv_heads[i], .head_size = sizes.head_size, .rope = rope};
    if (kv_heads[i] > 0) CheckHeads(settings, attention);
    config.layers.push_back({.index = i,
                             .width = sizes.width,
                             .norm = {.epsilon = sizes.norm_epsilon},
                             .recurrent = kv_heads[i] == 0,
                             .attention = attention,
                             .feed_forward = {.width = widths[i], .activation = sizes.activation},
                             .experts = sizes.experts});
  }
  return config;
}

}  // namespace isofuse
