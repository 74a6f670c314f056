#include "engine/load/host_memory.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace isofuse {
namespace {

// The number after the word `label`, or the file's first word if there is no label.
std::optional<size_t> NumberIn(const std::filesystem::path& path, std::string_view label = {}) {
  std::ifstream file(path);
  for (std::string word; word != label && file >> word;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

size_t AvailableHostBytes(const std::filesystem::path& root) {
  const std::optional<size_t> kibibytes = NumberIn(root / "proc/meminfo", "MemAvailable:");
  const size_t bytes = kibibytes ? *kibibytes << 10 : std::numeric_limits<size_t>::max();
  const std::filesystem::path group = root / "sys/fs/cgroup";
  const std::optional<size_t> limit = NumberIn(group / "memory.max");
  if (!limit) return bytes;
  // Cached files count toward the limit, but give way.
  size_t used = NumberIn(group / "memory.current").value_or(0);
  for (const char* cached : {"active_file", "inactive_file"})
    used -= std::min(used, NumberIn(group / "memory.stat", cached).value_or(0));
  return std::min(bytes, *limit - std::min(*limit, used));
}

}  // namespace isofuse
