#include "engine/sampling/schema/json_syntax.h"

#include <algorithm>

namespace isofuse::schema {
namespace {

constexpr int kMostIndentation = 32;
constexpr int kMostDecimals = 15;

}  // namespace

JsonSyntax::JsonSyntax(Grammar& grammar) : grammar_(grammar) {
  Grammar& g = grammar_;
  space_ = g.Optional(g.Choice({' ', g.Sequence({'\n', g.Repeat(' ', 0, kMostIndentation)})}));
  comma_ = g.Sequence({',', space_});
  digit_ = g.Range('0', '9');
  fraction_ = g.Sequence({'.', g.Repeat(digit_, 1, kMostDecimals)});
  character_ = Character();
  const RuleId exponent =
      g.Sequence({g.AnyOf("eE"), g.Optional(g.AnyOf("+-")), g.Repeat(digit_, 1, 2)});
  any_number_ = g.Sequence(
      {g.Optional('-'), Digits(0, kLargestInteger), g.Optional(fraction_), g.Optional(exponent)});
  any_value_ = g.Choice({g.OneOf({"null", "true", "false"}), any_number_, String(0, kUnbounded)});
  g.AddOption(any_value_, Array(any_value_, 0, kUnbounded));
  g.AddOption(any_value_, Map(any_value_));
}

// One code point: well-formed UTF-8 (Unicode's table 3-7), or an escape that is no surrogate.
RuleId JsonSyntax::Character() {
  Grammar& g = grammar_;
  const RuleId tail = g.Range(0x80, 0xBF);
  const RuleId hex = g.AnyOf("0123456789abcdefABCDEF");
  const RuleId high_byte = g.Choice({g.Sequence({g.AnyOf("0123456789abcefABCEF"), hex}),
                                     g.Sequence({g.AnyOf("dD"), g.Range('0', '7')})});
  const RuleId escape = g.Choice({g.AnyOf("\"\\/bfnrt"), g.Sequence({'u', high_byte, hex, hex})});
  return g.Choice(
      {g.AnyOf(" !"), g.Range('#', '['), g.Range(']', 0x7F), g.Sequence({'\\', escape}),
       g.Sequence({g.Range(0xC2, 0xDF), tail}), g.Sequence({0xE0, g.Range(0xA0, 0xBF), tail}),
       g.Sequence({g.Range(0xE1, 0xEC), tail, tail}), g.Sequence({0xED, g.Range(0x80, 0x9F), tail}),
       g.Sequence({g.Range(0xEE, 0xEF), tail, tail}),
       g.Sequence({0xF0, g.Range(0x90, 0xBF), tail, tail}),
       g.Sequence({g.Range(0xF1, 0xF3), tail, tail, tail}),
       g.Sequence({0xF4, g.Range(0x80, 0x8F), tail, tail})});
}

RuleId JsonSyntax::String(int least, int most) {
  return grammar_.Sequence({'"', grammar_.Repeat(character_, least, most), '"'});
}

// The bounds have the same number of digits.
RuleId JsonSyntax::DigitsBetween(std::string_view lowest, std::string_view highest) {
  Grammar& g = grammar_;
  const int length = static_cast<int>(lowest.size());
  const std::string zeros(length, '0');
  const std::string nines(length, '9');
  if (lowest == zeros && highest == nines) return g.Repeat(digit_, length, length);
  const auto after = [&](RuleId first, std::string_view low, std::string_view high) {
    return g.Sequence({first, DigitsBetween(low.substr(1), high.substr(1))});
  };
  const auto low = static_cast<uint8_t>(lowest[0]);
  const auto high = static_cast<uint8_t>(highest[0]);
  if (low == high) return after(low, lowest, highest);
  return g.Choice({after(low, lowest, nines), after(g.Range(low + 1, high - 1), zeros, nines),
                   after(high, zeros, highest)});
}

// The integers in the range that are not negative.
RuleId JsonSyntax::Digits(int64_t lowest, int64_t highest) {
  std::vector<RuleId> lengths;
  for (int64_t first = 0, last = 9; first <= highest; first = last + 1, last = 10 * last + 9) {
    const int64_t from = std::max(first, lowest);
    const int64_t to = std::min(last, highest);
    if (from <= to) lengths.push_back(DigitsBetween(std::to_string(from), std::to_string(to)));
  }
  return grammar_.Choice(std::move(lengths));
}

RuleId JsonSyntax::Integer(int64_t lowest, int64_t highest) {
  const RuleId negative = Digits(std::max<int64_t>(-highest, 1), -lowest);
  return grammar_.Choice({Digits(lowest, highest), grammar_.Sequence({'-', negative})});
}

// The numbers in the range that are not negative.
RuleId JsonSyntax::Magnitude(int64_t lowest, int64_t highest) {
  Grammar& g = grammar_;
  return g.Choice({g.Sequence({Digits(lowest, highest), g.Optional(g.Literal(".0"))}),
                   g.Sequence({Digits(lowest, highest - 1), fraction_})});
}

RuleId JsonSyntax::Number(int64_t lowest, int64_t highest) {
  const RuleId positive = Magnitude(lowest, highest);
  if (lowest >= 0) return positive;
  return grammar_.Choice({positive, grammar_.Sequence({'-', Magnitude(-highest, -lowest)})});
}

// What stands between the brackets.
RuleId JsonSyntax::List(RuleId item, int least, int most) {
  Grammar& g = grammar_;
  const RuleId others = g.Repeat(g.Sequence({comma_, item}), std::max(least - 1, 0),
                                 most == kUnbounded ? most : most - 1);
  const RuleId items = g.Sequence({space_, item, others, space_});
  return least == 0 ? g.Optional(items) : items;
}

RuleId JsonSyntax::Array(RuleId item, int least, int most) {
  return grammar_.Sequence({'[', List(item, least, most), ']'});
}

RuleId JsonSyntax::Member(RuleId name, RuleId value) {
  return grammar_.Sequence({name, ':', grammar_.Optional(' '), value});
}

RuleId JsonSyntax::Map(RuleId value) {
  return grammar_.Sequence({'{', List(Member(String(0, kUnbounded), value), 0, kUnbounded), '}'});
}

RuleId JsonSyntax::Object(const std::vector<Property>& properties) {
  Grammar& g = grammar_;
  // The rest of the object from some property on, if one was written before that and if none was.
  RuleId after_some = g.Sequence({space_, '}'});
  RuleId after_none = '}';
  for (size_t i = properties.size(); i-- > 0;) {
    const Property& property = properties[i];
    const RuleId written =
        g.Sequence({Member(g.Literal(property.quoted_name), property.value), after_some});
    const auto unless_left_out = [&](RuleId separator, RuleId without) {
      const RuleId with = g.Sequence({separator, written});
      return property.required ? with : g.Choice({with, without});
    };
    after_some = unless_left_out(comma_, after_some);
    after_none = unless_left_out(space_, after_none);
  }
  return g.Sequence({'{', after_none});
}

}  // namespace isofuse::schema
