// /v1/audio/transcriptions and /v1/audio/translations.
#include <array>

#include "absl/strings/numbers.h"
#include "tools/audio/audio_file.h"
#include "tools/audio/cues.h"
#include "tools/common/text.h"
#include "tools/server/api_error.h"
#include "tools/server/call.h"
#include "tools/server/form.h"

namespace isofuse::tools::server {
namespace {

constexpr size_t kMaxFormBytes = size_t{26} << 20;  // OpenAI takes files of 25 MiB.
constexpr int kMaxHours = 2;
constexpr auto kResponseFormats =
    std::to_array<std::string_view>({"json", "verbose_json", "text", "srt", "vtt"});

struct SpeechRequest {
  std::string_view file;
  std::string format = "json";
  TranscribeOptions options;
};

bool AsksForNothing(const std::string& name, std::string_view value) {
  double number = 1;
  return name == "model" || value.empty() || (name == "stream" && value == "false") ||
         (name.starts_with("timestamp_granularities") && value == "segment") ||
         (name == "temperature" && absl::SimpleAtod(std::string(value), &number) && number == 0);
}

SpeechRequest ReadSpeechRequest(const std::vector<FormField>& fields) {
  SpeechRequest request;
  for (const auto& [name, value] : fields) {
    if (name == "file") {
      request.file = value;
    } else if (name == "language") {
      request.options.language = value;
    } else if (name == "response_format" && std::ranges::count(kResponseFormats, value) > 0) {
      request.format = value;
    } else if (!AsksForNothing(name, value)) {
      throw ApiError(400, Quoted(name) + " is not supported with the value " + Quoted(value),
                     "unsupported_parameter");
    }
  }
  if (request.file.empty()) throw Failure(R"(the form needs a "file" that is not empty)");
  return request;
}

std::vector<float> Samples(std::string_view file) {
  try {
    return audio::DecodeMono(file, kSpeechSampleRate, kMaxHours);
  } catch (const Failure& failure) {
    throw Failure(std::string("the file: ") + failure.what(), failure.code());
  }
}

Json Verbose(const Transcript& transcript, double seconds, bool translated) {
  const auto describe = [&](const Segment& segment) {
    return Json::Object({{"id", &segment - transcript.segments.data()},
                         {"start", segment.start},
                         {"end", segment.end},
                         {"text", segment.text},
                         {"tokens", Json::Array(segment.tokens)}});
  };
  return Json::Object({{"task", std::string(translated ? "translate" : "transcribe")},
                       {"language", transcript.language},
                       {"duration", seconds},
                       {"text", transcript.text},
                       {"segments", Json::Array(transcript.segments, describe)}});
}

std::string Plain(const Transcript& transcript, const std::string& format) {
  if (format == "text") return transcript.text + "\n";
  std::string cues = transcript.segments.empty() ? audio::CueHeader(format) : "";
  for (int number = 0; const Segment& segment : transcript.segments) {
    cues += audio::Cue(segment, ++number, format);
  }
  return cues;
}

}  // namespace

void Transcribe(Call& call, const SpeechModel& model, bool translate) {
  Exchange& exchange = call.exchange;
  const std::string body = exchange.ReadBody(kMaxFormBytes);
  SpeechRequest request = ReadSpeechRequest(ParseForm(exchange.Header("Content-Type"), body));
  request.options.translate = translate;
  request.options.stop_token = exchange.gone();
  call.ticket.Await(1, exchange.gone());
  const std::vector<float> samples = Samples(request.file);
  const Transcript transcript = Must(model.Transcribe(samples, request.options));
  if (request.format == "json") return exchange.Respond(Json::Object({{"text", transcript.text}}));
  if (request.format == "verbose_json") {
    const double seconds = static_cast<double>(samples.size()) / kSpeechSampleRate;
    return exchange.Respond(Verbose(transcript, seconds, translate));
  }
  exchange.Respond(200, "text/plain; charset=utf-8", Plain(transcript, request.format));
}

}  // namespace isofuse::tools::server
