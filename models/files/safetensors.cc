#include "models/files/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "models/files/errors.h"
#include "models/files/json.h"

namespace isofuse {
namespace {

using Json = nlohmann::json;

bool HasSizes(const Json& fields, const char* key) {
  return fields.contains(key) && fields[key].is_array() &&
         std::all_of(fields[key].begin(), fields[key].end(),
                     [](const Json& size) { return size.is_number_unsigned(); });
}

absl::Status ReadTensor(const std::string& name, const Json& fields, const MappedFile& file,
                        size_t data_start, Tensors& tensors) {
  constexpr size_t kMaxDimensions = 8;
  if (!fields.contains("dtype") || !fields["dtype"].is_string() || !HasSizes(fields, "shape") ||
      fields["shape"].size() > kMaxDimensions || !HasSizes(fields, "data_offsets") ||
      fields["data_offsets"].size() != 2) {
    return FileError(file.path(), "tensor ", Quoted(name),
                     " lacks a valid dtype, shape or offsets");
  }
  const auto offsets = fields["data_offsets"].get<std::vector<uint64_t>>();
  TensorEntry entry = {
      .name = name, .shape = fields["shape"].get<std::vector<uint64_t>>(), .offset = offsets[0]};
  std::string type = fields["dtype"].get<std::string>();
  // The two halves of an MXFP4 matrix are bytes, which the format of one byte a weight carries.
  if (type == "U8" && (name.ends_with("_blocks") || name.ends_with("proj_scales")))
    type = "F8_E4M3";
  ASSIGN_OR_RETURN(entry.format, FormatNamed(type, name, file));
  ASSIGN_OR_RETURN(const Weight* weight, AddTensor(entry, file, data_start, tensors));
  if (offsets[1] != offsets[0] + weight->data.size()) {
    return FileError(file.path(), "tensor ", Quoted(name),
                     " has offsets that do not fit its shape");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadSafetensors(const std::filesystem::path& path, Tensors& tensors,
                             bool (*skip)(std::string_view name)) {
  ASSIGN_OR_RETURN(const MappedFile file, MappedFile::Open(path));
  uint64_t length = 0;
  if (file.text().size() <= sizeof(length) || file.text()[sizeof(length)] != '{') {
    return FileError(path, "is not a safetensors file");
  }
  std::memcpy(&length, file.text().data(), sizeof(length));
  if (length > kMaxSettingsBytes) {
    return FileError(path, "declares a header of ", length, " bytes; the limit is ",
                     kMaxSettingsBytes);
  }
  const std::string_view text = file.text().substr(sizeof(length), length);
  if (text.size() < length) return FileError(path, "is truncated: it ends inside its header");
  ASSIGN_OR_RETURN(const JsonTree header, ParseJsonObject(text, path));
  size_t total = 0;
  for (const auto& [name, fields] : header->items()) {
    if (name == "__metadata__" || (skip && skip(name))) continue;
    RETURN_IF_ERROR(ReadTensor(name, fields, file, sizeof(length) + length, tensors));
    // Some tensors are copied at load, so a small file must not stand for many large ones.
    total += tensors.at(name).data.size();
    if (total > file.bytes().size()) return FileError(path, "has tensors that overlap");
  }
  return absl::OkStatus();
}

}  // namespace isofuse
