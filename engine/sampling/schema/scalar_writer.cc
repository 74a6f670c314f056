#include "engine/sampling/schema/scalar_writer.h"

#include <cmath>

#include "absl/strings/ascii.h"

namespace isofuse::schema {
namespace {

constexpr int kMostCountedIntegers = 1000;

// False if there are too many, or they are not all whole.
bool ListNumbers(const Facts& shape, Budget& budget, std::vector<Number>& numbers) {
  if (shape.numbers) {
    Append(numbers, *shape.numbers);
    return true;
  }
  const Number first = std::ceil(shape.limits.lowest.value);
  const Number span = shape.limits.highest.value - first;
  if ((shape.types & kFractional) != 0 || span >= kMostCountedIntegers) return false;
  for (int step = 0; step <= span; ++step) {
    if (shape.limits.Allows(first + step, budget)) numbers.push_back(first + step);
  }
  return true;
}

}  // namespace

std::string PatternOfAny(const std::vector<std::string>& texts) {
  std::string pattern = "([]";
  for (const std::string& text : texts) {
    pattern += '|';
    for (const char byte : text) {
      if (absl::ascii_ispunct(byte)) pattern += '\\';
      pattern += byte;
    }
  }
  return pattern + ")";
}

ScalarWriter::ScalarWriter(const Notation& notation, Speller& speller, Grammar& grammar,
                           Patterns& patterns, Budget& budget)
    : notation_(notation),
      speller_(speller),
      grammar_(grammar),
      patterns_(patterns),
      budget_(budget),
      quote_(notation.quote.value_or('"')) {
  if (notation.raw_without) spellable_ = {~patterns.Add(PatternOfAny(*notation.raw_without))};
}

RuleId ScalarWriter::Texts(const std::vector<std::string_view>& texts) {
  std::vector<std::string> spellings;
  for (const std::string_view text : texts) {
    budget_.Spend(10 + text.size() / 4);
    if (!notation_.raw_without) {
      spellings.push_back(JsonEscaped(text));
    } else if (patterns_.Matches(spellable_[0], text)) {
      spellings.emplace_back(text);
    }
  }
  return grammar_.OneOf(std::move(spellings));
}

RuleId ScalarWriter::Texts(const Facts& shape, const Dfa& among) {
  Dfa dfa = among.Intersection(patterns_.Common(spellable_), budget_);
  dfa = dfa.Intersection(
      shape.strings ? Dfa::OneOf(*shape.strings, budget_) : patterns_.Common(shape.patterns),
      budget_);
  if (!shape.excluded_strings.empty()) {
    dfa =
        dfa.Intersection(Dfa::OneOf(shape.excluded_strings, budget_).Complement(budget_), budget_);
  }
  return speller_.Texts(dfa, notation_.raw_without ? Escapes::kNone : Escapes::kJson, shape.length);
}

RuleId ScalarWriter::Strings(const Facts& shape) {
  if (shape.strings) return Quoted(Texts(*shape.strings));
  const auto [known, is_new] =
      strings_.try_emplace({shape.patterns, shape.excluded_strings, shape.length});
  if (is_new) known->second = Quoted(Texts(shape, Dfa::Everything()));
  return known->second;
}

RuleId ScalarWriter::Numbers(const Facts& shape) {
  Grammar& g = grammar_;
  if (shape.numbers) {
    std::vector<std::string> texts;
    for (const Number number : *shape.numbers)
      budget_.Spend(10 + texts.emplace_back(Decimal(number)).size());
    return g.OneOf(std::move(texts));
  }
  const Types types = shape.types & kNumber;
  const auto [known, is_new] = numbers_.try_emplace({shape.limits, types});
  if (!is_new) return known->second;
  const Dfa texts =
      NumberTexts(shape.limits, (types & kWhole) != 0, (types & kFractional) != 0, budget_);
  std::vector<RuleId> signs;
  if (types == kNumber && shape.limits.AllowsShrinking()) signs.push_back('-');
  if (types == kNumber && shape.limits.AllowsGrowing()) signs.push_back(g.Optional('+'));
  const RuleId exponent =
      g.Sequence({g.AnyOf("eE"), g.Choice(signs), g.Repeat(g.Range('0', '9'), 1, 2)});
  return known->second = g.Sequence({speller_.Texts(texts, Escapes::kNone), g.Optional(exponent)});
}

std::vector<std::string> ScalarWriter::Words(Types types) const {
  std::vector<std::string> words;
  if ((types & kNull) != 0) words.push_back(notation_.null_word);
  if ((types & kTrue) != 0) words.push_back(notation_.true_word);
  if ((types & kFalse) != 0) words.push_back(notation_.false_word);
  return words;
}

void ScalarWriter::AddOptions(const Facts& shape, std::vector<RuleId>& options) {
  for (const std::string& word : Words(shape.types)) options.push_back(grammar_.Text(word));
  if ((shape.types & kNumber) != 0) options.push_back(Numbers(shape));
  if ((shape.types & kString) != 0) options.push_back(Strings(shape));
}

std::optional<std::vector<RuleId>> ScalarWriter::EachValue(const std::vector<Facts>& shapes) {
  Types types = 0;
  std::vector<std::string_view> strings;
  std::vector<Number> numbers;
  for (const Facts& shape : shapes) {
    types |= shape.types;
    if ((shape.types & kString) != 0 && !shape.strings) return std::nullopt;
    if ((shape.types & kString) != 0) Append(strings, *shape.strings);
    if ((shape.types & kNumber) != 0 && !ListNumbers(shape, budget_, numbers)) return std::nullopt;
  }
  if ((types & (kArray | kObject)) != 0) return std::nullopt;
  SortAndUnique(strings);
  SortAndUnique(numbers);
  budget_.Spend(10 * numbers.size());
  std::vector<RuleId> values;
  for (const std::string& word : Words(types)) values.push_back(grammar_.Text(word));
  for (const Number number : numbers) values.push_back(grammar_.Text(Decimal(number)));
  for (const std::string_view text : strings) {
    const RuleId rule = Texts({text});
    if (!grammar_[rule].parts.empty()) values.push_back(Quoted(rule));
  }
  return values;
}

}  // namespace isofuse::schema
