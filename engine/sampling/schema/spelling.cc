#include "engine/sampling/schema/spelling.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"

namespace isofuse::schema {
namespace {

constexpr std::string_view kShortEscapes = "\"\\/\b\f\n\r\t";
constexpr std::string_view kEscapeLetters = "\"\\/bfnrt";

// The codes of `set` from `first` to `last`, less `first`.
CharSet Window(const CharSet& set, char32_t first, char32_t last) {
  std::vector<CharSet::Range> ranges;
  auto range = std::ranges::lower_bound(set.ranges(), first, {}, &CharSet::Range::last);
  for (; range != set.ranges().end() && range->first <= last; ++range) {
    ranges.push_back({std::max(range->first, first) - first, std::min(range->last, last) - first});
  }
  return CharSet(std::move(ranges));
}

// The parts of `states` are still indices into it.
void FindWhatCanFinish(std::vector<Rule>& states, Count length) {
  int carefree = length.most - std::ranges::max_element(states, {}, &Rule::distance)->distance;
  for (int count = length.least; count-- > 0;) {
    for (Rule& state : states) {
      for (size_t i = 1; i < state.parts.size(); i += 2) {
        if (states[state.parts[i]].CanFinish(count + 1)) state.finishes_from[count] = true;
      }
      if (!state.finishes_from[count]) carefree = std::min(carefree, count);
    }
  }
  for (Rule& state : states) state.carefree = carefree;
}

}  // namespace

// The `codes` as `count` digits: hexadecimal, or else as in UTF-8 with `lead` in the first byte.
RuleId Speller::Digits(const CharSet& codes, int count, bool hexadecimal, uint8_t lead) {
  const int shift = (count - 1) * (hexadecimal ? 4 : 6);
  std::map<CharSet, std::string> bytes_by_rest;
  for (char32_t digit = 0; !codes.empty() && digit <= codes.ranges().back().last >> shift;
       ++digit) {
    budget_.Spend(1);
    CharSet rest = Window(codes, digit << shift, ((digit + 1) << shift) - 1);
    if (rest.empty()) continue;
    bytes_by_rest[std::move(rest)] += hexadecimal ? absl::StrFormat("%x%X", +digit, +digit)
                                                  : std::string(1, static_cast<char>(lead | digit));
  }
  std::vector<RuleId> options;
  for (const auto& [rest, bytes] : bytes_by_rest) {
    const RuleId first = grammar_.AnyOf(bytes);
    options.push_back(count == 1
                          ? first
                          : grammar_.Sequence({first, Digits(rest, count - 1, hexadecimal, 0x80)}));
  }
  return options.size() == 1 ? options[0] : grammar_.Choice(std::move(options));
}

RuleId Speller::Utf8(const CharSet& set) {
  constexpr std::pair<CharSet::Range, uint8_t> kLengths[] = {{{0, 0x7F}, 0},
                                                             {{0x80, 0x7FF}, 0xC0},
                                                             {{0x800, 0xFFFF}, 0xE0},
                                                             {{0x10000, kLastCharacter}, 0xF0}};
  std::vector<RuleId> options;
  for (int length = 1; const auto& [range, lead] : kLengths) {
    const CharSet codes = set & CharSet{range};
    if (!codes.empty()) options.push_back(Digits(codes, length, /*hexadecimal=*/false, lead));
    ++length;
  }
  return options.size() == 1 ? options[0] : grammar_.Choice(std::move(options));
}

// What follows a backslash.
RuleId Speller::Escaped(const CharSet& set) {
  Grammar& g = grammar_;
  std::string letters;
  for (size_t i = 0; i < kShortEscapes.size(); ++i) {
    if (set.Contains(kShortEscapes[i])) letters += kEscapeLetters[i];
  }
  const auto units = [&](const CharSet& codes) {
    return g.Sequence({'u', Digits(codes, 4, /*hexadecimal=*/true)});
  };
  // Where few characters will do, a backslash would tempt a model that wants another one.
  const bool is_open = (~set & CharSet{{0x10000, kLastCharacter}}).empty();
  const CharSet coded = is_open ? CharSet{{0, 0xFFFF}} : CharSet{{0, 0x1F}};
  std::vector<RuleId> options = {g.AnyOf(letters), units(set & coded)};
  if (is_open)
    options.push_back(g.Sequence({units({{0xD800, 0xDBFF}}), '\\', units({{0xDC00, 0xDFFF}})}));
  return g.Choice(std::move(options));
}

RuleId Speller::Character(const CharSet& set, Escapes escapes) {
  const auto [known, is_new] = characters_.try_emplace({set, escapes});
  if (!is_new) return known->second;
  budget_.Spend(20 * set.ranges().size());
  if (escapes == Escapes::kNone) return known->second = Utf8(set);
  const RuleId plain = Utf8(set & ~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  return known->second = grammar_.Choice({plain, grammar_.Sequence({'\\', Escaped(set)})});
}

RuleId Speller::Texts(const Dfa& dfa, Escapes escapes, Count length) {
  if (dfa.empty() || length.least > length.most) return grammar_.Choice({});
  const std::vector<int> distances = dfa.Distances();
  std::vector<Rule> states;
  for (const Dfa::State& state : dfa.states()) {
    std::map<int, std::vector<CharSet::Range>> ranges_by_next;
    for (const Dfa::Edge& edge : state.edges) ranges_by_next[edge.next].push_back(edge.characters);
    budget_.Spend(10 + state.edges.size() + (ranges_by_next.size() + 1) * length.least);
    Rule rule = {.kind = Rule::Kind::kState,
                 .least = length.least,
                 .most = length.most,
                 .distance = distances[states.size()]};
    rule.finishes_from.resize(length.least);
    for (auto& [next, ranges] : ranges_by_next) {
      rule.parts.insert(rule.parts.end(), {Character(CharSet(std::move(ranges)), escapes), next});
    }
    states.push_back(std::move(rule));
  }
  FindWhatCanFinish(states, length);
  if (!states[0].CanFinish(0)) return grammar_.Choice({});
  const RuleId start = grammar_.size();
  for (Rule& state : states) {
    for (size_t i = 1; i < state.parts.size(); i += 2) state.parts[i] += start;
    grammar_.Add(std::move(state));
  }
  return start;
}

std::string JsonEscaped(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (const size_t i = kShortEscapes.find(byte); i != kShortEscapes.npos && byte != '/') {
      escaped += {'\\', kEscapeLetters[i]};
    } else if (static_cast<uint8_t>(byte) < 0x20) {
      absl::StrAppendFormat(&escaped, "\\u%04x", byte);
    } else {
      escaped += byte;
    }
  }
  return escaped;
}

}  // namespace isofuse::schema
