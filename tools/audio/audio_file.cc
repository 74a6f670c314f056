#include "tools/audio/audio_file.h"

#include <sys/stat.h>

#include <cmath>
#include <cstring>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tools/audio/process.h"
#include "tools/common/text.h"

namespace isofuse::tools::audio {
namespace {

constexpr size_t kMaxPipedBytes = size_t{4} << 30;

// Containers that hold their own audio. Playlists, which name other files, are not among them.
constexpr const char* kFormats =
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,ircam,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,voc,w64,wav,wv";

// The input is always standard input, so no name that a user gave can pass for an option or a URL.
std::vector<std::string> Command(const char* program, const std::vector<std::string>& options) {
  std::vector<std::string> words = {
      program,  "-v", "error",          "-protocol_whitelist", "file", "-format_whitelist",
      kFormats, "-i", "file:/dev/stdin"};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

struct Header {
  std::string format;
  double seconds = 0;  // 0 if it does not say.
};

Header Probe(const Descriptor& file) {
  std::string lines;
  const Exit exit =
      RunProgram(Command("ffprobe", {"-select_streams", "a:0", "-of", "default=noprint_wrappers=1",
                                     "-show_entries", "format=format_name:stream=duration"}),
                 file, [&](std::string_view piece) { lines += piece; });
  if (!exit.succeeded) throw Failure("cannot be read as audio, such as WAV, FLAC, MP3, M4A or Ogg");
  std::map<std::string, std::string> fields = absl::StrSplit(lines, absl::ByAnyChar("=\n"));
  if (!fields.contains("duration")) throw Failure("holds no audio");
  Header header = {fields["format_name"]};
  // For bare streams of frames, the length is only a guess from the first ones.
  const bool guessed = header.format == "mp3" || header.format == "aac";
  if (guessed || !absl::SimpleAtod(fields["duration"], &header.seconds)) header.seconds = 0;
  return header;
}

// FFmpeg skips what it cannot decode, as it must between joined files. Two containers state their
// length exactly enough to show a loss.
bool HasLostAudio(const Header& header, double seconds, const Exit& exit) {
  constexpr double kSlackSeconds = 0.25;
  if (header.format == "flac") {
    return header.seconds > 0 && std::abs(header.seconds - seconds) > kSlackSeconds;
  }
  return header.format.starts_with("mov") && !exit.complaint.empty() &&
         seconds < header.seconds - kSlackSeconds;
}

// Averages however many channels there are, then resamples.
std::string Filters(int rate) {
  constexpr int kMaxChannels = 64;
  std::string sum = "c0";
  for (int i = 1; i < kMaxChannels; ++i) absl::StrAppendFormat(&sum, "+c%d", i);
  return absl::StrFormat("aformat=flt,pan=mono|c0<%s,aresample=%d:resampler=soxr", sum, rate);
}

std::vector<float> Decode(const Descriptor& file, int rate, int max_hours) {
  if (lseek(file.number(), 0, SEEK_END) == 0) throw Failure("is empty");
  const auto check_length = [&](double seconds) {
    if (seconds <= 3600.0 * max_hours) return;
    throw Failure(absl::StrFormat("is longer than %d hours", max_hours));
  };
  const Header header = Probe(file);
  check_length(header.seconds);

  std::vector<float> samples;
  size_t bytes = 0;
  const auto seconds = [&] { return static_cast<double>(samples.size()) / rate; };
  const auto append = [&](std::string_view piece) {
    samples.resize((bytes + piece.size() + sizeof(float) - 1) / sizeof(float));
    std::memcpy(reinterpret_cast<char*>(samples.data()) + bytes, piece.data(), piece.size());
    bytes += piece.size();
    check_length(seconds());
  };
  const Exit exit = RunProgram(
      Command("ffmpeg", {"-nostdin", "-map", "0:a:0", "-af", Filters(rate), "-f", "f32le", "-"}),
      file, append);
  if (!exit.succeeded) throw Failure("is damaged: " + exit.complaint);
  if (HasLostAudio(header, seconds(), exit)) {
    throw Failure(absl::StrFormat("is damaged: it declares %.1f s, and %.1f s can be decoded",
                                  header.seconds, seconds()));
  }
  if (samples.empty()) throw Failure("holds no audio samples");
  return samples;
}

// Many containers keep their index at the end, so they cannot be read as they stream by.
Descriptor Seekable(Descriptor file) {
  struct stat status = {};
  fstat(file.number(), &status);
  if (S_ISREG(status.st_mode)) return file;
  if (S_ISDIR(status.st_mode)) throw Failure("is a folder");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) throw Failure("is not a file or a pipe");
  Descriptor copy = MemoryFile();
  size_t size = 0;
  for (std::string_view piece; !(piece = file.Read()).empty(); copy.Write(piece)) {
    if ((size += piece.size()) <= kMaxPipedBytes) continue;
    throw Failure(absl::StrFormat("is over %d GiB; give it as a file", kMaxPipedBytes >> 30));
  }
  return copy;
}

}  // namespace

std::vector<float> ReadMono(const std::string& path, int rate, int max_hours) {
  Descriptor file = OpenInput(path);
  try {
    return Decode(Seekable(std::move(file)), rate, max_hours);
  } catch (const Failure& failure) {
    throw Failure(InputName(path) + ": " + failure.what(), failure.code());
  }
}

std::vector<float> DecodeMono(std::string_view bytes, int rate, int max_hours) {
  const Descriptor file = MemoryFile();
  file.Write(bytes);
  return Decode(file, rate, max_hours);
}

}  // namespace isofuse::tools::audio
