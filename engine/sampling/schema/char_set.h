#pragma once

#include <compare>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

namespace isofuse::schema {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

// A set of Unicode code points.
class CharSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;

    auto operator<=>(const Range&) const = default;
  };

  CharSet() = default;
  CharSet(std::initializer_list<Range> ranges) : CharSet(std::vector(ranges)) {}
  explicit CharSet(std::vector<Range> ranges);

  // A general category such as "Lu", or all that start with a letter such as "L".
  static std::optional<CharSet> Category(std::string_view name);

  const std::vector<Range>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool Contains(char32_t code) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<Range> ranges_;  // In order, with gaps between them.
};

}  // namespace isofuse::schema
