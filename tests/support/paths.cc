#include "tests/support/paths.h"

#include <cstdlib>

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

}  // namespace isofuse::testing
