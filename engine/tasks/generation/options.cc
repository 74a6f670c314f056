#include "engine/tasks/generation/options.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/base/errors.h"
#include "engine/sampling/steering.h"
#include "engine/text/text_codec_impl.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kDefaultDraftLength = 8;

template <typename T>
absl::Status Require(bool holds, const char* name, T value, const char* expectation) {
  return holds ? absl::OkStatus() : Invalid(name, " must be ", expectation, ", not ", value);
}

template <typename T>
absl::Status RequireNotNegative(const char* name, T value) {
  return Require(value >= 0 && std::isfinite(value), name, value, "0 or more");
}

absl::Status RequireShare(const char* name, float value) {
  return Require(value >= 0 && value <= 1, name, value, "from 0 to 1");
}

absl::Status RequireFinite(const char* name, float value) {
  return Require(std::isfinite(value), name, value, "finite");
}

const SamplingDefaults& DefaultsFor(const GenerateOptions& options, const LanguageModel& model) {
  static const SamplingDefaults kNone;
  return options.ignore_model_settings ? kNone : model.blueprint.sampling;
}

absl::StatusOr<Sampling> ChooseSampling(const GenerateOptions& options) {
  const Sampling sampling{.temperature = *options.temperature,
                          .top_k = *options.top_k,
                          .top_p = *options.top_p,
                          .min_p = *options.min_p,
                          .seed = options.seed};
  RETURN_IF_ERROR(RequireNotNegative("temperature", sampling.temperature));
  RETURN_IF_ERROR(RequireNotNegative("top_k", sampling.top_k));
  RETURN_IF_ERROR(RequireShare("top_p", sampling.top_p));
  RETURN_IF_ERROR(RequireShare("min_p", sampling.min_p));
  return sampling;
}

absl::Status CheckAdjustments(const GenerateOptions& options, const LanguageModel& model) {
  const float repetition = *options.repetition_penalty;
  RETURN_IF_ERROR(Require(repetition > 0 && repetition < kInfinity, "repetition_penalty",
                          repetition, "above 0"));
  RETURN_IF_ERROR(RequireFinite("presence_penalty", options.presence_penalty));
  RETURN_IF_ERROR(RequireFinite("frequency_penalty", options.frequency_penalty));
  int banned = 0;
  for (const auto& [token, bias] : options.logit_bias) {
    RETURN_IF_ERROR(model.CheckToken(token));
    RETURN_IF_ERROR(Require(bias < kInfinity, "a logit bias", bias, "finite or -infinity"));
    banned += bias == -kInfinity ? 1 : 0;
  }
  if (banned == model.info().vocabulary_size) return Invalid("logit_bias bans every token");
  return absl::OkStatus();
}

absl::Status CheckStopTexts(const GenerateOptions& options, const LanguageModel& model) {
  for (const std::string& stop : options.stop) {
    if (model.codec() == nullptr) {
      return Invalid("cannot stop at a text: ", model.blueprint.codec.error().message());
    }
    if (stop.empty()) return Invalid("a stop text is empty");
    if (const absl::Status valid = ValidateUtf8(stop); !valid.ok()) {
      return Invalid("in a stop text: ", valid.message());
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPattern(const GenerateOptions& options, const LanguageModel& model) {
  if (!HasPattern(options)) return absl::OkStatus();
  const char* kind = options.regex.empty() ? "a JSON Schema" : "a regex";
  if (model.codec() == nullptr) {
    return Invalid("cannot follow ", kind, ": ", model.blueprint.codec.error().message());
  }
  if (!options.stop.empty() || options.ignore_end_tokens) {
    return Invalid(kind, " cannot go with stop texts or with ignoring end tokens");
  }
  if (!options.json_schema.empty() && !options.regex.empty()) {
    return Invalid("a regex cannot go with a JSON Schema");
  }
  if (options.reply_format->continues_text && options.reply_format->start == Section::kContent) {
    return Invalid(kind, " cannot take hold in the middle of a message");
  }
  return absl::OkStatus();
}

absl::Status Restrict(Steering& steering, const GenerateOptions& options, LanguageModel& model,
                      const CacheScope& scope) {
  if (!RestrictsReply(options)) return absl::OkStatus();
  ASSIGN_OR_RETURN(schema::Language language, model.languages.Get(options, scope));
  if (model.codec() == nullptr) return Invalid(model.blueprint.codec.error().message());
  steering.constraint.emplace(std::move(language), model.sorted_vocabulary());
  const ReplyFormat& format = *options.reply_format;
  if (options.reasoning_budget && format.reasoning != nullptr) {
    const Tokenizer& tokenizer = model.codec()->tokenizer;
    ASSIGN_OR_RETURN(std::vector<TokenId> close,
                     tokenizer.Encode(format.reasoning->close, {.add_special_tokens = false}));
    if (close.empty()) return Invalid("the vocabulary cannot spell the end of the reasoning");
    steering.budget.emplace(*options.reasoning_budget, std::move(close), options.reply_format,
                            tokenizer);
  }
  if (std::ranges::all_of(format.begun, [&](TokenId token) { return steering.Skip(token); })) {
    return absl::OkStatus();
  }
  return Invalid("the message to continue does not begin as these options demand");
}

}  // namespace

absl::Status CheckTopLogprobs(int count, const ModelInfo& info) {
  if (count >= 0 && count <= info.vocabulary_size) return absl::OkStatus();
  return Invalid("top_logprobs must be from 0 to ", info.vocabulary_size, ", not ", count);
}

absl::StatusOr<GenerateOptions> WithDefaults(GenerateOptions options, const LanguageModel& model) {
  const SamplingDefaults& defaults = DefaultsFor(options, model);
  options.temperature = options.temperature.value_or(defaults.temperature);
  options.top_k = options.top_k.value_or(defaults.top_k);
  options.top_p = options.top_p.value_or(defaults.top_p);
  options.min_p = options.min_p.value_or(defaults.min_p);
  options.repetition_penalty = options.repetition_penalty.value_or(defaults.repetition_penalty);
  if (!options.max_tokens) options.max_tokens = defaults.max_tokens;
  if (options.stop.empty() && !HasPattern(options)) options.stop = defaults.stop;
  if (!options.reply_format) options.reply_format = std::make_shared<const ReplyFormat>();
  if (options.tool_choice.empty()) options.tool_choice = "auto";

  std::string unsupported = defaults.unsupported;
  if (unsupported.empty() && *options.temperature > 0) unsupported = defaults.unsupported_sampler;
  if (unsupported.empty()) return options;
  return absl::UnimplementedError(
      absl::StrCat("the model's files set ", unsupported, ", which is not supported; to do without",
                   " their settings, set ignore_model_settings (--ignore-model-settings)"));
}

absl::StatusOr<JobSpec> GenerationJob(LanguageModel& model, std::vector<TokenId> prompt,
                                      const GenerateOptions& options, const CacheScope& scope) {
  const ModelInfo& info = model.info();
  if (prompt.empty()) return Invalid("the prompt has no tokens");
  const int max_tokens = options.max_tokens.value_or(info.context);
  RETURN_IF_ERROR(RequireNotNegative("max_tokens", max_tokens));
  RETURN_IF_ERROR(RequireNotNegative("speculate", options.speculate));
  RETURN_IF_ERROR(CheckTopLogprobs(options.top_logprobs, info));
  RETURN_IF_ERROR(CheckAdjustments(options, model));
  RETURN_IF_ERROR(CheckStopTexts(options, model));
  RETURN_IF_ERROR(CheckPattern(options, model));
  RETURN_IF_ERROR(RequireNotNegative("reasoning_budget", options.reasoning_budget.value_or(0)));

  const int length = static_cast<int>(prompt.size());
  JobSpec spec{.tokens = std::move(prompt),
               .first = length - 1,
               .end = length - 1 + std::min(max_tokens, info.context - length),
               .top_logprobs = options.top_logprobs,
               .speculate = options.speculate,
               .stop_token = options.stop_token};
  if (spec.speculate == 0 && model.blueprint.draft) spec.speculate = kDefaultDraftLength;
  if (spec.speculate == 0 && model.blueprint.plan.graph.heads) spec.speculate = kUsualHeadGuesses;
  ASSIGN_OR_RETURN(spec.sampling, ChooseSampling(options));
  if (spec.sampling.top_k >= info.vocabulary_size) spec.sampling.top_k = 0;
  const LogitRules& rules = DefaultsFor(options, model).rules;
  Steering steering;
  if (Penalties::AreNeeded(options, rules)) {
    steering.penalties.emplace(options, rules, spec.tokens, info.end_tokens, info.vocabulary_size);
  }
  RETURN_IF_ERROR(Restrict(steering, options, model, scope));
  if (steering.penalties || steering.constraint) {
    spec.steering = std::make_shared<Steering>(std::move(steering));
  }
  if (!options.ignore_end_tokens) spec.end_tokens = info.end_tokens;
  return spec;
}

}  // namespace isofuse
