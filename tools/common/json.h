#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace isofuse::tools {

// A value to be written out.
class Json {
 public:
  using Fields = std::vector<std::pair<std::string, Json>>;

  // NOLINTBEGIN(google-explicit-constructor): results are written as lists of plain values.
  Json(std::nullptr_t) : text_("null") {}
  Json(bool value) : text_(value ? "true" : "false") {}
  Json(std::integral auto value) : text_(std::to_string(value)) {}
  Json(double value);  // With all its digits; null unless it is finite.
  Json(const std::string& value);
  Json(const char* value) = delete;  // It would turn into a boolean.
  // NOLINTEND(google-explicit-constructor)

  static Json Object(const Fields& fields);

  template <typename Projection = std::identity>
  static Json Array(const std::ranges::range auto& items, Projection projection = {}) {
    std::string inside;
    for (const auto& item : items) {
      if (!inside.empty()) inside += ", ";
      inside += Json(std::invoke(projection, item)).text_;
    }
    return Verbatim("[" + inside + "]");
  }

  static Json OrNull(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

  // `text` is JSON already.
  static Json Verbatim(std::string text);

  std::string Line() const { return text_ + "\n"; }

 private:
  std::string text_;
};

}  // namespace isofuse::tools
