#include "tools/hub/names.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace isofuse::tools::hub {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool IsPathStep(const std::string& step) {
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

// Removes the first `size` bytes of `text`, or all of them, and gives them.
std::string Take(std::string_view& text, size_t size) {
  std::string taken(text.substr(0, size));
  text.remove_prefix(taken.size());
  return taken;
}

bool Skip(std::string_view& text, char mark) {
  return text.starts_with(mark) && !Take(text, 1).empty();
}

// A revision may hold slashes, but before a file only a pull request's does.
size_t RevisionSize(std::string_view text) {
  constexpr std::string_view kPull = "refs/pr/";
  if (!text.ends_with(".gguf")) return text.find(':');
  return text.find('/', text.starts_with(kPull) ? kPull.size() : 0);
}

}  // namespace

std::optional<ModelName> ParseModelName(std::string_view name) {
  const std::string owner = Take(name, name.find('/'));
  Skip(name, '/');
  const std::string repository = Take(name, name.find_first_of("/@:"));
  if (!IsHubName(owner) || !IsHubName(repository)) return std::nullopt;

  ModelName model = {.repository = owner + "/" + repository};
  const bool revision_first = Skip(name, '@');
  if (revision_first) model.revision = Take(name, RevisionSize(name));
  if (Skip(name, '/')) {
    constexpr std::string_view kEnding = ".gguf";
    const size_t stem = name.rfind(kEnding);
    if (stem == kNowhere) return std::nullopt;
    model.file = Take(name, stem + kEnding.size());
    if (!IsFileName(model.file)) return std::nullopt;
  } else if (Skip(name, ':')) {
    model.quantisation = Take(name, name.find('@'));
    if (!IsHubName(model.quantisation)) return std::nullopt;
  }
  if (!revision_first && Skip(name, '@')) model.revision = Take(name, kNowhere);
  if (!name.empty() || !IsFileName(model.revision)) return std::nullopt;
  return model;
}

bool IsFileName(std::string_view file) {
  const std::vector<std::string> steps = absl::StrSplit(std::string(file), '/');
  return std::ranges::all_of(steps, IsPathStep);
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == kNowhere;
}

}  // namespace isofuse::tools::hub
