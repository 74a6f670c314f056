#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace isofuse::testing {

// tests/fixtures, or $ISOFUSE_FIXTURES for test programs that were copied to another machine.
std::filesystem::path Fixtures();

// The third-party data that the ISOFUSE_TEST_DATA option names. Tests skip without it.
std::optional<std::filesystem::path> ThirdPartyData();

// The whole file. One that cannot be opened fails the test.
std::string ReadBytes(const std::filesystem::path& path);

}  // namespace isofuse::testing
