// A recording is decoded in windows, each from where the one before closed its last segment.
#include "engine/tasks/transcription/transcription.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/tasks/transcription/segments.h"
#include "engine/tasks/transcription/speech_model_impl.h"
#include "engine/tasks/transcription/window_decoding.h"
#include "engine/text/text_codec_impl.h"
#include "graph/arithmetic.h"
#include "models/speech/log_mel.h"

namespace isofuse {
namespace {

static_assert(kSpeechSampleRate == kMelSampleRate);

constexpr size_t kMaxSamples = size_t{kMaxSpeechHours} * 3600 * kSpeechSampleRate;
constexpr float kLoudestSample = 1e12f;  // Its power is still finite.
constexpr float kSilentSample = 1e-4f;   // -80 dB: the dither of 16-bit audio stays below it.

// Whisper's authors take a window for silence if it passes both of these.
constexpr float kLikelyNoSpeech = 0.6f;
constexpr float kDoubtfulLogprob = -1;

// They take text that zlib shrinks by more than this for a loop, and try again ever hotter.
constexpr double kLoopingRatio = 2.4;
constexpr int kRetries = 5;

bool IsLoop(const std::string& text) {
  std::vector<Bytef> packed(compressBound(text.size()));
  uLongf size = packed.size();
  if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size()) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  return static_cast<double>(text.size()) > kLoopingRatio * static_cast<double>(size);
}

absl::Status CheckSamples(std::span<const float> samples) {
  if (samples.empty()) return Invalid("the audio has no samples");
  if (samples.size() > kMaxSamples) {
    return Invalid("the audio is longer than ", kMaxSpeechHours, " hours");
  }
  const auto bad =
      std::ranges::find_if_not(samples, [](float x) { return std::abs(x) <= kLoudestSample; });
  if (bad == samples.end()) return absl::OkStatus();
  return Invalid("sample ", bad - samples.begin(), " of the audio is ", *bad,
                 ", where full scale is 1");
}

// Nothing if it has to be detected.
absl::StatusOr<std::optional<int>> ChooseLanguage(const SpeechVocabulary& words,
                                                  const TranscribeOptions& options) {
  if (options.language.empty()) return words.multilingual ? std::nullopt : std::optional(0);
  const auto found = std::ranges::find(words.languages, absl::AsciiStrToLower(options.language));
  if (found != words.languages.end()) return static_cast<int>(found - words.languages.begin());
  return Invalid("the model does not know the language '", options.language,
                 "' (it knows: ", absl::StrJoin(words.languages, ", "), ")");
}

double SecondsAt(int frame) { return 1.0 * frame * kMelHop / kMelSampleRate; }

class Transcription {
 public:
  Transcription(SpeechModel::Impl& model, std::span<const float> samples,
                const TranscribeOptions& options, std::optional<int> language)
      : model_(model), samples_(samples), options_(options), language_(language) {}

  absl::StatusOr<Transcript> Run() && {
    RETURN_IF_ERROR(Report(0));
    const std::vector<float> spectrogram = LogMel(samples_, model_.bins(), model_.frames());
    const size_t bins = model_.bins();
    const auto frames = static_cast<int>(spectrogram.size() / bins);
    // The frames past these only fill the first window up.
    const int heard = std::min(frames, static_cast<int>(CeilDiv(samples_.size(), kMelHop)));
    for (int first = 0; first < heard;) {
      ASSIGN_OR_RETURN(const int advance,
                       TakeWindow(std::span(spectrogram).subspan(first * bins), first,
                                  std::min(model_.frames(), frames - first)));
      first += advance;
      RETURN_IF_ERROR(Report(std::min(1.0 * first / heard, 1.0)));
    }
    if (language_) transcript_.language = model_.words.languages[*language_];
    transcript_.text = TextOf(all_tokens_);
    return std::move(transcript_);
  }

 private:
  // Gives the number of frames that it has dealt with.
  absl::StatusOr<int> TakeWindow(std::span<const float> spectrogram, int first, int frames) {
    if (options_.skip_silence && IsSilent(first, frames)) {
      Log(first, "silence");
      return frames;
    }
    ASSIGN_OR_RETURN(const DecodedWindow window, DecodeWithRetries(spectrogram));
    const bool skipped = options_.skip_silence && HasNoSpeech(window);
    Log(first, absl::StrFormat("encoded in %.3f ms, %d tokens in %.3f ms%s",
                               1e3 * window.encoder_seconds, window.tokens.size(),
                               1e3 * window.decoder_seconds, skipped ? ", no speech" : ""));
    if (skipped) return frames;
    language_ = window.language;
    const CutWindow cut = CutIntoSegments(window.tokens, frames, model_.words);
    for (const TimedTokens& segment : cut.segments) Add(segment, first);
    return cut.advance;
  }

  absl::StatusOr<DecodedWindow> DecodeWithRetries(std::span<const float> spectrogram) {
    WindowDecoder decoder(model_, spectrogram, options_);
    for (int retry = 0;; ++retry) {
      const Sampling sampling = {.temperature = static_cast<float>(retry) / kRetries,
                                 .seed = static_cast<uint64_t>(retry)};
      ASSIGN_OR_RETURN(DecodedWindow window, decoder.Decode(language_, sampling));
      if (!options_.skip_silence || retry == kRetries || HasNoSpeech(window) ||
          !IsLoop(TextOf(window.tokens))) {
        return window;
      }
    }
  }

  // A loop makes the model sure of itself, so its confidence then counts for nothing.
  bool HasNoSpeech(const DecodedWindow& window) const {
    return window.no_speech > kLikelyNoSpeech &&
           (window.mean_logprob < kDoubtfulLogprob || IsLoop(TextOf(window.tokens)));
  }

  bool IsSilent(size_t first, size_t frames) const {
    const std::span<const float> rest = samples_.subspan(first * kMelHop);
    return std::ranges::all_of(rest.first(std::min(rest.size(), frames * kMelHop)),
                               [](float x) { return std::abs(x) < kSilentSample; });
  }

  void Add(const TimedTokens& timed, int first) {
    const double duration = static_cast<double>(samples_.size()) / kSpeechSampleRate;
    Segment segment = {.start = std::min(SecondsAt(first + timed.start), duration),
                       .end = std::min(SecondsAt(first + timed.end), duration),
                       .text = TextOf(timed.tokens),
                       .tokens = {timed.tokens.begin(), timed.tokens.end()}};
    all_tokens_.insert(all_tokens_.end(), timed.tokens.begin(), timed.tokens.end());
    if (segment.text.empty()) return;
    if (const DefaultArithmetic restored; options_.on_segment) options_.on_segment(segment);
    transcript_.segments.push_back(std::move(segment));
  }

  std::string TextOf(std::span<const TokenId> tokens) const {
    std::vector<TokenId> text(tokens.begin(), tokens.end());
    std::erase_if(text, [&](TokenId token) { return !model_.words.IsText(token); });
    return std::string(absl::StripAsciiWhitespace(model_.blueprint.codec->Decode(text)));
  }

  absl::Status Report(double fraction) const {
    if (options_.stop_token.stop_requested())
      return absl::CancelledError("transcribing was cancelled");
    const DefaultArithmetic restored;  // Whatever the callback leaves behind.
    if (options_.on_progress) options_.on_progress(fraction);
    return absl::OkStatus();
  }

  void Log(int first, const std::string& outcome) const {
    if (!model_.logger) return;
    const DefaultArithmetic restored;
    model_.logger(LogLevel::kInfo,
                  absl::StrFormat("window at %.2f s: %s", SecondsAt(first), outcome));
  }

  SpeechModel::Impl& model_;
  const std::span<const float> samples_;
  const TranscribeOptions& options_;
  std::optional<int> language_;
  std::vector<TokenId> all_tokens_;
  Transcript transcript_;
};

}  // namespace

absl::StatusOr<Transcript> TranscribeSamples(SpeechModel::Impl& model,
                                             std::span<const float> samples,
                                             const TranscribeOptions& options) {
  if (options.max_tokens < 0) {
    return Invalid("max_tokens must be 0 or more, not ", options.max_tokens);
  }
  if (options.translate && !model.words.multilingual) {
    return Invalid("the model knows only English, so it cannot translate");
  }
  ASSIGN_OR_RETURN(const std::optional<int> language, ChooseLanguage(model.words, options));
  RETURN_IF_ERROR(CheckSamples(samples));
  return Transcription(model, samples, options, language).Run();
}

}  // namespace isofuse
