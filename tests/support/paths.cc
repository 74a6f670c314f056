#include "tests/support/paths.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace isofuse::testing {

std::filesystem::path Fixtures() {
  const char* moved = std::getenv("ISOFUSE_FIXTURES");
  return moved != nullptr ? moved : ISOFUSE_FIXTURES;
}

std::optional<std::filesystem::path> ThirdPartyData() {
  std::filesystem::path folder = ISOFUSE_TEST_DATA;
  if (folder.empty()) return std::nullopt;
  return folder;
}

std::string ReadBytes(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  EXPECT_TRUE(file) << path;
  return (std::ostringstream() << file.rdbuf()).str();
}

}  // namespace isofuse::testing
