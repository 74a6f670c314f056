#include "models/families/config.h"

#include <cmath>
#include <limits>
#include <string>

namespace isofuse {
namespace {

constexpr int kMaxHeadSize = 1024;
constexpr int kMaxExperts = 1024;

void ReadSizes(Settings& settings, DecoderConfig& config) {
  ReadSize(settings, {"num_hidden_layers", "*.block_count"}, kMaxLayers, config.layers);
  ReadSize(settings, {"hidden_size", "*.embedding_length"}, kMaxWidth, config.width);
  ReadSize(settings, {"intermediate_size", "*.feed_forward_length"}, kMaxWidth,
           config.feed_forward);
  ReadSize(settings, {"num_attention_heads", "*.attention.head_count"}, kMaxHeads, config.heads);
  ReadSize(settings, {"num_key_value_heads", "*.attention.head_count_kv"}, kMaxHeads,
           config.kv_heads, config.heads);
  ReadSize(settings, {"head_dim", "*.attention.key_length"}, kMaxHeadSize, config.head_size,
           config.width / config.heads);
  ReadSize(settings, {"max_position_embeddings", "*.context_length"},
           std::numeric_limits<int>::max(), config.trained_context);
  if (config.heads % config.kv_heads != 0) {
    settings.Refuse(config.heads, " heads cannot share ", config.kv_heads, " key-value heads");
  }
  if (config.head_size % 2 != 0) settings.Refuse("the head size ", config.head_size, " is odd");
}

void ReadExperts(Settings& settings, DecoderConfig& config) {
  ExpertsConfig& experts = config.experts;
  // transformers 5 saves the count under another name than publishers do.
  const bool renamed = settings.Has({.folder = "num_local_experts"});
  ReadSize(settings, {renamed ? "num_local_experts" : "num_experts", "*.expert_count"}, kMaxExperts,
           experts.count);
  ReadSize(settings, {"num_experts_per_tok", "*.expert_used_count"}, experts.count, experts.used);
  ReadSize(settings, {"moe_intermediate_size", "*.expert_feed_forward_length"}, kMaxWidth,
           experts.feed_forward);
  settings.Read({"norm_topk_prob", "*.expert_weights_norm"}, experts.renormalise);
  if (3 * experts.count * config.layers > kMaxTensors) {
    settings.Refuse(config.layers, " layers of ", experts.count, " experts are past the limit of ",
                    kMaxTensors, " tensors");
  }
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

void RefuseVariants(Settings& settings, const DecoderConfig& config) {
  RefuseOtherActivations(settings, config.activation);
  if (config.experts.count == 0 && settings.Find<int>({.gguf = "*.expert_count"}).value_or(0) > 0) {
    settings.RefuseAsUnsupported("a mixture of experts is not supported in this architecture");
  }
  if (!settings.Find<bool>({"is_causal", "*.attention.causal"}).value_or(true) ||
      settings.Find<bool>({.folder = "use_bidirectional_attention"}).value_or(false)) {
    settings.RefuseAsUnsupported("attention that is not causal is not supported");
  }
  for (const Name name :
       {Name{.gguf = "*.attention.value_length"}, Name{.gguf = "*.rope.dimension_count"}}) {
    if (settings.Find<int>(name).value_or(config.head_size) != config.head_size) {
      settings.RefuseAsUnsupported(Quoted(settings.Key(name)), " differs from the head size ",
                                   config.head_size, ", which is not supported");
    }
  }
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

void ReadWindow(Settings& settings, DecoderConfig& config, int leading, int period) {
  settings.Read({"sliding_window", "*.attention.sliding_window"}, config.sliding_window);
  if (config.sliding_window < 0) settings.Refuse("the sliding window is negative");
  std::vector<std::string> types = settings.FindList<std::string>("layer_types");
  if (types.empty()) {
    for (int layer = 0; layer < config.layers; ++layer) {
      config.full_layers.push_back(layer < leading || (period > 0 && (layer + 1) % period == 0));
    }
  } else if (types.size() != config.layers) {
    settings.Refuse("\"layer_types\" lists ", types.size(), " layers, not ", config.layers);
  }
  for (const std::string& type : types) {
    config.full_layers.push_back(type == "full_attention");
    if (type != "full_attention" && type != "sliding_attention") {
      settings.RefuseAsUnsupported("layer type ", Quoted(type), " is not supported");
    }
  }
}

DecoderConfig ReadDecoderConfig(Settings& settings, const DecoderConfig& defaults) {
  DecoderConfig config = defaults;
  config.container = settings.container();
  if (config.container == Container::kGguf) {
    // Its sizes have no defaults.
    config.layers = config.width = config.feed_forward = config.trained_context = 0;
    config.heads = config.kv_heads = config.head_size = 0;
    config.norm_epsilon = 0;
    config.tied_head = true;
    config.experts.renormalise = true;
  }
  ReadSizes(settings, config);
  RefuseVariants(settings, config);
  if (config.experts.count > 0) ReadExperts(settings, config);
  settings.Read({.folder = "tie_word_embeddings"}, config.tied_head);
  ReadPositive(settings, {"rms_norm_eps", "*.attention.layer_norm_rms_epsilon"},
               config.norm_epsilon);

  if (config.window_rope)
    config.window_rope = ReadWindowRopeConfig(settings, config.window_rope->base);
  config.rope = ReadRopeConfig(settings, config.trained_context, config.rope.base,
                               config.window_rope.has_value());
  const int pairs = config.head_size / 2;
  if (config.rope.scaling == RopeScaling::kLongRope && config.container == Container::kFolder &&
      !(AreDivisors(config.rope.short_divisors, pairs) &&
        AreDivisors(config.rope.long_divisors, pairs))) {
    settings.Refuse("LongRoPE needs ", pairs,
                    " positive numbers as \"short_factor\" and \"long_factor\"");
  }
  if (config.rope.scaling == RopeScaling::kYarn) {
    // Qwen's instructions for turning YaRN on leave the stated context as it was.
    const double scaled = double{config.rope.factor} * config.rope.original_context;
    if (scaled > config.trained_context && scaled <= kMaxContext) {
      config.trained_context = static_cast<int>(scaled);
    }
  }
  return config;
}

}  // namespace isofuse
