// Every choice that depends on the device. docs/vulkan.md describes each.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/vulkan/driver/device_facts.h"
#include "graph/status.h"

namespace isofuse::vulkan {

// Only `matrices` changes the bits of a result, and with those `add_rms_norm`.
struct Settings {
  bool operator==(const Settings&) const = default;

  int matrices = 0;
  int integer_dots = 0;
  int integer_matrices = 0;
  int add_rms_norm = 1;
  int unroll = 1;
  int mapped = 0;
  int cache = 1;
  int submission_gflop = 64;

  int product_subgroup = 0;
  int attention_subgroup = 0;
  int softmax_subgroup = 0;
  int im2col_subgroup = 0;
  int row_subgroup = 0;

  int many_rows = 256;
  int decode_tiles = 1;
  int decode_teams = 8;
  int split_tiles = 2;
  int few_tokens = 32;
  int batch_tokens = 8;
  int prefill_tiles = 2;
  int prefill_teams = 8;
  int prefill_groups = 64;
  int tiled_tokens = 64;
  int walked_tokens = 8;
  int walked_tiles = 2;
  int walked_teams = 4;
  int attention_teams = 4;
};

// Whether subgroups of the products' size can share a workgroup's tokens in the device's shape.
bool IntegerMatricesFit(const DeviceFacts& device, const Settings& settings);

// Applies text such as "subgroup=64,matrices=off". An error names what the device allows.
absl::Status Override(std::string_view text, const DeviceFacts& device, Settings& settings);

// The text that turns `base` into `settings`.
std::string Differences(const Settings& base, const Settings& settings);

// A setting that changes no bit, and is worth timing.
struct Tunable {
  std::string name;
  int Settings::*field;
  std::vector<int> values;
};

std::vector<Tunable> Tunables(const DeviceFacts& device, const Settings& settings);

}  // namespace isofuse::vulkan
