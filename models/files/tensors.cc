#include "models/files/tensors.h"

#include <limits>

#include "absl/strings/str_join.h"
#include "models/files/errors.h"

namespace isofuse {

std::string_view LayerIn(std::string_view name) {
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    const size_t end = name.find_first_not_of("0123456789", dot + 1);
    if (end != name.npos && end > dot + 1) return name.substr(dot + 1, end - dot - 1);
  }
  return {};
}

std::string WithAnyLayer(std::string name) {
  const std::string_view layer = LayerIn(name);
  if (!layer.empty()) name.replace(layer.data() - name.data(), layer.size(), "*");
  return name;
}

absl::StatusOr<Format> FormatNamed(std::string_view type, std::string_view tensor,
                                   const MappedFile& file) {
  std::vector<std::string> supported;
  for (const FormatInfo& info : AllFormats()) {
    if (info.name == type) return info.format;
    supported.emplace_back(info.name);
  }
  return UnsupportedError(file.path(), "tensor ", Quoted(tensor), " has the unsupported type ",
                          Quoted(type), " (supported: ", absl::StrJoin(supported, ", "), ")");
}

absl::StatusOr<const Weight*> AddTensor(const TensorEntry& entry, const MappedFile& file,
                                        size_t data_start, Tensors& tensors) {
  const auto error = [&](const auto&... problem) {
    return FileError(file.path(), "tensor ", Quoted(entry.name), problem...);
  };
  // Small enough that no size in bytes overflows.
  constexpr uint64_t kMaxExtent = std::numeric_limits<int>::max() / 2;
  uint64_t rows = 1;
  uint64_t columns = 1;
  for (const uint64_t extent : entry.shape) {
    rows *= columns;
    columns = extent;
    if (rows > kMaxExtent || columns > kMaxExtent || columns == 0) {
      return error(" has the impossible shape [", absl::StrJoin(entry.shape, ", "), "]");
    }
  }
  const FormatInfo& format = Info(entry.format);
  if (columns % format.block_weights != 0) {
    return error(" has rows of ", columns, ", which are not whole ", std::string(format.name),
                 " blocks");
  }

  Weight weight = {.name = entry.name,
                   .format = entry.format,
                   .rows = static_cast<int>(rows),
                   .columns = static_cast<int>(columns),
                   .owner = file.owner()};
  const size_t bytes = rows * weight.row_bytes();
  const size_t size = file.bytes().size();
  if (data_start > size || entry.offset > size - data_start ||
      bytes > size - data_start - entry.offset) {
    return FileError(file.path(), "is truncated: it ends at byte ", size, ", before tensor ",
                     Quoted(entry.name), " does");
  }
  weight.data = file.bytes().subspan(data_start + entry.offset, bytes);

  if (tensors.size() == kMaxTensors)
    return error(" is past the limit of ", kMaxTensors, " tensors");
  const auto [position, added] = tensors.emplace(entry.name, std::move(weight));
  if (!added) return error(" appears twice");
  return &position->second;
}

}  // namespace isofuse
