#pragma once

#include <string>

#include "isofuse/speech.h"

namespace isofuse::tools::audio {

// What comes before the first cue in `format`: "text", "srt" or "vtt".
inline std::string CueHeader(const std::string& format) {
  return format == "vtt" ? "WEBVTT\n\n" : "";
}

// The `number`th segment, from 1.
std::string Cue(const Segment& segment, int number, const std::string& format);

}  // namespace isofuse::tools::audio
