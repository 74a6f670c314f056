#pragma once

#include <filesystem>
#include <optional>

namespace isofuse::testing {

// tests/fixtures, or $ISOFUSE_FIXTURES for test programs that were copied to another machine.
std::filesystem::path Fixtures();

// The third-party data that the ISOFUSE_TEST_DATA option names. Tests skip without it.
std::optional<std::filesystem::path> ThirdPartyData();

}  // namespace isofuse::testing
