#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include "models/blocks/rope.h"
#include "models/table_math.h"

namespace isofuse {
namespace {

// Reads from the object that holds RoPE's settings, under its old name or its new one.
class RopeSettings {
 public:
  RopeSettings(Settings& settings, bool by_layer_type) : settings_(settings) {
    if (by_layer_type) object_ += "full_attention/";
    if (settings.Has({.folder = "rope_scaling"})) object_ = "rope_scaling/";
  }

  std::vector<float> FindList(const char* key) { return settings_.FindList<float>(object_ + key); }

  template <typename T>
  std::optional<T> Find(Name name) {
    return settings_.Find<T>({object_ + std::string(name.folder), name.gguf});
  }

  float Require(Name name) {
    const std::optional<float> value = Find<float>(name);
    if (!value) settings_.Refuse("RoPE scaling lacks ", Quoted(settings_.Key(name)));
    return value.value_or(1);
  }

 private:
  Settings& settings_;
  std::string object_ = "rope_parameters/";
};

constexpr Name kFactor = {"factor", "*.rope.scaling.factor"};

std::string ReadScalingName(RopeSettings& rope) {
  if (auto name = rope.Find<std::string>({"rope_type", "*.rope.scaling.type"})) return *name;
  if (auto name = rope.Find<std::string>({.folder = "type"})) return *name;
  // In GGUF, a factor alone means linear scaling.
  return rope.Find<float>({.gguf = kFactor.gguf}).value_or(0) != 0 ? "linear" : "default";
}

// transformers' "attention_factor" replaces YaRN's usual magnitude, and vLLM's "attn_factor"
// multiplies it. GGUF has one key for both. The first exists to raise scores, the second to temper
// that rise, so the value tells which it was.
float ReadYarnMagnitude(RopeSettings& rope, double usual) {
  if (const auto whole = rope.Find<float>({.folder = "attention_factor"})) return *whole;
  const auto stored = rope.Find<float>({.gguf = "*.rope.scaling.yarn_attn_factor"});
  if (stored > 1) return *stored;
  return usual * rope.Find<float>({.folder = "attn_factor"}).value_or(stored.value_or(1));
}

void ReadYarn(RopeSettings& rope, RopeConfig& config) {
  config.slow_turns = rope.Find<float>({"beta_slow", "*.rope.scaling.yarn_beta_slow"}).value_or(1);
  config.fast_turns = rope.Find<float>({"beta_fast", "*.rope.scaling.yarn_beta_fast"}).value_or(32);
  config.whole_pairs =
      rope.Find<bool>({"truncate", "*.rope.scaling.yarn_truncate"}).value_or(config.whole_pairs);

  const auto magnitude = [&](double weight) {
    return config.factor <= 1 ? 1 : 0.1 * weight * table_math::Log(double{config.factor}) + 1;
  };
  const auto stored = rope.Find<float>({.gguf = "*.rope.scaling.yarn_log_multiplier"});
  const float above = stored ? 1 : rope.Find<float>({.folder = "mscale"}).value_or(0);
  const float below = rope.Find<float>({.folder = "mscale_all_dim"}).value_or(stored.value_or(0));
  const double usual =
      above != 0 && below != 0 ? magnitude(above) / magnitude(below) : magnitude(1);
  config.magnitude = ReadYarnMagnitude(rope, usual);
}

void ReadLongRope(RopeSettings& rope, int trained_context, RopeConfig& config) {
  config.short_divisors = rope.FindList("short_factor");
  config.long_divisors = rope.FindList("long_factor");
  const double original = config.original_context;
  const double factor = rope.Find<float>({.folder = "factor"}).value_or(trained_context / original);
  const double usual =
      factor <= 1 ? 1 : std::sqrt(1 + table_math::Log(factor) / table_math::Log(original));
  config.magnitude = rope.Find<float>({.folder = "attention_factor"}).value_or(usual);
}

void RefuseRopeVariants(Settings& settings, RopeSettings& rope, bool by_layer_type) {
  for (const Name name :
       {Name{by_layer_type ? "" : "rope_parameters/full_attention", "*.rope.scaling.alpha"},
        Name{.gguf = "*.rope.scale_linear"}}) {
    if (settings.Has(name))
      settings.RefuseAsUnsupported(Quoted(settings.Key(name)), " is not supported");
  }
  constexpr Name kExtrapolation = {"extrapolation_factor", "*.rope.scaling.yarn_ext_factor"};
  if (rope.Find<float>(kExtrapolation).value_or(1) != 1) {
    settings.RefuseAsUnsupported(Quoted(settings.Key(kExtrapolation)), " is not supported");
  }
}

void ReadScaling(Settings& settings, RopeSettings& rope, const std::string& scaling,
                 int trained_context, RopeConfig& config) {
  if (scaling == "linear" || scaling == "proportional") {
    config.scaling = RopeScaling::kLinear;
    config.factor =
        scaling == "linear" ? rope.Require(kFactor) : rope.Find<float>(kFactor).value_or(1);
  } else if (scaling == "llama3") {
    config.scaling = RopeScaling::kLlama3;
    config.factor = rope.Require(kFactor);
    config.slow_turns = rope.Require({.folder = "low_freq_factor"});
    config.fast_turns = rope.Require({.folder = "high_freq_factor"});
  } else if (scaling == "longrope" || !rope.FindList("long_factor").empty()) {
    // The first Phi-3 models call it "su" or "yarn".
    config.scaling = RopeScaling::kLongRope;
    if (settings.container() == Container::kFolder) ReadLongRope(rope, trained_context, config);
  } else if (scaling == "yarn") {
    config.scaling = RopeScaling::kYarn;
    config.factor = rope.Require(kFactor);
    ReadYarn(rope, config);
  } else if (scaling != "default" && scaling != "none") {
    settings.RefuseAsUnsupported(
        "RoPE scaling ", Quoted(scaling),
        " is not supported (supported: linear, llama3, yarn, longrope, proportional)");
  }
}

void ReadRotated(Settings& settings, RopeSettings& rope, int head_size, float default_share,
                 bool proportional, RopeConfig& config) {
  constexpr Name kPart = {"partial_rotary_factor", "*.rope.dimension_count"};
  constexpr Name kShare = {.folder = kPart.folder};
  const float share = rope.Find<float>(kShare).value_or(
      settings.Find<float>(kShare).value_or(default_share > 0 ? default_share : 1));
  if (share <= 0 || share > 1) return settings.Refuse(Quoted(kPart.folder), " is out of range");
  if (proportional) {
    config.turning_share = share;
    return;
  }
  const int rotated = settings.Find<int>({.gguf = kPart.gguf})
                          .value_or(static_cast<int>(static_cast<float>(head_size) * share));
  if (rotated == head_size) return;
  if (default_share == 0 || rotated < 2 || rotated > head_size || rotated % 2 != 0) {
    return settings.RefuseAsUnsupported(Quoted(settings.Key(kPart)), " asks for RoPE on ", rotated,
                                        " columns of a head of ", head_size,
                                        ", which is not supported");
  }
  config.rotated = rotated;
}

bool IsPositive(float value) { return std::isfinite(value) && value > 0; }

}  // namespace

bool AreDivisors(std::span<const float> values, int pairs) {
  return values.size() == pairs && std::ranges::all_of(values, IsPositive);
}

RopeConfig ReadRopeConfig(Settings& settings, int head_size, int trained_context,
                          const RopeDefaults& defaults) {
  constexpr Name kBase = {"rope_theta", "*.rope.freq_base"};
  constexpr Name kOriginal = {"original_max_position_embeddings",
                              "*.rope.scaling.original_context_length"};
  RopeSettings rope(settings, defaults.by_layer_type);
  RefuseRopeVariants(settings, rope, defaults.by_layer_type);
  RopeConfig config = {.whole_pairs = defaults.whole_pairs};
  config.base =
      rope.Find<float>(kBase).value_or(settings.Find<float>(kBase).value_or(defaults.base));
  config.original_context =
      settings.Find<int>(kOriginal).value_or(rope.Find<int>(kOriginal).value_or(trained_context));

  const std::string scaling = ReadScalingName(rope);
  ReadScaling(settings, rope, scaling, trained_context, config);
  ReadRotated(settings, rope, head_size, defaults.share, scaling == "proportional", config);
  config.query_growth =
      rope.Find<float>({"llama_4_scaling_beta", "*.attention.temperature_scale"}).value_or(0);
  config.magnitude *= rope.Find<float>({.gguf = "*.rope.scaling.attn_factor"}).value_or(1);

  if (!IsPositive(config.base - 1) || !IsPositive(config.factor) || config.original_context <= 0 ||
      !IsPositive(config.slow_turns) || !IsPositive(config.fast_turns - config.slow_turns) ||
      !IsPositive(config.magnitude) || !IsPositive(config.query_growth + 1)) {
    settings.Refuse("RoPE's base or scaling is out of range");
  }
  const int pairs = config.RotatedOf(head_size) / 2;
  if (config.scaling == RopeScaling::kLongRope && settings.container() == Container::kFolder &&
      !(AreDivisors(config.short_divisors, pairs) && AreDivisors(config.long_divisors, pairs))) {
    settings.Refuse("LongRoPE needs ", pairs,
                    " positive numbers as \"short_factor\" and \"long_factor\"");
  }
  return config;
}

RopeConfig ReadWindowRopeConfig(Settings& settings) {
  RopeConfig config = {.divided = false};
  settings.Read({"rope_local_base_freq", "*.rope.freq_base_swa"}, config.base);
  settings.Read({.folder = "rope_parameters/sliding_attention/rope_theta"}, config.base);
  if (!IsPositive(config.base - 1)) settings.Refuse("RoPE's base is out of range");
  const auto type =
      settings.Find<std::string>({.folder = "rope_parameters/sliding_attention/rope_type"});
  if (type.value_or("default") != "default") {
    settings.RefuseAsUnsupported("RoPE scaling in layers with a sliding window is not supported");
  }
  return config;
}

}  // namespace isofuse
