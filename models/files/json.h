#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "graph/status.h"

namespace isofuse {

// A header, an index or a configuration: even the worst JSON of this size takes under 200 MB.
inline constexpr size_t kMaxSettingsBytes = size_t{8} << 20;

// Room for the largest tokenizer.json files in use.
inline constexpr size_t kMaxTextFileBytes = size_t{64} << 20;
inline constexpr int kMaxJsonValues = 4'000'000;
inline constexpr int kMaxJsonDepth = 64;

// From ParseJsonTree: see json_tree.h for what is safe to do with one.
using JsonTree = std::shared_ptr<const nlohmann::json>;

// The file's bytes without a UTF-8 byte order mark.
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path,
                                         size_t max_bytes = kMaxTextFileBytes);

// Parses an object within the limits on values and depth. `path` names it in errors.
absl::StatusOr<JsonTree> ParseJsonObject(std::string_view text, const std::filesystem::path& path);

absl::StatusOr<JsonTree> ParseJsonArray(std::string_view text, const std::filesystem::path& path);

// ReadTextFile, then ParseJsonObject.
absl::StatusOr<JsonTree> ReadJsonFile(const std::filesystem::path& path,
                                      size_t max_bytes = kMaxTextFileBytes);

}  // namespace isofuse
