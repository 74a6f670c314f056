#include "tools/cli/mistakes.h"

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

struct Foreign {
  const char* names;
  const char* advice;
};

constexpr auto kForeign = std::to_array<Foreign>({
    {"-ngl --gpu-layers --n-gpu-layers",
     "the whole model runs on the best device, so leave it out, or choose with --backend"},
    {"-fa --flash-attn --jinja -cnv --conversation -i --interactive -st --single-turn",
     "that is the default, so leave it out"},
    {"-m --model", "give MODEL by itself"},
    {"-hf -hfr -hff --hf-repo --hf-file", "give MODEL as hf:owner/repo:Q4_K_M"},
    {"--api-key", "other users can see a command line, so use --api-key-file"},
    {"-c --ctx-size", "use --context"},
    {"-t", "use --threads"},
    {"-s", "use --seed"},
    {"-sys --system-prompt", "use --system"},
    {"-no-cnv --no-conversation", "use --raw"},
    {"-b -ub --batch-size --ubatch-size", "use --prefill-chunk"},
    {"-ctk -ctv --cache-type-k --cache-type-v", "use --kv-cache"},
    {"-dev -mg --main-gpu", "use --backend and --device"},
    {"-np --parallel", "sequences always share steps; give them room with --cache-tokens"},
    {"--predict --n-predict --max-new-tokens", "use --max-tokens"},
    {"--repeat-penalty", "use --repetition-penalty"},
    {"--temp", "use --temperature"},
    {"--prompt-cache", "use --save-session and --load-session"},
    {"--chat-template-file", "use --chat-template"},
    {"--chat-template-kwargs", "use --template-arguments"},
    {"--reverse-prompt", "use --stop"},
});

size_t EditDistance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = std::exchange(diagonal, row[j]) + (letter == to[j - 1] ? 0 : 1);
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

void CheckUnknown(const std::string& name, const KnownOptions& options) {
  for (const auto& [names, advice] : kForeign) {
    const std::vector<std::string> spellings = absl::StrSplit(names, ' ');
    if (std::ranges::count(spellings, name) == 0) continue;
    throw UsageError("there is no option " + name + ": " + advice);
  }
  const bool is_short = name[1] != '-';
  // Such as -n200, but not -prompt.
  if (is_short && options.contains(name.substr(0, 2)) && !options.contains("-" + name)) return;
  std::vector<std::string> names;
  for (const auto& [known, takes_value] : options) {
    if (known.starts_with("--")) names.push_back(known);
  }
  const std::string nearest = Nearest(is_short ? "-" + name : name, names);
  throw UsageError("there is no option " + name +
                   (nearest.empty() ? " for this command" : "; did you mean " + nearest + "?"));
}

}  // namespace

std::string Nearest(const std::string& word, const std::vector<std::string>& names) {
  constexpr size_t kMostSlips = 2;
  const auto distance = [&](const std::string& name) {
    return word.size() > 3 && name.starts_with(word) ? 1 : EditDistance(word, name);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  return nearest != names.end() && distance(*nearest) <= kMostSlips ? *nearest : "";
}

void CheckOptionNames(std::span<const std::string> words, const KnownOptions& options) {
  for (size_t i = 0; i < words.size() && words[i] != "--"; ++i) {
    const std::string& word = words[i];
    if (word.size() < 2 || word[0] != '-' || absl::ascii_isdigit(word[1])) continue;
    const std::string name = word.substr(0, word.find('='));
    const auto known = options.find(name);
    if (known == options.end()) {
      CheckUnknown(name, options);
    } else if (known->second && name == word) {
      ++i;
    }
  }
}

void CheckFirstWord(const std::string& word, const std::vector<std::string>& commands) {
  std::error_code ignored;
  if (word.starts_with('-') || word.find_first_of("/.:") != std::string::npos ||
      std::ranges::count(commands, word) > 0 || std::filesystem::exists(word, ignored)) {
    return;
  }
  const std::string nearest = Nearest(word, commands);
  throw UsageError("'" + word + "' is neither a command nor a model's file; " +
                   (nearest.empty()
                        ? "'run-model MODEL' generates or chats, and the commands are " +
                              absl::StrJoin(commands, ", ")
                        : "did you mean " + nearest + "?"));
}

}  // namespace isofuse::tools::cli
