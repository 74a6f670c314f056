#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/status.h"
#include "graph/weight.h"
#include "models/files/mapped_file.h"

namespace isofuse {

inline constexpr size_t kMaxTensors = 1 << 17;

// A model's tensors by name. Each points into its mapped file.
using Tensors = std::map<std::string, Weight>;

// The layer's number in a tensor's name, as part of `name`. Empty if there is none.
std::string_view LayerIn(std::string_view name);

// With "*" in place of that.
std::string WithAnyLayer(std::string name);

// Where a file says that a tensor lies. Nothing here has been checked.
struct TensorEntry {
  std::string name;
  Format format = Format::kF32;
  std::vector<uint64_t> shape;  // The row length comes last.
  uint64_t offset = 0;          // From the start of the file's data.
};

// The format called `type`, such as "Q4_K", or an error that names it, `tensor` and `file`.
absl::StatusOr<Format> FormatNamed(std::string_view type, std::string_view tensor,
                                   const MappedFile& file);

// Checks `entry` against `file`, whose data begins at `data_start`, and adds it as a matrix.
absl::StatusOr<const Weight*> AddTensor(const TensorEntry& entry, const MappedFile& file,
                                        size_t data_start, Tensors& tensors);

}  // namespace isofuse
