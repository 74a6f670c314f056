#include "engine/tasks/transcription/window_decoding.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "backends/common/host_sampler.h"
#include "engine/base/errors.h"
#include "engine/tasks/transcription/token_rules.h"
#include "models/table_math.h"

namespace isofuse {
namespace {

// Writes the rest of the prompt after the start token, and then what was said.
class SpeechChooser final : public TokenChooser {
 public:
  SpeechChooser(const SpeechVocabulary& words, std::optional<int> language,
                const TranscribeOptions& options)
      : words_(words),
        language_(language),
        translate_(options.translate),
        timestamps_(options.timestamps),
        max_tokens_(options.max_tokens) {}

  Pick Choose(std::span<float> logits, const Sampling& sampling, int position) override {
    if (position == 0) Listen(logits);
    if (position < std::ssize(prompt_)) return {prompt_[position]};

    ApplySpeechRules(logits, window.tokens, words_, timestamps_);
    const Choice choice = SampleOnHost(logits, {.sampling = sampling}, position);
    if (!std::isfinite(choice.logprob)) return {choice.token, Progress::kStuck};
    total_logprob_ += choice.logprob;
    window.mean_logprob = total_logprob_ / static_cast<float>(window.tokens.size() + 1);
    if (choice.token != words_.end) window.tokens.push_back(choice.token);
    const bool done = choice.token == words_.end || std::ssize(window.tokens) == max_tokens_;
    return {choice.token, done ? Progress::kComplete : Progress::kOpen};
  }

  DecodedWindow window;

 private:
  void Listen(std::span<const float> logits) {
    const auto languages = logits.subspan(words_.first_language(), words_.languages.size());
    window.language = language_ ? *language_ : SampleOnHost(languages, {}, 0).token;
    window.no_speech = static_cast<float>(
        table_math::Exp(SampleOnHost(logits, {.forced = words_.no_speech()}, 0).logprob));
    if (words_.multilingual) {
      prompt_.push_back(words_.first_language() + window.language);
      prompt_.push_back(translate_ ? words_.translate : words_.transcribe);
    }
    if (!timestamps_) prompt_.push_back(words_.no_timestamps);
  }

  const SpeechVocabulary& words_;
  const std::optional<int> language_;
  const bool translate_;
  const bool timestamps_;
  const int max_tokens_;
  std::vector<TokenId> prompt_;
  float total_logprob_ = 0;
};

std::shared_ptr<const Encoding> EncodingOf(const SpeechModel::Impl& model,
                                           std::span<const float> spectrogram) {
  std::vector<float> rows(static_cast<size_t>(model.frames()) * model.bins());
  std::copy_n(spectrogram.begin(), std::min(spectrogram.size(), rows.size()), rows.begin());
  return std::make_shared<const Encoding>(Encoding{model.input(), std::move(rows)});
}

}  // namespace

// The decoder's cache depends on the audio, so the window has a scope to itself.
WindowDecoder::WindowDecoder(SpeechModel::Impl& model, std::span<const float> spectrogram,
                             const TranscribeOptions& options)
    : model_(model),
      options_(options),
      encoding_(EncodingOf(model, spectrogram)),
      state_(*model.scheduler->WithBatcher(
          [](Batcher& batcher) { return &batcher.Open(PrivateScope()); })) {}

absl::StatusOr<DecodedWindow> WindowDecoder::Decode(std::optional<int> language,
                                                    const Sampling& sampling) {
  using Clock = std::chrono::steady_clock;
  const int end = model_.blueprint.info.context - 1;
  const auto chooser = std::make_shared<SpeechChooser>(model_.words, language, options_);
  const auto job = std::make_shared<Job>(JobSpec{.tokens = {model_.words.start},
                                                 .end = end,
                                                 .sampling = sampling,
                                                 .chooser = chooser,
                                                 .stop_token = options_.stop_token,
                                                 .encoding = encoding_},
                                         state_);
  Scheduler& scheduler = *model_.scheduler;
  const Clock::time_point started = Clock::now();
  Clock::time_point encoded;
  scheduler.WithBatcher([&](Batcher& batcher) { batcher.Start(job); });
  const absl::Cleanup finish = [&] { scheduler.Finish(*job, 0); };
  Progress progress = Progress::kOpen;
  for (int position = 0; position < end && progress == Progress::kOpen; ++position) {
    ASSIGN_OR_RETURN(const Prediction prediction, scheduler.Next(*job));
    progress = prediction.progress;
    if (position == 0) encoded = Clock::now();
  }
  if (progress == Progress::kStuck) return Invalid("the model's settings suppress every token");
  DecodedWindow window = std::move(chooser->window);
  window.encoder_seconds = std::chrono::duration<double>(encoded - started).count();
  window.decoder_seconds = std::chrono::duration<double>(Clock::now() - encoded).count();
  return window;
}

}  // namespace isofuse
