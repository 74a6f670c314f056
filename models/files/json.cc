#include "models/files/json.h"

#include "models/files/errors.h"
#include "models/files/json_tree.h"
#include "models/files/mapped_file.h"

namespace isofuse {
namespace {

// Runs before the parser, whose tree takes many times the memory of the text.
absl::Status CheckStructure(std::string_view text, const std::filesystem::path& path) {
  int depth = 0;
  int values = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
    if (c == '[' || c == '{' || c == ',') ++values;
    if (depth > kMaxJsonDepth) return FileError(path, "JSON nests deeper than ", kMaxJsonDepth);
    if (values > kMaxJsonValues)
      return FileError(path, "JSON has over ", kMaxJsonValues, " values");
  }
  return absl::OkStatus();
}

absl::StatusOr<JsonTree> ParseAnyJson(std::string_view text, const std::filesystem::path& path) {
  RETURN_IF_ERROR(CheckStructure(text, path));
  try {
    return ParseJsonTree<nlohmann::json>(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) return FileError(path, "is truncated: its JSON ends early");
    return FileError(path, "invalid JSON at byte ", error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    return FileError(path, "has a JSON number that is out of range");
  }
}

}  // namespace

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path, size_t max_bytes) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  if (file.text().size() > max_bytes) {
    return FileError(path, "has ", file.text().size(), " bytes; the limit is ", max_bytes);
  }
  if (file.text().starts_with("\xff\xfe") || file.text().starts_with("\xfe\xff")) {
    return FileError(path, "is UTF-16; save it as UTF-8");
  }
  return std::string(WithoutBom(file.text()));
}

absl::StatusOr<JsonTree> ParseJsonObject(std::string_view text, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(JsonTree json, ParseAnyJson(text, path));
  if (!json->is_object()) return FileError(path, "is not a JSON object");
  return json;
}

absl::StatusOr<JsonTree> ParseJsonArray(std::string_view text, const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(JsonTree json, ParseAnyJson(text, path));
  if (!json->is_array()) return FileError(path, "is not a JSON array");
  return json;
}

absl::StatusOr<JsonTree> ReadJsonFile(const std::filesystem::path& path, size_t max_bytes) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path, max_bytes));
  return ParseJsonObject(text, path);
}

}  // namespace isofuse
