#include "models/text/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/numbers.h"
#include "models/text/jinja/error.h"

namespace isofuse::jinja {
namespace {

// The shortest digits that read back as `number`, laid out as Python does.
std::string FloatDigits(double number) {
  const double size = std::abs(number);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 32> buffer{};
  char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), number,
                            fixed ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  const std::string digits(buffer.data(), end);
  return fixed && digits.find('.') == std::string::npos ? digits + ".0" : digits;
}

bool IsPrintable(int32_t code) {
  const char group = utf8proc_category_string(code)[0];
  return code == ' ' || (group != 'C' && group != 'Z');
}

// Writes a value as Python's repr() does or, given a style, as JSON. The two differ in their
// scalars and agree in the rest.
class Printer {
 public:
  explicit Printer(const JsonStyle* json) : json_(json), style_(json ? *json : JsonStyle()) {}

  absl::StatusOr<Text> Print(const Value& value) && {
    RETURN_IF_ERROR(Write(value, 0));
    RETURN_IF_ERROR(CheckSize(out_));
    return std::move(out_);
  }

 private:
  absl::Status Write(const Value& value, int level) {
    RETURN_IF_ERROR(CheckSize(out_));
    if (value.dict()) return WriteDict(*value.dict(), level);
    if (value.list() && value.list()->kind <= List::Kind::kTuple) {
      return WriteList(*value.list(), level);
    }
    if (value.text()) {
      WriteString(*value.text());
    } else if (value.is(Value::Type::kNone)) {
      out_.Append(json_ ? "null" : "None");
    } else if (value.is(Value::Type::kBoolean)) {
      out_.Append(value.truthy() ? (json_ ? "true" : "True") : (json_ ? "false" : "False"));
    } else if (const auto integer = value.integer()) {
      out_.Append(std::to_string(*integer));
    } else if (const auto number = value.number()) {
      out_.Append(FloatDigits(*number));
    } else if (!value.defined() && !json_) {
      out_.Append("Undefined");
    } else {
      return Error("cannot write %s as %s", value.type_name(), json_ ? "JSON" : "text");
    }
    return absl::OkStatus();
  }

  absl::Status WriteList(const List& list, int level) {
    const bool tuple = !json_ && list.kind == List::Kind::kTuple;
    out_.Append(tuple ? "(" : "[");
    for (const Value& item : list.items) {
      StartItem(&item == list.items.data(), level + 1);
      RETURN_IF_ERROR(Write(item, level + 1));
    }
    if (!list.items.empty()) BreakLine(level);
    if (tuple && list.items.size() == 1) out_.Append(",");
    out_.Append(tuple ? ")" : "]");
    return absl::OkStatus();
  }

  absl::Status WriteDict(const Dict& dict, int level) {
    auto entries = dict.entries();
    if (style_.sort_keys) {
      std::ranges::sort(entries, {}, [](const auto& entry) {
        const Value& key = entry.first;
        return std::pair(key.integer(), key.text() ? std::string_view(key.text()->bytes()) : "");
      });
    }
    out_.Append("{");
    for (const auto& [key, value] : entries) {
      StartItem(&key == &entries.front().first, level + 1);
      const std::string_view quote = json_ && !key.text() ? "\"" : "";
      out_.Append(quote);
      RETURN_IF_ERROR(Write(key, level + 1));
      out_.Append(quote);
      out_.Append(style_.key_separator);
      RETURN_IF_ERROR(Write(value, level + 1));
    }
    if (!entries.empty()) BreakLine(level);
    out_.Append("}");
    return absl::OkStatus();
  }

  void StartItem(bool first, int level) {
    if (!first) out_.Append(style_.item_separator);
    BreakLine(level);
  }

  void BreakLine(int level) {
    if (!style_.indent) return;
    out_.Append("\n");
    for (int i = 0; i < level; ++i) out_.Append(*style_.indent);
  }

  void WriteString(const Text& text) {
    const auto holds = [&](char c) { return text.bytes().find(c) != std::string::npos; };
    const std::string quote = json_ || (holds('\'') && !holds('"')) ? "\"" : "'";
    out_.Append(quote);
    out_.Append(text.Rewrite([&](Character c) -> std::string {
      if (c.code == quote[0] || c.code == '\\') return "\\" + std::string(c.bytes);
      if (c.code == '\n') return "\\n";
      if (c.code == '\r') return "\\r";
      if (c.code == '\t') return "\\t";
      return json_ ? InJson(c) : InPython(c);
    }));
    out_.Append(quote);
  }

  std::string InJson(Character c) const {
    if (c.code == '\b') return "\\b";
    if (c.code == '\f') return "\\f";
    if (c.code >= ' ' && (c.code <= '~' || !style_.ascii_only)) return std::string(c.bytes);
    if (c.code <= 0xFFFF) return absl::StrFormat("\\u%04x", c.code);
    const int32_t rest = c.code - 0x10000;
    return absl::StrFormat("\\u%04x\\u%04x", 0xD800 + (rest >> 10), 0xDC00 + (rest & 0x3FF));
  }

  static std::string InPython(Character c) {
    if (IsPrintable(c.code)) return std::string(c.bytes);
    if (c.code <= 0xFF) return absl::StrFormat("\\x%02x", c.code);
    if (c.code <= 0xFFFF) return absl::StrFormat("\\u%04x", c.code);
    return absl::StrFormat("\\U%08x", c.code);
  }

  bool json_;
  JsonStyle style_;
  Text out_;
};

absl::Status AppendField(const Value* value, Budget& budget, Text& out) {
  if (value == nullptr) return Error("the format string asks for a value that was not given");
  RETURN_IF_ERROR(budget.Spend(value->weight()));
  ASSIGN_OR_RETURN(const Text text, ToText(*value));
  out.Append(text);
  return absl::OkStatus();
}

const Value* ValueAt(std::span<const Value> values, size_t index) {
  return index < values.size() ? &values[index] : nullptr;
}

}  // namespace

absl::StatusOr<Text> ToText(const Value& value) {
  if (value.text()) return *value.text();
  if (!value.defined()) return Text();
  return Printer(nullptr).Print(value);
}

absl::StatusOr<Text> ToJson(const Value& value, const JsonStyle& style) {
  return Printer(&style).Print(value);
}

absl::StatusOr<Text> FormatPercent(const Text& pattern, std::span<const Value> values,
                                   Budget& budget) {
  const std::string& bytes = pattern.bytes();
  Text out;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = bytes.find('%'); at != std::string::npos; at = bytes.find('%', done)) {
    const char conversion = bytes[at + 1];
    out.Append(pattern, {done, conversion == '%' ? at + 1 : at});
    done = at + 2;
    if (conversion == '%') continue;
    const Value* value = ValueAt(values, used++);
    const bool integer = conversion == 'd' && value && value->is(Value::Type::kInteger);
    if (conversion != 's' && !integer) {
      return Error("a format string supports only %%s, %%d of an integer and %%%%");
    }
    RETURN_IF_ERROR(AppendField(value, budget, out));
  }
  if (used != values.size()) return Error("the format string leaves a value unused");
  out.Append(pattern, {done, bytes.size()});
  return out;
}

absl::StatusOr<Text> FormatBraces(const Text& pattern, std::span<const Value> values,
                                  const Dict& named, Budget& budget) {
  const std::string& bytes = pattern.bytes();
  Text out;
  size_t done = 0;
  size_t used = 0;
  for (size_t at = bytes.find_first_of("{}"); at != std::string::npos;
       at = bytes.find_first_of("{}", done)) {
    const bool doubled = bytes[at + 1] == bytes[at];
    out.Append(pattern, {done, doubled ? at + 1 : at});
    done = at + 2;
    if (doubled) continue;
    const size_t close = bytes.find_first_of("{}:!.[", at + 1);
    if (bytes[at] != '{' || close == std::string::npos || bytes[close] != '}') {
      return Error("a format string supports only {}, {0} and {name}");
    }
    const std::string field = bytes.substr(at + 1, close - at - 1);
    size_t index = field.empty() ? used++ : 0;
    const bool by_position = field.empty() || absl::SimpleAtoi(field, &index);
    RETURN_IF_ERROR(
        AppendField(by_position ? ValueAt(values, index) : named.Find(field), budget, out));
    done = close + 1;
  }
  out.Append(pattern, {done, bytes.size()});
  return out;
}

}  // namespace isofuse::jinja
