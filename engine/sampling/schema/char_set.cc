#include "engine/sampling/schema/char_set.h"

#include <utf8proc.h>

#include <algorithm>

namespace isofuse::schema {
namespace {

struct CategoryRun {
  CharSet::Range range;
  std::string_view name;
};

std::vector<CategoryRun> ListCategoryRuns() {
  std::vector<CategoryRun> runs;
  for (char32_t code = 0; code <= kLastCharacter; ++code) {
    if (code == 0 || utf8proc_category(code) != utf8proc_category(code - 1)) {
      runs.push_back({{code, code}, utf8proc_category_string(code)});
    }
    runs.back().range.last = code;
  }
  return runs;
}

}  // namespace

CharSet::CharSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  }
}

std::optional<CharSet> CharSet::Category(std::string_view name) {
  static const std::vector<CategoryRun> kRuns = ListCategoryRuns();
  std::vector<Range> ranges;
  for (const CategoryRun& run : kRuns) {
    if (run.name.starts_with(name)) ranges.push_back(run.range);
  }
  if (name.empty() || ranges.empty()) return std::nullopt;
  return CharSet(std::move(ranges));
}

bool CharSet::Contains(char32_t code) const {
  const auto range = std::ranges::lower_bound(ranges_, code, {}, &Range::last);
  return range != ranges_.end() && range->first <= code;
}

CharSet CharSet::operator~() const {
  CharSet gaps;
  char32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) gaps.ranges_.push_back({next, first - 1});
    next = last + 1;
  }
  if (next <= kLastCharacter) gaps.ranges_.push_back({next, kLastCharacter});
  return gaps;
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

}  // namespace isofuse::schema
