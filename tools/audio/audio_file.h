// Recordings, decoded by FFmpeg's programs. Linking its libraries would slow the start of every
// command, and a decoder that crashes would take a server with it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isofuse::tools::audio {

// The mean of a file's channels at `rate` samples a second; never empty. "-" is standard input.
// Throws Failure.
std::vector<float> ReadMono(const std::string& path, int rate, int max_hours);

// Likewise from a file's bytes.
std::vector<float> DecodeMono(std::string_view bytes, int rate, int max_hours);

}  // namespace isofuse::tools::audio
