#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

struct pcre2_real_code_8;

namespace isofuse {

// A regular expression, as Python writes them, that has to match the whole of a name.
class NamePattern {
 public:
  // Nothing if `pattern` is not one.
  static std::optional<NamePattern> Compile(const std::string& pattern);

  bool Matches(std::string_view name) const;

 private:
  explicit NamePattern(std::shared_ptr<pcre2_real_code_8> code) : code_(std::move(code)) {}

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace isofuse
