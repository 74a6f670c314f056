// The files that a command line names, and that none is lost by it.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tools/cli/arguments.h"
#include "tools/common/descriptor.h"

namespace isofuse::tools::cli {

// Refuses, before any work, an output that cannot be written or that would replace an input or a
// file of another kind. Also refuses two readers of standard input.
void CheckFiles(const Arguments& arguments);

// Says so if standard input has data that the command was not asked to read.
void HintAtUnreadInput(const Arguments& arguments);

bool IsSameFile(const std::string& one, const std::string& other);

// Whether `path` is a regular file that is not empty.
bool HoldsData(const std::string& path);

// Replaces a regular file whole or not at all. A pipe or a device is written to directly.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void Write(std::string_view bytes) const { file_->Write(bytes); }
  void Commit();

 private:
  std::filesystem::path destination_;
  std::string draft_;
  std::optional<Descriptor> file_;
};

}  // namespace isofuse::tools::cli
