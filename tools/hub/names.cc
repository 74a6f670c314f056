#include "tools/hub/names.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "models/files/errors.h"

namespace isofuse::hub {
namespace {

bool IsPathStep(absl::string_view step) {
  return !step.empty() && step != "." && step != ".." &&
         std::ranges::none_of(step, absl::ascii_iscntrl);
}

// The cache joins an owner and a repository with "--", so the hub forbids that within either.
bool IsHubName(const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return IsPathStep(name) && std::ranges::all_of(name, allowed) && !absl::StrContains(name, "--");
}

}  // namespace

absl::StatusOr<ModelName> ParseModelName(std::string_view name) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(name), absl::MaxSplits('/', 2));
  const bool has_file = parts.size() == 3;
  if (parts.size() < 2 || !IsHubName(parts[0]) || !IsHubName(parts[1]) ||
      (has_file && !(parts[2].ends_with(".gguf") && CheckFileName(parts[2]).ok()))) {
    return absl::InvalidArgumentError("expected hf:owner/repo or hf:owner/repo/file.gguf, not " +
                                      Quoted("hf:" + std::string(name)));
  }
  return ModelName{parts[0] + "/" + parts[1], has_file ? parts[2] : ""};
}

absl::Status CheckFileName(const std::string& file) {
  const std::vector<absl::string_view> steps = absl::StrSplit(file, '/');
  if (std::ranges::all_of(steps, IsPathStep)) return absl::OkStatus();
  return absl::InvalidArgumentError(Quoted(file) + " cannot be a file of the model");
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace isofuse::hub
