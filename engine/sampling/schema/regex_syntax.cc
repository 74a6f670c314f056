#include "engine/sampling/schema/regex_syntax.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "models/text/utf8.h"

namespace isofuse::schema {
namespace {

constexpr int kMaxGroupDepth = 32;

// A class of characters as ECMAScript reads it, and as Python and Rust may.
struct Readings {
  static Readings Same(const CharSet& set) { return {set, set}; }
  static Readings Of(char32_t code) { return Same({{code, code}}); }

  Readings operator~() const { return {~ecma, ~unicode}; }

  std::optional<char32_t> single() const {
    const auto& ranges = ecma.ranges();
    if (ranges.size() != 1 || ranges[0].first != ranges[0].last) return std::nullopt;
    return ranges[0].first;
  }

  CharSet ecma;
  CharSet unicode;
};

// For \d, \s or \w.
Readings Shorthand(char letter) {
  const auto category = [](std::string_view name) { return *CharSet::Category(name); };
  static const Readings kDigits = {{{'0', '9'}}, category("Nd")};
  static const Readings kWord = {{{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}},
                                 category("L") | category("M") | category("N") | category("Pc")};
  static const Readings kSpaces = {
      category("Z") | CharSet{{'\t', '\r'}, {0xFEFF, 0xFEFF}},
      category("Z") | CharSet{{'\t', '\r'}, {0x1C, 0x1F}, {0x85, 0x85}}};
  if (letter == 'd') return kDigits;
  return letter == 'w' ? kWord : kSpaces;
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Budget& budget)
      : pattern_(pattern), rest_(pattern), budget_(budget) {}

  Regex Run() {
    Regex regex = Alternatives(0);
    if (!rest_.empty()) Fail("a stray )");
    return regex;
  }

 private:
  using Kind = Regex::Kind;

  [[noreturn]] void Fail(const char* what) const {
    throw Unenforceable(
        absl::StrCat("it has ", what, " near offset ", pattern_.size() - rest_.size()));
  }

  static Regex Around(Kind kind, Regex part) {
    Regex regex{kind};
    regex.parts.push_back(std::move(part));
    return regex;
  }

  bool Take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t TakeCharacter() {
    if (rest_.empty()) Fail("an early end");
    const Utf8Character character = FirstCharacter(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  std::string_view TakeUpTo(char end) {
    const std::string_view text = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(text.size());
    TakeCharacter();
    return text;
  }

  std::optional<int> TakeNumber() {
    if (rest_.empty() || !absl::ascii_isdigit(rest_[0])) return std::nullopt;
    int number = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), number);
    if (error != std::errc()) Fail("a huge count");
    rest_ = {end, rest_.end()};
    return number;
  }

  char32_t Hexadecimal(std::string_view digits) const {
    uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    if (error != std::errc() || end != digits.end() || code > kLastCharacter)
      Fail("a bad character code");
    return code;
  }

  char32_t TakeCode(size_t digits) {
    if (Take("{")) return Hexadecimal(TakeUpTo('}'));
    if (rest_.size() < digits) Fail("a bad character code");
    const char32_t code = Hexadecimal(rest_.substr(0, digits));
    rest_.remove_prefix(digits);
    return code;
  }

  char32_t TakeUtf16() {
    const char32_t code = TakeCode(4);
    if (code < 0xD800 || code > 0xDBFF || !(rest_.starts_with("\\ud") || rest_.starts_with("\\uD")))
      return code;
    const std::string_view before = rest_;
    rest_.remove_prefix(2);
    const char32_t low = TakeCode(4);
    if (low >= 0xDC00) return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    rest_ = before;
    return code;
  }

  Readings Property() {
    std::string_view name = rest_.substr(0, 1);
    if (TakeCharacter() == '{') name = TakeUpTo('}');
    const std::optional<CharSet> set = CharSet::Category(name);
    if (!set) Fail("a Unicode property other than a category such as L or Nd");
    return Readings::Same(*set);
  }

  // What follows a backslash.
  Readings Escape() {
    constexpr std::string_view kControls = "tnvfr";
    const char32_t code = TakeCharacter();
    if (code >= 0x80 || !absl::ascii_isalnum(code)) return Readings::Of(code);
    const char letter = static_cast<char>(code);
    const char lower = absl::ascii_tolower(letter);
    if (lower == 'd' || lower == 's' || lower == 'w' || lower == 'p') {
      const Readings readings = lower == 'p' ? Property() : Shorthand(lower);
      budget_.Spend(readings.unicode.ranges().size());
      return letter == lower ? readings : ~readings;
    }
    if (kControls.find(letter) != kControls.npos)
      return Readings::Of('\t' + kControls.find(letter));
    if (letter == 'x') return Readings::Of(TakeCode(2));
    if (letter == 'u') return Readings::Of(TakeUtf16());
    if (letter == '0' && (rest_.empty() || !absl::ascii_isdigit(rest_[0]))) return Readings::Of(0);
    if (lower == 'b') Fail("a word boundary");
    Fail(letter == 'k' || absl::ascii_isdigit(letter) ? "a back reference" : "an unknown escape");
  }

  Readings ClassMember() {
    if (rest_.starts_with("[:")) Fail("a POSIX class");
    if (Take("\\b")) return Readings::Of('\b');
    return Take("\\") ? Escape() : Readings::Of(TakeCharacter());
  }

  Readings Class() {
    const bool negated = Take("^");
    std::vector<CharSet::Range> ecma;
    std::vector<CharSet::Range> unicode;
    const auto add = [&](const Readings& member) {
      ecma.insert(ecma.end(), member.ecma.ranges().begin(), member.ecma.ranges().end());
      unicode.insert(unicode.end(), member.unicode.ranges().begin(), member.unicode.ranges().end());
    };
    while (!Take("]")) {
      const Readings first = ClassMember();
      add(first);
      if (!first.single() || rest_.starts_with("-]") || !Take("-")) continue;
      const Readings last = ClassMember();
      add(last);
      if (last.single() && last.single() < first.single()) Fail("a range that runs backwards");
      add(last.single() ? Readings::Same({{*first.single(), *last.single()}}) : Readings::Of('-'));
    }
    const Readings readings = {CharSet(std::move(ecma)), CharSet(std::move(unicode))};
    return negated ? ~readings : readings;
  }

  Regex Group(int depth) {
    if (depth == kMaxGroupDepth) Fail("groups nested over 32 deep");
    Kind kind = Kind::kSequence;
    if (Take("?=")) {
      kind = Kind::kAhead;
    } else if (Take("?!")) {
      kind = Kind::kNotAhead;
    } else if (Take("?<=") || Take("?<!")) {
      Fail("a look behind");
    } else if (Take("?<") || Take("?P<")) {
      TakeUpTo('>');
    } else if (!Take("?:") && Take("?")) {
      Fail("flags");
    }
    Regex inner = Alternatives(depth + 1);
    if (!Take(")")) Fail("a missing )");
    return Around(kind, std::move(inner));
  }

  Readings Character() {
    if (Take("[")) return Class();
    if (Take("\\")) return Escape();
    if (Take(".")) return ~Readings{{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}, {{'\n', '\n'}}};
    if (Take("*") || Take("+") || Take("?")) Fail("nothing to repeat");
    return Readings::Of(TakeCharacter());
  }

  Regex Atom(int depth) {
    budget_.Spend(20);
    if (Take("(")) return Group(depth);
    if (Take("^") || Take("\\A")) return {Kind::kStart};
    if (Take("$") || Take("\\z") || Take("\\Z")) return {Kind::kEnd};
    const auto [ecma, unicode] = Character();
    return {.kind = Kind::kCharacter, .surely = ecma & unicode, .possibly = ecma | unicode};
  }

  // A brace that starts no count stands for itself.
  std::optional<std::pair<int, int>> Counts() {
    if (Take("*")) return {{0, kUnbounded}};
    if (Take("+")) return {{1, kUnbounded}};
    if (Take("?")) return {{0, 1}};
    const std::string_view before = rest_;
    if (!Take("{")) return std::nullopt;
    const std::optional<int> least = TakeNumber();
    const std::optional<int> most = Take(",") ? TakeNumber().value_or(kUnbounded) : least;
    if (most && Take("}")) {
      if (least > most) Fail("counts that run backwards");
      return {{least.value_or(0), *most}};
    }
    rest_ = before;
    return std::nullopt;
  }

  Regex Repeated(int depth) {
    Regex atom = Atom(depth);
    const auto counts = Counts();
    if (!counts) return atom;
    Take("?");  // Laziness does not change what matches.
    Regex repeat = Around(Kind::kRepeat, std::move(atom));
    std::tie(repeat.least, repeat.most) = *counts;
    return repeat;
  }

  Regex Alternatives(int depth) {
    Regex choice{Kind::kChoice};
    do {
      Regex& sequence = choice.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        sequence.parts.push_back(Repeated(depth));
    } while (Take("|"));
    return choice;
  }

  std::string_view pattern_;
  std::string_view rest_;
  Budget& budget_;
};

}  // namespace

Regex ParseRegex(std::string_view pattern, Budget& budget) {
  return RegexParser(pattern, budget).Run();
}

}  // namespace isofuse::schema
