#include "tools/requests/document.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "tools/common/failure.h"

namespace isofuse::tools {
namespace {

constexpr size_t kMaxDepth = 64;
constexpr int kMaxKeys = 1024;
constexpr size_t kMaxStringBytes = size_t{24} << 20;

// Copying a document recurses, filling an ordered object takes quadratic time, and the parser holds
// three copies of a string.
void CheckShape(std::string_view json) {
  std::vector<int> keys = {0};  // Of each unfinished object or array.
  bool in_string = false;
  size_t last_quote = 0;
  for (size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (in_string && i - last_quote > kMaxStringBytes) {
      throw Failure(absl::StrFormat("a JSON string is longer than %d MiB", kMaxStringBytes >> 20));
    }
    if (c == '"') {
      in_string = !in_string;
      last_quote = i;
    }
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

}  // namespace

Document ParseDocument(std::string_view json) {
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

const Document& Member(const Document& value, const char* name) {
  static const Document kNull;
  return value.contains(name) ? value.at(name) : kNull;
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

}  // namespace isofuse::tools
