#include "tools/cli/batch_input.h"

#include <poll.h>
#include <xxhash.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tools/cli/input.h"
#include "tools/cli/mistakes.h"
#include "tools/common/text.h"

namespace isofuse::tools::cli {
namespace {

constexpr auto kResultFields = std::to_array<std::string_view>(
    {"backend", "content", "error", "finish_reason", "line", "line_hash", "logprobs", "reasoning",
     "sample", "text", "tokens", "tool_calls"});

// A setting that is misspelt must not pass for the caller's own field. Short names are too like
// ordinary words for more than their case and punctuation to be in doubt.
void CheckIsNoSetting(const std::string& name) {
  static const std::vector<std::string> kLong = {
      "frequency_penalty", "json_schema",        "logit_bias",  "max_tokens",  "presence_penalty",
      "reasoning_budget",  "repetition_penalty", "temperature", "tool_choice", "top_logprobs"};
  static const std::map<std::string, std::string> kBare = {{"maxnewtokens", "max_tokens"},
                                                           {"minp", "min_p"},
                                                           {"npredict", "max_tokens"},
                                                           {"repeatpenalty", "repetition_penalty"},
                                                           {"seed", "seed"},
                                                           {"stop", "stop"},
                                                           {"temp", "temperature"},
                                                           {"topk", "top_k"},
                                                           {"topp", "top_p"}};
  constexpr size_t kShortest = 9;
  constexpr size_t kLongest = 24;
  const std::string lower = absl::AsciiStrToLower(name);
  const auto bare = kBare.find(absl::StrReplaceAll(lower, {{"_", ""}, {"-", ""}}));
  const bool comparable =
      name.size() >= kShortest && name.size() <= kLongest && name != "reasoning";
  const std::string meant = bare != kBare.end() ? bare->second
                            : comparable        ? Nearest(lower, kLong)
                                                : "";
  if (meant.empty()) return;
  throw Failure(absl::StrFormat("unknown field %s; did you mean \"%s\"?", Quoted(name), meant));
}

bool ReadPromptField(const Field& field, Prompt& prompt) {
  if (field.name == "messages") {
    prompt = ToMessages(field.value);
  } else if (field.name == "prompt") {
    Read(field.value, field.name, prompt.emplace<std::string>());
  } else if (field.name == "token_ids") {
    Read(field.value, field.name, prompt.emplace<std::vector<TokenId>>());
  } else {
    return false;
  }
  return true;
}

// Throws only after it has read all that it can, so that an error comes with the caller's fields.
void ParseLine(std::string_view json, BatchLine& line) {
  const Document fields = ParseDocument(json);
  if (!fields.is_object()) throw Failure("expected a JSON object");
  int prompts = 0;
  for (const auto& [name, value] : fields.items()) {
    const Field field = {name, value};
    if (value.is_null() && name != "id") continue;
    try {
      if (ReadPromptField(field, line.prompt)) {
        ++prompts;
      } else if (!ReadSampling(field, line) && !ReadChatSetting(field, line) &&
                 !field.Is("system", line.system) && !field.Is("raw", line.raw) &&
                 !field.Is("top_logprobs", line.options.top_logprobs)) {
        CheckIsNoSetting(name);
        const bool taken = std::ranges::count(kResultFields, name) > 0;
        line.passed_on.emplace_back(taken ? "input_" + name : name, Json::Verbatim(value.dump()));
      }
    } catch (const Failure& failure) {
      if (line.error.empty()) line.error = failure.what();
    }
  }
  if (!line.error.empty()) throw Failure(line.error);
  if (prompts != 1) throw Failure(R"(expected one of "prompt", "messages" and "token_ids")");
}

}  // namespace

BatchInput::BatchInput(const Arguments& arguments)
    : name_(InputName(arguments.batch_file)), file_(OpenInput(arguments.batch_file)) {
  defaults_.options = arguments.generation;
  defaults_.format = ReadChatFormat(arguments.chat);
  defaults_.continues = arguments.chat.continues;
  defaults_.system = arguments.system;
  defaults_.raw = arguments.raw;
}

std::optional<Sample> BatchInput::Next(const std::stop_token& stop) {
  const std::lock_guard lock(mutex_);
  if (stop.stop_requested()) return std::nullopt;
  if ((!next_.line || next_.index == next_.line->samples) && !AdvanceLine(stop))
    return std::nullopt;
  return Sample{next_.place++, next_.index++, next_.line};
}

std::optional<std::string> BatchInput::ReadLine(const std::stop_token& stop) {
  constexpr int kTickMilliseconds = 100;
  std::string line;
  for (pollfd input = {file_.number(), POLLIN}; !stop.stop_requested();) {
    const size_t end = unread_.find('\n');
    line += unread_.substr(0, end);
    unread_.remove_prefix(end == std::string::npos ? unread_.size() : end + 1);
    if (end != std::string::npos) return line;
    if (line.size() > kMaxFileBytes) {
      throw Failure(absl::StrFormat("%s: line %d is longer than %d MiB", name_, lines_ + 1,
                                    kMaxFileBytes >> 20));
    }
    if (poll(&input, 1, kTickMilliseconds) != 1) continue;
    unread_ = file_.Read();
    if (unread_.empty()) return line.empty() ? std::nullopt : std::optional(line);
  }
  return std::nullopt;
}

bool BatchInput::AdvanceLine(const std::stop_token& stop) {
  while (const std::optional<std::string> bytes = ReadLine(stop)) {
    ++lines_;
    const size_t first = bytes->find_first_not_of("\xEF\xBB\xBF \t\r");
    if (first == std::string::npos) continue;
    if (!next_.line && (*bytes)[first] == '[') {
      throw Failure(name_ + " is a JSON array; write one object a line, as jq -c '.[]' does");
    }
    BatchLine line = defaults_;
    line.number = lines_;
    line.hash = XXH3_64bits(bytes->data(), bytes->size());
    try {
      ParseLine(CheckText(*bytes, "the line"), line);
    } catch (const Failure& failure) {
      line.error = failure.what();
      line.samples = 1;
    }
    next_.index = 0;
    next_.line = std::make_shared<const BatchLine>(std::move(line));
    return true;
  }
  return false;
}

}  // namespace isofuse::tools::cli
