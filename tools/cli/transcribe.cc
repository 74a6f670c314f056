#include "absl/strings/str_format.h"
#include "tools/audio/audio_file.h"
#include "tools/audio/cues.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {
namespace {

Json TranscriptJson(const Transcript& transcript, const Device& device) {
  const auto segment_json = [](const Segment& segment) {
    return Json::Object({{"start", segment.start},
                         {"end", segment.end},
                         {"text", segment.text},
                         {"tokens", Json::Array(segment.tokens)}});
  };
  return Json::Object({{"text", transcript.text},
                       {"language", transcript.language},
                       {"segments", Json::Array(transcript.segments, segment_json)},
                       {"backend", device.backend}});
}

// Prints each segment as it comes, unless the format is JSON.
Transcript Stream(const SpeechModel& model, std::span<const float> samples,
                  const Arguments& arguments) {
  const size_t seconds = (samples.size() + kSpeechSampleRate - 1) / kSpeechSampleRate;
  const Progress progress(arguments.verbose ? 0 : seconds);
  TranscribeOptions options = arguments.speech.options;
  options.on_progress = [&](double done) {
    progress.Show(static_cast<size_t>(done * static_cast<double>(seconds)));
  };

  CallbackFailure failure;
  options.stop_token = failure.token();
  options.on_segment = [&, number = 0](const Segment& segment) mutable {
    if (arguments.speech.format == "json") return;
    Progress::Erase();
    failure.Guard([&] { Print(audio::Cue(segment, ++number, arguments.speech.format)); });
  };
  Result<Transcript> transcript = model.Transcribe(samples, options);
  failure.Rethrow();
  return Must(std::move(transcript));
}

}  // namespace

void RunTranscribe(const Arguments& arguments) {
  const std::vector<float> samples =
      audio::ReadMono(arguments.speech.audio, kSpeechSampleRate, kMaxSpeechHours);
  const SpeechModel model = LoadSpeechModel(arguments);

  const Stopwatch stopwatch;
  const Transcript transcript = Stream(model, samples, arguments);
  const std::string& format = arguments.speech.format;
  if (format == "json") Print(TranscriptJson(transcript, model.info().device).Line());
  if (transcript.segments.empty()) Print(audio::CueHeader(format));
  Note(absl::StrFormat("%.1f s of audio (%s) in %.2f s on %s",
                       static_cast<double>(samples.size()) / kSpeechSampleRate,
                       transcript.segments.empty() ? "no speech" : transcript.language,
                       stopwatch.seconds(), Describe(model.info().device)));
}

}  // namespace isofuse::tools::cli
