#include "tools/audio/cues.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace isofuse::tools::audio {
namespace {

// Such as "01:02:03,450".
std::string CueTime(double seconds, char decimal_mark) {
  const int64_t ms = std::llround(seconds * 1000);
  return absl::StrFormat("%02d:%02d:%02d%c%03d", ms / 3'600'000, ms / 60'000 % 60, ms / 1000 % 60,
                         decimal_mark, ms % 1000);
}

}  // namespace

std::string Cue(const Segment& segment, int number, const std::string& format) {
  std::string text = segment.text;
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');  // An empty line would end the cue.
  if (format == "text") return text + "\n";
  const char mark = format == "srt" ? ',' : '.';
  const std::string times = CueTime(segment.start, mark) + " --> " + CueTime(segment.end, mark);
  if (format == "srt") return absl::StrFormat("%d\n%s\n%s\n\n", number, times, text);
  absl::StrReplaceAll({{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}}, &text);
  return absl::StrFormat("%s%s\n%s\n\n", number == 1 ? CueHeader(format) : "", times, text);
}

}  // namespace isofuse::tools::audio
