#include "tools/cli/requests.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tools/common/failure.h"

namespace isofuse::tools::cli {
namespace {

// Templates print the keys of tool calls in the order in which they were written.
using Document = nlohmann::ordered_json;

constexpr size_t kMaxDepth = 64;
constexpr int kMaxKeys = 1024;

// Copying a document recurses, and filling an ordered object takes quadratic time.
void CheckShape(std::string_view json) {
  std::vector<int> keys = {0};  // Of each unfinished object or array.
  bool in_string = false;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (c == '\\') ++i;
    if (in_string) continue;
    if (c == '[' || c == '{') keys.push_back(0);
    if ((c == ']' || c == '}') && keys.size() > 1) keys.pop_back();
    if (keys.size() > kMaxDepth + 1) {
      throw Failure(absl::StrFormat("the JSON nests deeper than %d", kMaxDepth));
    }
    if (c == ':' && ++keys.back() > kMaxKeys) {
      throw Failure(absl::StrFormat("a JSON object has more than %d keys", kMaxKeys));
    }
  }
}

Document Parse(std::string_view json) {
  CheckShape(json);
  try {
    return Document::parse(json);
  } catch (const Document::exception& error) {
    // The library's message starts with its own code and may end by quoting any amount of input.
    std::string cause = error.what();
    cause = cause.substr(cause.find("] ") + 2, 300);
    throw Failure("not valid JSON: " + cause.substr(0, cause.find("; last read")));
  }
}

void Require(bool holds, const std::string& name, const char* expectation) {
  if (!holds) throw Failure(absl::StrFormat("\"%s\" must be %s", name, expectation));
}

template <typename T>
void Read(const Document& value, const std::string& name, T& target) {
  if constexpr (std::is_same_v<T, bool>) {
    Require(value.is_boolean(), name, "true or false");
  } else if constexpr (std::is_integral_v<T>) {
    // Data frames write 3 as 3.0 in a column that has gaps.
    const double number = value.is_number() ? value.get<double>() : -1;
    const bool whole = value.is_number_unsigned() ||
                       (number >= 0 && number < 0x1p53 && number == std::floor(number));
    Require(whole && std::in_range<T>(value.get<uint64_t>()), name,
            "a whole number, not negative and not too large");
  } else if constexpr (std::is_floating_point_v<T>) {
    Require(value.is_number(), name, "a number");
  } else {
    Require(value.is_string(), name, "a string");
  }
  target = value.get<T>();
}

template <typename T>
void Read(const Document& value, const std::string& name, std::optional<T>& target) {
  Read(value, name, target.emplace());
}

// One item may stand for an array of one.
template <typename T>
void Read(const Document& value, const std::string& name, std::vector<T>& target) {
  target.clear();
  if (!value.is_array()) return Read(value, name, target.emplace_back());
  for (const Document& item : value) Read(item, name, target.emplace_back());
}

void Read(const Document& value, const std::string& name, std::map<TokenId, float>& biases) {
  Require(value.is_object(), name, "an object from token ids to numbers");
  biases.clear();
  for (const auto& [key, bias] : value.items()) {
    TokenId token = 0;
    Require(absl::SimpleAtoi(key, &token), name, "an object from token ids to numbers");
    Read(bias, name, biases[token]);
  }
}

Message ToMessage(Document fields, size_t number) {
  const auto fail = [&](const char* fault) {
    return Failure(absl::StrFormat("message %d %s", number, fault));
  };
  if (!fields.is_object()) throw fail("is not an object");
  if (!fields["role"].is_string()) throw fail("needs a \"role\" that is a string");
  Message message{.role = fields["role"].get<std::string>()};
  if (message.role.empty()) throw fail("has an empty \"role\"");
  fields.erase("role");
  const Document& content = fields["content"];  // Null if it is left out.
  if (content.is_string()) {
    message.content = content.get<std::string>();
    fields.erase("content");
  } else if (content.is_null() ? message.role != "assistant" : !content.is_structured()) {
    throw fail("needs a \"content\" that is a string or a list of parts");
  }
  if (!fields.empty()) message.fields_json = fields.dump();
  return message;
}

std::vector<Message> ToMessages(const Document& list) {
  if (!list.is_array() || list.empty()) {
    throw Failure(R"(expected an array of at least one {"role", "content"})");
  }
  std::vector<Message> messages;
  for (const Document& item : list) messages.push_back(ToMessage(item, messages.size() + 1));
  return messages;
}

Prompt ToPrompt(const Document& value, const std::string& name) {
  if (name == "messages") return ToMessages(value);
  Prompt prompt;
  if (name == "prompt") {
    Read(value, name, prompt.emplace<std::string>());
  } else {
    Read(value, name, prompt.emplace<std::vector<TokenId>>());
  }
  return prompt;
}

// Returns whether there is such a field.
bool ReadSetting(const Document& value, const std::string& name, BatchLine& line) {
  const auto field = [&](std::string_view known, auto& target) {
    if (name == known) Read(value, name, target);
    return name == known;
  };
  GenerateOptions& options = line.options;
  return field("system", line.system) || field("raw", line.raw) ||
         field("max_tokens", options.max_tokens) || field("temperature", options.temperature) ||
         field("top_k", options.top_k) || field("top_p", options.top_p) ||
         field("min_p", options.min_p) || field("seed", options.seed) ||
         field("stop", options.stop) || field("ignore_eos", options.ignore_end_tokens) ||
         field("logit_bias", options.logit_bias) || field("top_logprobs", options.top_logprobs) ||
         field("repetition_penalty", options.repetition_penalty) ||
         field("presence_penalty", options.presence_penalty) ||
         field("frequency_penalty", options.frequency_penalty);
}

}  // namespace

std::vector<Message> ParseMessages(std::string_view json) { return ToMessages(Parse(json)); }

void ParseBatchLine(std::string_view json, BatchLine& line) {
  const Document fields = Parse(json);
  if (!fields.is_object()) throw Failure("expected a JSON object");
  if (fields.contains("id")) line.id_json = fields.at("id").dump();
  int prompts = 0;
  for (const auto& [name, value] : fields.items()) {
    if (name == "id" || value.is_null()) continue;
    if (name == "prompt" || name == "messages" || name == "token_ids") {
      line.prompt = ToPrompt(value, name);
      ++prompts;
    } else if (name == "json_schema") {
      line.options.json_schema = value.dump();
    } else if (!ReadSetting(value, name, line)) {
      throw Failure(absl::StrFormat("unknown field \"%s\"", name));
    }
  }
  if (prompts != 1) throw Failure(R"(expected one of "prompt", "messages" and "token_ids")");
}

}  // namespace isofuse::tools::cli
