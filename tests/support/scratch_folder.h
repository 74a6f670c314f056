#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace isofuse::testing {

// An empty folder that is removed, with its contents, when this goes out of scope.
class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "isofuse-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) std::abort();
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  // Returns the file's path.
  std::filesystem::path Write(std::string_view file, std::string_view bytes) const {
    EXPECT_TRUE(std::ofstream(path_ / file, std::ios::binary) << bytes) << file;
    return path_ / file;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace isofuse::testing
