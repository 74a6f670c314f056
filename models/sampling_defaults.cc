#include "models/sampling_defaults.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "models/files/settings.h"

namespace isofuse {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

// A setting that is not implemented, and the number, if any, with which it does nothing.
struct Unimplemented {
  Name name;
  std::optional<float> neutral;
};

constexpr auto kOtherStrategies = std::to_array<Unimplemented>({
    {{.folder = "num_beams"}, 1},
    {{.folder = "penalty_alpha"}, 0},
    {{.folder = "guidance_scale"}, 1},
    {{.folder = "encoder_repetition_penalty"}, 1},
    {{.folder = "encoder_no_repeat_ngram_size"}, 0},
    {{.folder = "exponential_decay_length_penalty"}},
    {{.folder = "forced_bos_token_id"}},
    {{.folder = "forced_eos_token_id"}},
    {{.folder = "force_words_ids"}},
    {{.folder = "constraints"}},
    {{.folder = "dola_layers"}},
    {{.folder = "watermarking_config"}},
});

constexpr auto kOtherSamplers = std::to_array<Unimplemented>({
    {{.folder = "typical_p"}, 1},
    {{.folder = "epsilon_cutoff"}, 0},
    {{.folder = "eta_cutoff"}, 0},
    {{.folder = "top_h"}},
    {{.gguf = "general.sampling.xtc_probability"}, 0},
    {{.gguf = "general.sampling.sequence"}},
});

std::string FirstInUse(Settings& settings, std::span<const Unimplemented> candidates) {
  for (const auto& [name, neutral] : candidates) {
    if (settings.Has(name) && (!neutral || settings.Find<float>(name) != neutral)) {
      return settings.Key(name);
    }
  }
  return "";
}

// Empty unless `list` is a list of token ids.
std::vector<TokenId> TokenIds(const nlohmann::json& list) {
  const auto is_id = [](const nlohmann::json& id) {
    return id.is_number_unsigned() && std::in_range<TokenId>(id.get<uint64_t>());
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_id)) return {};
  return list.get<std::vector<TokenId>>();
}

// bad_words_ids is a list of sequences, and sequence_bias a list of [sequence, bias].
void ReadSequences(Settings& settings, const char* key, bool with_bias, LogitRules& rules) {
  if (!settings.Has({.folder = key})) return;
  for (const nlohmann::json& entry : *settings.FindJson({.folder = key})) {
    SequenceBias& read = rules.biases.emplace_back();
    if (!with_bias) {
      read = {TokenIds(entry), kBanned};
    } else if (entry.is_array() && entry.size() == 2 && entry[1].is_number()) {
      read = {TokenIds(entry[0]), entry[1].get<float>()};
    }
    if (read.tokens.empty()) settings.Refuse("key ", Quoted(key), " has a malformed entry");
  }
}

LogitRules ReadLogitRules(Settings& settings) {
  LogitRules rules = {
      .penalty_window = settings.Find<int>({.gguf = "general.sampling.penalty_last_n"}),
      .banned_first = settings.FindList<int>("begin_suppress_tokens")};
  if (rules.penalty_window.value_or(0) < 0) rules.penalty_window.reset();
  settings.Read({.folder = "no_repeat_ngram_size"}, rules.no_repeat_ngram_size);
  settings.Read({.folder = "min_new_tokens"}, rules.min_new_tokens);
  if (!settings.Has({.folder = "min_new_tokens"})) {
    settings.Read({.folder = "min_length"}, rules.min_length);
  }
  ReadSequences(settings, "sequence_bias", /*with_bias=*/true, rules);
  ReadSequences(settings, "bad_words_ids", /*with_bias=*/false, rules);
  // transformers lets an end token through, though it is named as a bad word.
  if (const nlohmann::json* ends = settings.FindJson({.folder = "eos_token_id"})) {
    std::erase_if(rules.biases, [&](const SequenceBias& word) {
      return word.bias == kBanned && word.tokens.size() == 1 &&
             std::count(ends->begin(), ends->end(), word.tokens[0]) > 0;
    });
  }
  const bool is_gguf = settings.container() == Container::kGguf;
  for (const TokenId token :
       settings.FindList<int>(is_gguf ? "tokenizer.ggml.suppress_tokens" : "suppress_tokens")) {
    rules.biases.push_back({{token}, kBanned});
  }
  return rules;
}

SamplingDefaults WhenNothingIsSaid(const Settings& settings) {
  if (settings.container() == Container::kFolder) return {.temperature = 1, .top_k = 50};
  if (!settings.Has({.gguf = "tokenizer.chat_template"})) return {};
  return {.temperature = 0.8f, .top_k = 40, .top_p = 0.95f, .min_p = 0.05f};
}

std::vector<std::string> ReadStopStrings(Settings& settings) {
  const nlohmann::json* stop = settings.FindJson({.folder = "stop_strings"});
  if (stop != nullptr && stop->is_string()) return {stop->get<std::string>()};
  return settings.FindList<std::string>("stop_strings");
}

}  // namespace

absl::StatusOr<SamplingDefaults> ReadSamplingDefaults(Settings& settings) {
  SamplingDefaults defaults = WhenNothingIsSaid(settings);
  const auto read = [&]<typename T>(Name name, T& value) {
    value = settings.Find<T>(name).value_or(value);
  };
  read({"temperature", "general.sampling.temp"}, defaults.temperature);
  read({"top_k", "general.sampling.top_k"}, defaults.top_k);
  read({"top_p", "general.sampling.top_p"}, defaults.top_p);
  read({"min_p", "general.sampling.min_p"}, defaults.min_p);
  read({"repetition_penalty", "general.sampling.penalty_repeat"}, defaults.repetition_penalty);
  defaults.top_k = std::max(defaults.top_k, 0);  // A negative one keeps all too.
  const bool samples = settings.Find<bool>({.folder = "do_sample"})
                           .value_or(settings.container() == Container::kGguf);
  if (!samples || defaults.temperature < 0) defaults.temperature = 0;
  defaults.max_tokens = settings.Find<int>({.folder = "max_new_tokens"});
  defaults.stop = ReadStopStrings(settings);
  defaults.rules = ReadLogitRules(settings);

  defaults.unsupported = FirstInUse(settings, kOtherStrategies);
  if (settings.Find<bool>({.folder = "token_healing"}) == true) {
    defaults.unsupported = "token_healing";
  }
  defaults.unsupported_sampler = FirstInUse(settings, kOtherSamplers);
  if (constexpr Name kMirostat = {.gguf = "general.sampling.mirostat"};
      settings.Find<int>(kMirostat).value_or(0) != 0) {
    defaults.unsupported_sampler = kMirostat.gguf;
  }
  RETURN_IF_ERROR(settings.status());
  return defaults;
}

}  // namespace isofuse
