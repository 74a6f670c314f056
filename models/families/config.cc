#include "models/families/config.h"

#include <cmath>
#include <limits>
#include <string>

namespace isofuse {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxHeadSize = 1024;
constexpr int kMaxWidth = 1 << 20;

// Reads a size into `value`, whose default it replaces. If it is then 0, `implied` applies.
void ReadSize(Settings& settings, Name name, int limit, int& value, int implied = 0) {
  settings.Read(name, value);
  if (value == 0) value = implied;
  if (value >= 1 && value <= limit) return;
  const std::string key = Quoted(settings.Key(name));
  if (!settings.Has(name)) settings.Refuse("key ", key, " is missing");
  settings.Refuse("key ", key, " is ", value, ", not between 1 and ", limit);
  value = 1;  // Safe to divide by until the error is reported.
}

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

void RefuseVariants(Settings& settings, const DecoderConfig& config) {
  if (settings.Has({.folder = "quantization_config"})) {
    settings.RefuseAsUnsupported(
        "folders with a quantization_config are not supported; use a GGUF file");
  }
  const auto activation = settings.Find<std::string>({"hidden_act", "*.hidden_activation"});
  if (activation && activation != "silu" && activation != "swish") {
    settings.RefuseAsUnsupported("activation ", Quoted(*activation),
                                 " is not supported (supported: silu)");
  }
  if (settings.Find<int>({.gguf = "*.expert_count"}).value_or(0) > 0) {
    settings.RefuseAsUnsupported("a mixture of experts is not supported");
  }
  if (!settings.Find<bool>({"is_causal", "*.attention.causal"}).value_or(true)) {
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

DecoderConfig ReadDecoderConfig(Settings& settings, const DecoderConfig& defaults) {
  constexpr DecoderConfig kGgufDefaults = {.container = Container::kGguf,
                                           .layers = 0,
                                           .width = 0,
                                           .heads = 0,
                                           .norm_epsilon = 0,
                                           .tied_head = true};
  DecoderConfig config = settings.container() == Container::kGguf ? kGgufDefaults : defaults;
  ReadSizes(settings, config);
  RefuseVariants(settings, config);
  settings.Read({.folder = "tie_word_embeddings"}, config.tied_head);

  constexpr Name kEpsilon = {"rms_norm_eps", "*.attention.layer_norm_rms_epsilon"};
  settings.Read(kEpsilon, config.norm_epsilon);
  if (!std::isfinite(config.norm_epsilon) || config.norm_epsilon <= 0) {
    settings.Refuse("key ", Quoted(settings.Key(kEpsilon)), " must be a positive number");
  }

  config.rope = ReadRopeConfig(settings, config.trained_context);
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
