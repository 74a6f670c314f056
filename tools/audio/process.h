#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/common/descriptor.h"

namespace isofuse::tools::audio {

// An empty file in memory.
Descriptor MemoryFile();

struct Exit {
  bool succeeded = false;
  std::string complaint;  // The first line of its standard error.
};

// Runs one of FFmpeg's programs, without a shell, and gives `take` its output piece by piece. If
// that throws, the program is ended.
Exit RunProgram(std::vector<std::string> words, const Descriptor& input,
                const std::function<void(std::string_view)>& take);

}  // namespace isofuse::tools::audio
