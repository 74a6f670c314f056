// Filters that take their subject as a whole: a string, a number, or anything to be written out.

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/numbers.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {
namespace {

Result Default(const Call& call) {
  if (call[1].truthy() ? call.subject.truthy() : call.subject.defined()) return call.subject;
  return call[0].defined() ? call[0] : Value(Text());
}

Result String(const Call& call) {
  ASSIGN_OR_RETURN(Text text, ToText(call.subject));
  return Value(std::move(text));
}

// Turns the subject into a string and hands it to the method that does the work.
Result ByMethod(const Call& call, std::string_view name, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Value text, String(call));
  return FindMethod(text, name)->run({text, arguments, call.runtime});
}

Result Trim(const Call& call) { return ByMethod(call, "strip", call.arguments); }
Result UpperFilter(const Call& call) { return ByMethod(call, "upper", {}); }
Result LowerFilter(const Call& call) { return ByMethod(call, "lower", {}); }
Result CapitalizeFilter(const Call& call) { return ByMethod(call, "capitalize", {}); }
Result ReplaceFilter(const Call& call) { return ByMethod(call, "replace", call.arguments); }

// Unlike str.title, which starts a word after anything that is not a letter.
Result TitleFilter(const Call& call) {
  ASSIGN_OR_RETURN(const Text text, ToText(call.subject));
  return Value(Capitalize(text, [](int32_t code) {
    return IsSpace(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
  }));
}

Result Safe(const Call& call) {
  ASSIGN_OR_RETURN(Text text, ToText(call.subject));
  text.MakeMarkup();
  return Value(std::move(text));
}

Result Escape(const Call& call) {
  ASSIGN_OR_RETURN(const Text text, ToText(call.subject));
  return Value(EscapeHtml(text));
}

Result FormatFilter(const Call& call) {
  ASSIGN_OR_RETURN(const Value pattern, String(call));
  const Value values(List{call.arguments.positional, List::Kind::kTuple});
  return Calculate("%", pattern, values, call.runtime.budget);
}

// An indentation is given as a string or as a number of spaces.
absl::StatusOr<Text> Indentation(const Value& width, Budget& budget) {
  if (width.text()) return *width.text();
  ASSIGN_OR_RETURN(const Value spaces, Calculate("*", Value(Text(" ")), width, budget));
  return *spaces.text();
}

Result Indent(const Call& call) {
  if (!call.subject.text()) return Error("expected a string, not %s", call.subject.type_name());
  ASSIGN_OR_RETURN(const Text margin, Indentation(call[0].defined() ? call[0] : Value(int64_t{4}),
                                                  call.runtime.budget));
  Text text = *call.subject.text();
  text.Append("\n");  // so that a last empty line counts
  ASSIGN_OR_RETURN(const Value lines,
                   ByMethod({Value(std::move(text)), {}, call.runtime}, "splitlines", {}));
  Text indented;
  for (const Value& line : lines.list()->items) {
    const bool first = &line == lines.list()->items.data();
    if (!first) indented.Append("\n");
    if (first ? call[1].truthy() : line.truthy() || call[2].truthy()) indented.Append(margin);
    indented.Append(*line.text());
  }
  return Value(std::move(indented));
}

Result Json(const Call& call) {
  JsonStyle style{.ascii_only = call[0].truthy(), .sort_keys = call[3].truthy()};
  if (call[1].present()) {
    ASSIGN_OR_RETURN(const Text indent, Indentation(call[1], call.runtime.budget));
    style.indent = indent.bytes();
    style.item_separator.pop_back();  // no space before a line break
  }
  if (call[2].present()) {
    const List* pair = call[2].list();
    if (!pair || pair->items.size() != 2 || !pair->items[0].text() || !pair->items[1].text()) {
      return Error("the separators must be two strings");
    }
    style.item_separator = pair->items[0].text()->bytes();
    style.key_separator = pair->items[1].text()->bytes();
  }
  ASSIGN_OR_RETURN(Text json, ToJson(call.subject, style));
  return Value(std::move(json));
}

std::optional<double> ReadNumber(const Value& value) {
  double number = 0;
  if (!value.text()) return value.number();
  if (absl::SimpleAtod(value.text()->bytes(), &number) && std::isfinite(number)) return number;
  return std::nullopt;
}

Result ToFloat(const Call& call) {
  if (!call.subject.defined()) return Error("the value is undefined");
  if (const auto number = ReadNumber(call.subject)) return Value(*number);
  return call[0].defined() ? call[0] : Value(0.0);
}

Result ToInteger(const Call& call) {
  if (!call.subject.defined()) return Error("the value is undefined");
  if (const auto integer = call.subject.integer()) return Value(*integer);
  int64_t exact = 0;
  if (call.subject.text() && absl::SimpleAtoi(call.subject.text()->bytes(), &exact)) {
    return Value(exact);
  }
  const std::optional<double> number = ReadNumber(call.subject);
  if (!number) return call[0].defined() ? call[0] : Value(int64_t{0});
  if (std::abs(*number) >= 0x1p63) return Error("a number is too large");
  return Value(static_cast<int64_t>(*number));
}

Result Absolute(const Call& call) {
  const auto number = call.subject.number();
  if (!number) return Error("expected a number, not %s", call.subject.type_name());
  const Value sign(int64_t{std::signbit(*number) ? -1 : 1});
  return Calculate("*", call.subject, sign, call.runtime.budget);
}

constexpr auto kValueFilters = std::to_array<Builtin>({
    {"abs", "", Absolute},
    {"capitalize", "", CapitalizeFilter},
    {"d", "default_value boolean", Default, false},
    {"default", "default_value boolean", Default, false},
    {"e", "", Escape},
    {"escape", "", Escape},
    {"float", "default", ToFloat},
    {"format", "*", FormatFilter},
    {"indent", "width first blank", Indent},
    {"int", "default", ToInteger},
    {"lower", "", LowerFilter},
    {"replace", "old new count", ReplaceFilter},
    {"safe", "", Safe},
    {"string", "", String},
    {"title", "", TitleFilter},
    {"tojson", "ensure_ascii indent separators sort_keys", Json},
    {"trim", "chars", Trim},
    {"upper", "", UpperFilter},
});

}  // namespace

std::span<const Builtin> ValueFilters() { return kValueFilters; }

}  // namespace isofuse::jinja
