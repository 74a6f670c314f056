#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>

#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {
namespace {

const Text& Self(const Call& call) { return *call.subject.text(); }

template <Ends kEnds>
Result Strip(const Call& call) {
  const Text& text = Self(call);
  if (!call[0].present()) return Value(text.Slice(Unstripped(text.bytes(), kEnds)));
  ASSIGN_OR_RETURN(const Text characters, call.TextAt(0));
  std::set<int32_t> unwanted;
  for (std::string_view rest = characters.bytes(); !rest.empty();) {
    const Character character = FirstCharacter(rest);
    unwanted.insert(character.code);
    rest.remove_prefix(character.bytes.size());
  }
  const auto is_unwanted = [&](int32_t code) { return unwanted.contains(code); };
  return Value(text.Slice(Unstripped(text.bytes(), kEnds, is_unwanted)));
}

// The first `limit` places of `part` that do not overlap; all of them if `limit` is negative.
absl::StatusOr<std::vector<ByteRange>> Occurrences(std::string_view bytes, std::string_view part,
                                                   int64_t limit, Budget& budget) {
  if (part.empty()) return Error("the string to look for is empty");
  std::vector<ByteRange> found;
  for (size_t at = Find(bytes, part); at != kNowhere && std::ssize(found) != limit;
       at = Find(bytes, part, at + part.size())) {
    RETURN_IF_ERROR(budget.Spend(kStepsPerPiece));
    found.push_back({at, at + part.size()});
  }
  return found;
}

// The same, counted from the end.
absl::StatusOr<std::vector<ByteRange>> LastOccurrences(std::string bytes, std::string part,
                                                       int64_t limit, Budget& budget) {
  std::ranges::reverse(bytes);
  std::ranges::reverse(part);
  ASSIGN_OR_RETURN(std::vector<ByteRange> found, Occurrences(bytes, part, limit, budget));
  std::ranges::reverse(found);
  for (ByteRange& range : found) range = {bytes.size() - range.end, bytes.size() - range.begin};
  return found;
}

Result SplitAtSpaces(const Text& text, int64_t limit, Budget& budget) {
  const std::string_view bytes = text.bytes();
  const auto is_word = [](int32_t code) { return !IsSpace(code); };
  List words;
  size_t begin = Unstripped(bytes, Ends::kLeft).begin;
  while (begin < bytes.size()) {
    RETURN_IF_ERROR(budget.Spend(kStepsPerPiece));
    const size_t end = std::ssize(words.items) == limit
                           ? bytes.size()
                           : begin + Unstripped(bytes.substr(begin), Ends::kLeft, is_word).begin;
    words.items.emplace_back(text.Slice({begin, end}));
    begin = end + Unstripped(bytes.substr(end), Ends::kLeft).begin;
  }
  return Value(std::move(words));
}

template <bool kFromEnd>
Result Split(const Call& call) {
  const Text& text = Self(call);
  Budget& budget = call.runtime.budget;
  ASSIGN_OR_RETURN(const int64_t limit, call.IntegerAt(1, -1));
  if (!call[0].present() && (!kFromEnd || limit < 0)) return SplitAtSpaces(text, limit, budget);
  ASSIGN_OR_RETURN(const Text separator, call.TextAt(0));
  ASSIGN_OR_RETURN(const auto cuts,
                   kFromEnd ? LastOccurrences(text.bytes(), separator.bytes(), limit, budget)
                            : Occurrences(text.bytes(), separator.bytes(), limit, budget));
  List pieces;
  size_t begin = 0;
  for (const ByteRange& cut : cuts) {
    pieces.items.emplace_back(text.Slice({begin, cut.begin}));
    begin = cut.end;
  }
  pieces.items.emplace_back(text.Slice({begin, text.size()}));
  return Value(std::move(pieces));
}

Result SplitLines(const Call& call) {
  static constexpr std::u32string_view kBreaks = U"\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029";
  const auto is_in_line = [](int32_t code) { return kBreaks.find(code) == kNowhere; };
  const std::string_view bytes = Self(call).bytes();
  List lines;
  for (size_t begin = 0; begin < bytes.size();) {
    RETURN_IF_ERROR(call.runtime.budget.Spend(kStepsPerPiece));
    const size_t end = begin + Unstripped(bytes.substr(begin), Ends::kLeft, is_in_line).begin;
    lines.items.emplace_back(Self(call).Slice({begin, end}));
    if (end == bytes.size()) break;
    const std::string_view rest = bytes.substr(end);
    begin = end + (rest.starts_with("\r\n") ? 2 : FirstCharacter(rest).bytes.size());
  }
  return Value(std::move(lines));
}

Result Replace(const Call& call) {
  const Text& text = Self(call);
  ASSIGN_OR_RETURN(const Text old, call.TextAt(0));
  ASSIGN_OR_RETURN(const Text replacement, call.TextAt(1));
  ASSIGN_OR_RETURN(const int64_t limit, call.IntegerAt(2, -1));
  ASSIGN_OR_RETURN(const auto cuts,
                   Occurrences(text.bytes(), old.bytes(), limit, call.runtime.budget));
  Text replaced;
  size_t begin = 0;
  for (const ByteRange& cut : cuts) {
    replaced.Append(text, {begin, cut.begin});
    replaced.Append(replacement);
    begin = cut.end;
  }
  replaced.Append(text, {begin, text.size()});
  return Value(std::move(replaced));
}

Result Count(const Call& call) {
  ASSIGN_OR_RETURN(const Text part, call.TextAt(0));
  ASSIGN_OR_RETURN(const auto found,
                   Occurrences(Self(call).bytes(), part.bytes(), -1, call.runtime.budget));
  return Value(static_cast<int64_t>(found.size()));
}

Result Position(const Call& call) {
  ASSIGN_OR_RETURN(const Text part, call.TextAt(0));
  const std::string_view bytes = Self(call).bytes();
  const size_t at = Find(bytes, part.bytes());
  return Value(at == kNowhere ? -1 : static_cast<int64_t>(CountCharacters(bytes.substr(0, at))));
}

template <Ends kEnd>
Result HasAffix(const Call& call) {
  const std::string_view bytes = Self(call).bytes();
  for (const Value& affix :
       call[0].list() ? std::span(call[0].list()->items) : std::span(&call[0], 1)) {
    if (!affix.text()) return Error("expected a string, not %s", affix.type_name());
    const std::string& part = affix.text()->bytes();
    if (kEnd == Ends::kLeft ? bytes.starts_with(part) : bytes.ends_with(part)) return Value(true);
  }
  return Value(false);
}

Result Join(const Call& call) {
  return ApplyFilter("join", call[0], {.positional = {call.subject}}, call.runtime);
}

Result Format(const Call& call) {
  ASSIGN_OR_RETURN(Text formatted, FormatBraces(Self(call), call.arguments.positional,
                                                call.arguments.named, call.runtime.budget));
  return Value(std::move(formatted));
}

Result ToUpper(const Call& call) { return Value(Upper(Self(call))); }
Result ToLower(const Call& call) { return Value(Lower(Self(call))); }

Result ToSentenceCase(const Call& call) {
  return Value(Capitalize(Self(call), [](int32_t) { return false; }));
}

Result ToTitleCase(const Call& call) {
  return Value(Capitalize(Self(call), [](int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LT;
  }));
}

constexpr auto kMethods = std::to_array<Builtin>({
    {"capitalize", "", ToSentenceCase},
    {"count", "sub", Count},
    {"endswith", "suffix", HasAffix<Ends::kRight>, false},
    {"find", "sub", Position},
    {"format", "*", Format},
    {"join", "iterable", Join},
    {"lower", "", ToLower},
    {"lstrip", "chars", Strip<Ends::kLeft>},
    {"replace", "old new count", Replace},
    {"rsplit", "sep maxsplit", Split<true>},
    {"rstrip", "chars", Strip<Ends::kRight>},
    {"split", "sep maxsplit", Split<false>},
    {"splitlines", "", SplitLines},
    {"startswith", "prefix", HasAffix<Ends::kLeft>, false},
    {"strip", "chars", Strip<Ends::kBoth>},
    {"title", "", ToTitleCase},
    {"upper", "", ToUpper},
});

}  // namespace

std::span<const Builtin> StringMethods() { return kMethods; }

}  // namespace isofuse::jinja
