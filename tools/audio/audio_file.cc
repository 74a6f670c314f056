#include "tools/audio/audio_file.h"

#include <sndfile.h>
#include <soxr.h>

#include <filesystem>
#include <memory>
#include <numeric>
#include <span>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace isofuse::audio {
namespace {

constexpr size_t kBlockFrames = 4096;

template <typename... Parts>
absl::Status Unreadable(const Parts&... problem) {
  return absl::InvalidArgumentError(absl::StrCat(problem...));
}

// libsndfile would blame the format for these.
absl::Status CheckIsFile(const std::string& path) {
  std::error_code error;
  const std::filesystem::file_status status = std::filesystem::status(path, error);
  if (error) return Unreadable(error.message());
  if (is_directory(status)) return Unreadable("is a folder");
  if (is_regular_file(status) && std::filesystem::is_empty(path, error))
    return Unreadable("is empty");
  return absl::OkStatus();
}

// Appends what comes of `input`. Without any, that is what the filter still holds.
absl::Status Resample(soxr_t resampler, std::span<const float> input, std::vector<float>& output) {
  const bool draining = input.empty();
  for (size_t made = kBlockFrames; !input.empty() || made == kBlockFrames;) {
    const size_t size = output.size();
    output.resize(size + kBlockFrames);
    size_t taken = 0;
    if (const soxr_error_t error =
            soxr_process(resampler, draining ? nullptr : input.data(), input.size(), &taken,
                         &output[size], kBlockFrames, &made)) {
      return Unreadable("cannot be resampled: ", error);
    }
    output.resize(size + made);
    input = input.subspan(taken);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<float>> Convert(SNDFILE* file, const SF_INFO& info, int rate,
                                           int max_hours) {
  const sf_count_t max_frames = sf_count_t{max_hours} * 3600 * info.samplerate;
  const auto too_long = [&] { return Unreadable("is longer than ", max_hours, " hours"); };
  const bool length_is_known = info.seekable != 0 && info.frames != SF_COUNT_MAX;
  if (length_is_known && info.frames > max_frames) return too_long();

  soxr_error_t error = nullptr;
  const std::unique_ptr<soxr, decltype(&soxr_delete)> resampler(
      soxr_create(info.samplerate, rate, 1, &error, nullptr, nullptr, nullptr), soxr_delete);
  if (error != nullptr) return Unreadable("cannot be resampled: ", error);

  std::vector<float> block(kBlockFrames * info.channels);
  std::vector<float> samples;
  for (sf_count_t count = 1, total = 0; count > 0;) {
    count = sf_readf_float(file, block.data(), kBlockFrames);
    if (sf_error(file) != SF_ERR_NO_ERROR) return Unreadable("is damaged: ", sf_strerror(file));
    if ((total += count) > max_frames) return too_long();
    for (sf_count_t i = 0; i < count; ++i) {
      const float* frame = &block[i * info.channels];
      block[i] =
          std::accumulate(frame, frame + info.channels, 0.0f) / static_cast<float>(info.channels);
    }
    RETURN_IF_ERROR(Resample(resampler.get(), std::span(block).first(count), samples));
  }
  if (samples.empty()) return Unreadable("holds no audio samples");
  return samples;
}

absl::StatusOr<std::vector<float>> OpenAndConvert(const std::string& path, int rate,
                                                  int max_hours) {
  if (path != "-") RETURN_IF_ERROR(CheckIsFile(path));
  SF_INFO info = {};
  const std::unique_ptr<SNDFILE, decltype(&sf_close)> file(sf_open(path.c_str(), SFM_READ, &info),
                                                           sf_close);
  if (!file) return Unreadable("cannot be read as WAV, FLAC, Ogg or MP3: ", sf_strerror(nullptr));
  return Convert(file.get(), info, rate, max_hours);
}

}  // namespace

absl::StatusOr<std::vector<float>> ReadMono(const std::string& path, int rate, int max_hours) {
  absl::StatusOr<std::vector<float>> samples = OpenAndConvert(path, rate, max_hours);
  if (samples.ok()) return samples;
  return Unreadable(path == "-" ? "standard input" : path, ": ", samples.status().message());
}

}  // namespace isofuse::audio
