#include "backends/vulkan/driver/settings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace isofuse::vulkan {
namespace {

enum class Kind : uint8_t { kSwitch, kSubgroup, kPowerOfTwo };
enum class Tuned : uint8_t { kNever, kAlways, kWithMatrices, kWithoutMatrices };

struct Setting {
  const char* name;
  int Settings::*field;
  Kind kind;
  Tuned tuned = Tuned::kNever;
  int least = 0;
  int most = 0;
};

// The ranges keep the portable shaders within 256 threads and 16 KB of shared memory.
constexpr auto kSettings = [] {
  using enum Kind;
  using enum Tuned;
  return std::to_array<Setting>({
      {"matrices", &Settings::matrices, kSwitch},
      {"integer_dots", &Settings::integer_dots, kSwitch},
      {"integer_matrices", &Settings::integer_matrices, kSwitch},
      {"add_rms_norm", &Settings::add_rms_norm, kSwitch},
      {"unroll", &Settings::unroll, kSwitch},
      {"mapped", &Settings::mapped, kSwitch},
      {"cache", &Settings::cache, kSwitch},
      {"submission_gflop", &Settings::submission_gflop, kPowerOfTwo, kNever, 1, 16384},
      {"product_subgroup", &Settings::product_subgroup, kSubgroup, kWithoutMatrices},
      {"attention_subgroup", &Settings::attention_subgroup, kSubgroup, kWithoutMatrices},
      {"softmax_subgroup", &Settings::softmax_subgroup, kSubgroup, kAlways},
      {"im2col_subgroup", &Settings::im2col_subgroup, kSubgroup},
      {"row_subgroup", &Settings::row_subgroup, kSubgroup, kAlways},
      {"many_rows", &Settings::many_rows, kPowerOfTwo, kNever, 1, 4096},
      {"decode_tiles", &Settings::decode_tiles, kPowerOfTwo, kWithMatrices, 1, 4},
      {"decode_teams", &Settings::decode_teams, kPowerOfTwo, kWithMatrices, 4, 8},
      {"split_tiles", &Settings::split_tiles, kPowerOfTwo, kWithoutMatrices, 1, 4},
      {"few_tokens", &Settings::few_tokens, kPowerOfTwo, kNever, 1, 32},
      {"batch_tokens", &Settings::batch_tokens, kPowerOfTwo, kNever, 2, 8},
      {"prefill_tiles", &Settings::prefill_tiles, kPowerOfTwo, kWithMatrices, 1, 4},
      {"prefill_teams", &Settings::prefill_teams, kPowerOfTwo, kWithMatrices, 4, 8},
      {"prefill_groups", &Settings::prefill_groups, kPowerOfTwo, kNever, 1, 4096},
      {"tiled_tokens", &Settings::tiled_tokens, kPowerOfTwo, kWithMatrices, 32, 64},
      {"walked_tokens", &Settings::walked_tokens, kPowerOfTwo, kWithoutMatrices, 4, 16},
      {"walked_tiles", &Settings::walked_tiles, kPowerOfTwo, kWithoutMatrices, 1, 4},
      {"walked_teams", &Settings::walked_teams, kPowerOfTwo, kWithoutMatrices, 2, 8},
      {"attention_teams", &Settings::attention_teams, kPowerOfTwo, kWithMatrices, 2, 8},
  });
}();

std::vector<int> ValuesOf(const Setting& setting, const DeviceFacts& device) {
  if (setting.field == &Settings::matrices && !device.matrices) return {0};
  if (setting.field == &Settings::integer_dots && !device.integer_dots) return {0};
  if (setting.field == &Settings::integer_matrices && !device.integer_shape) return {0};
  if (setting.field == &Settings::mapped && !device.unified_memory) return {0};
  if (setting.kind == Kind::kSwitch) return {0, 1};
  const bool subgroup = setting.kind == Kind::kSubgroup;
  std::vector<int> values;
  for (int value = subgroup ? std::max(4, device.min_subgroup) : setting.least;
       value <= (subgroup ? device.max_subgroup : setting.most); value *= 2) {
    values.push_back(value);
  }
  return values;
}

std::string Spelling(const Setting& setting, int value) {
  if (setting.kind != Kind::kSwitch) return absl::StrCat(value);
  return value != 0 ? "on" : "off";
}

absl::Status Assign(const Setting& setting, const std::string& text, const DeviceFacts& device,
                    Settings& settings) {
  std::vector<std::string> allowed;
  for (const int value : ValuesOf(setting, device)) {
    if (allowed.emplace_back(Spelling(setting, value)) != text) continue;
    settings.*setting.field = value;
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("on ", device.name, ", ", setting.name, " can be ",
                                                 absl::StrJoin(allowed, " or "), ", not '", text,
                                                 "'"));
}

absl::Status UnknownSetting(const std::string& name) {
  std::string names = "subgroup";
  for (const Setting& setting : kSettings) absl::StrAppend(&names, ", ", setting.name);
  return absl::InvalidArgumentError(
      absl::StrCat("there is no Vulkan setting '", name, "'; the settings are ", names));
}

}  // namespace

bool IntegerMatricesFit(const DeviceFacts& device, const Settings& settings) {
  return device.integer_shape && settings.product_subgroup <= 64 &&
         std::cmp_greater_equal(settings.product_subgroup, device.integer_shape->tokens);
}

absl::Status Override(std::string_view text, const DeviceFacts& device, Settings& settings) {
  const std::string whole(text);
  for (const absl::string_view entry : absl::StrSplit(whole, ',', absl::SkipWhitespace())) {
    std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    auto& [name, value] = parts;
    absl::StripAsciiWhitespace(&name);
    absl::StripAsciiWhitespace(&value);
    bool known = false;
    for (const Setting& setting : kSettings) {
      if (name != setting.name && (name != "subgroup" || setting.kind != Kind::kSubgroup)) continue;
      RETURN_IF_ERROR(Assign(setting, value, device, settings));
      known = true;
    }
    if (!known) return UnknownSetting(name);
  }
  if (!IntegerMatricesFit(device, settings)) settings.integer_matrices = 0;
  return absl::OkStatus();
}

std::string Differences(const Settings& base, const Settings& settings) {
  std::vector<std::string> entries;
  for (const Setting& setting : kSettings) {
    if (settings.*setting.field == base.*setting.field) continue;
    entries.push_back(absl::StrCat(setting.name, "=", Spelling(setting, settings.*setting.field)));
  }
  return absl::StrJoin(entries, ",");
}

std::vector<Tunable> Tunables(const DeviceFacts& device, const Settings& settings) {
  const Tuned path = settings.matrices ? Tuned::kWithMatrices : Tuned::kWithoutMatrices;
  std::vector<Tunable> tunables;
  for (const Setting& setting : kSettings) {
    if (setting.tuned != Tuned::kAlways && setting.tuned != path) continue;
    // Integer matrices were checked at start-up with subgroups of one size.
    if (setting.field == &Settings::product_subgroup && settings.integer_matrices) continue;
    tunables.push_back({setting.name, setting.field, ValuesOf(setting, device)});
  }
  return tunables;
}

}  // namespace isofuse::vulkan
