#include "engine/text/replies/arguments.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "models/text/jinja/json.h"

namespace isofuse {
namespace {

using Json = jinja::Value;

std::string_view TakeBytes(std::string_view& text, size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

// What comes before `end`, which is taken too.
std::optional<std::string_view> TakeUpTo(std::string_view& text, std::string_view end) {
  const size_t size = text.find(end);
  if (size == std::string_view::npos) return std::nullopt;
  return TakeBytes(text, size + end.size()).substr(0, size);
}

void AppendEscaped(char byte, std::string& json) {
  if (byte == '\n') {
    json += "\\n";
  } else if (static_cast<unsigned char>(byte) < ' ') {
    absl::StrAppendFormat(&json, "\\u%04x", byte);
  } else {
    if (byte == '"' || byte == '\\') json += '\\';
    json += byte;
  }
}

std::string AsJsonString(std::string_view text) {
  std::string json = "\"";
  for (const char byte : text) AppendEscaped(byte, json);
  return json + '"';
}

// JSON, Python's literals and Gemma's differ only in how they spell names, strings and constants,
// so one value of any of them is respelled piece by piece. Whether that is valid is seen after.
class Respeller {
 public:
  explicit Respeller(std::string_view& text) : text_(text) {}

  std::optional<std::string> Run() && {
    do {
      TakeSpace(text_);
      if (text_.empty() || !Piece()) return std::nullopt;
    } while (!open_.empty());
    if (!nlohmann::json::accept(json_)) return std::nullopt;
    return std::move(json_);
  }

 private:
  bool Piece() {
    const char first = text_.front();
    const bool is_name =
        !open_.empty() && open_.back() == '}' && (json_.ends_with('{') || json_.ends_with(", "));
    if (first == '"' || first == '\'') return EscapedString();
    if (Take(text_, kGemmaQuote)) return Add(TakeUpTo(text_, kGemmaQuote));
    if (first == '}' || first == ']' || first == ')') return Close();
    if (is_name) return Add(TakeBytes(text_, text_.find_first_of(":=")));
    if (first == '{' || first == '[' || first == '(') return Open();
    if (Take(text_, ",")) return Write(", ");
    if (Take(text_, ":") || Take(text_, "=")) return Write(": ");
    if (Take(text_, "True")) return Write("true");
    if (Take(text_, "False")) return Write("false");
    if (Take(text_, "None")) return Write("null");
    const std::string_view word = TakeBytes(text_, text_.find_first_of(",]}) \t\r\n"));
    return (json_.empty() || json_.ends_with(' ') || json_.ends_with('[')) && Write(word);
  }

  // The parentheses of a Python call hold an object, and those within it lists.
  bool Open() {
    const char bracket = TakeBytes(text_, 1).front();
    const bool is_object = bracket == '{' || (bracket == '(' && open_.empty());
    open_ += is_object ? '}' : ']';
    return Write(is_object ? "{" : "[");
  }

  bool Close() {
    if (open_.empty()) return false;
    const char bracket = TakeBytes(text_, 1).front();
    if (bracket != ')' && bracket != open_.back()) return false;
    json_ += open_.back();
    open_.pop_back();
    return true;
  }

  bool EscapedString() {
    const std::string_view quote = TakeBytes(text_, 1);
    json_ += '"';
    while (!Take(text_, quote)) {
      if (text_.empty()) return false;
      if (Take(text_, "\\'")) {
        json_ += '\'';
      } else if (Take(text_, "\\x")) {
        json_ += "\\u00";
      } else if (text_.front() == '\\') {
        json_ += TakeBytes(text_, 2);
      } else {
        AppendEscaped(TakeBytes(text_, 1).front(), json_);
      }
    }
    return Write("\"");
  }

  bool Add(std::optional<std::string_view> raw) { return raw && Write(AsJsonString(*raw)); }

  bool Write(std::string_view json) {
    json_ += json;
    return true;
  }

  std::string_view& text_;
  std::string json_;
  std::string open_;  // The brackets that are still to close.
};

bool IsOfType(const Json& value, std::string_view type) {
  if (value.is(Json::Type::kInteger)) return type == "integer" || type == "number";
  if (value.is(Json::Type::kFloat)) return type == "number";
  if (value.is(Json::Type::kBoolean)) return type == "boolean";
  if (value.is(Json::Type::kNone)) return type == "null";
  return type == (value.list() ? "array" : "object");
}

std::vector<Json> OneOrMany(const Json& value) {
  return value.list() ? value.list()->items : std::vector<Json>(value.defined() ? 1 : 0, value);
}

// Follows references and alternatives within the schema of a tool.
class SchemaWalk {
 public:
  explicit SchemaWalk(const Json& root) : root_(root) {}

  // `schema` and each schema that stands for it.
  std::deque<Json> Expand(const Json& schema) const {
    std::deque<Json> all;
    std::set<const jinja::Dict*> seen;
    const auto add = [&](const Json& other) {
      if (other.dict() && seen.insert(other.dict()).second) all.push_back(other);
    };
    add(schema);
    for (size_t next = 0; next < all.size();) {
      const Json& current = all[next++];
      add(Resolve(current.Field("$ref")));
      for (const char* key : {"anyOf", "oneOf", "allOf"}) {
        std::ranges::for_each(OneOrMany(current.Field(key)), add);
      }
    }
    return all;
  }

  // Whether the parameter `name` takes values of the type that `value` has.
  bool Admits(std::string_view name, const Json& value) const {
    bool typed = false;
    for (const Json& object : Expand(root_)) {
      Json parameter = object.Field("properties").Field(name);
      if (!parameter.defined()) parameter = object.Field("additionalProperties");
      for (const Json& schema : Expand(parameter)) {
        if (Names(schema, value)) return true;
        typed |= schema.Field("type").defined() || schema.Field("enum").defined() ||
                 schema.Field("const").defined();
      }
    }
    return !typed;
  }

 private:
  static bool Names(const Json& schema, const Json& value) {
    const auto alike = [&](const Json& constant) { return constant.type() == value.type(); };
    const auto fits = [&](const Json& type) {
      return type.text() && IsOfType(value, type.text()->bytes());
    };
    return std::ranges::any_of(OneOrMany(schema.Field("type")), fits) ||
           std::ranges::any_of(OneOrMany(schema.Field("enum")), alike) ||
           alike(schema.Field("const"));
  }

  Json Resolve(const Json& reference) const {
    if (!reference.text()) return {};
    Json target = root_;
    for (const absl::string_view step : absl::StrSplit(reference.text()->bytes(), '/')) {
      if (step != "#") target = target.Field({step.data(), step.size()});
    }
    return target;
  }

  const Json& root_;
};

std::string XmlValue(std::string_view name, std::string_view raw, const Json& schema) {
  Take(raw, "\n");
  if (raw.ends_with('\n')) raw.remove_suffix(1);
  std::string_view rest = raw;
  const std::optional<std::string> json = Respeller(rest).Run();
  TakeSpace(rest);
  if (json && rest.empty() && !json->starts_with('"') && !raw.starts_with('(')) {
    // What is valid JSON and does not parse is a very large number, or very deep.
    const Json value = jinja::ParseJson(*json).value_or(Json(int64_t{0}));
    if (SchemaWalk(schema).Admits(name, value)) return *json;
  }
  return AsJsonString(raw);
}

std::optional<std::string> TakeXml(std::string_view& text, const Json& schema) {
  std::string json = "{";
  for (TakeSpace(text); Take(text, kXmlName); TakeSpace(text)) {
    const std::optional<std::string_view> name = TakeUpTo(text, ">");
    const std::optional<std::string_view> raw = TakeUpTo(text, kXmlEnd);
    if (!name || !raw) return std::nullopt;
    if (json.size() > 1) json += ", ";
    json += AsJsonString(*name) + ": " + XmlValue(*name, *raw, schema);
  }
  json += '}';
  if (!nlohmann::json::accept(json)) return std::nullopt;
  return json;
}

}  // namespace

bool Take(std::string_view& text, std::string_view literal) {
  if (!text.starts_with(literal)) return false;
  text.remove_prefix(literal.size());
  return true;
}

std::string_view TakeSpace(std::string_view& text) {
  return TakeBytes(text, text.find_first_not_of(kWhiteSpace));
}

std::optional<std::string> TakeArguments(std::string_view& text, ArgumentSyntax syntax,
                                         const Json& schema) {
  if (syntax == ArgumentSyntax::kXml) return TakeXml(text, schema);
  std::optional<std::string> json = Respeller(text).Run();
  if (json && !json->starts_with('{')) return std::nullopt;
  return json;
}

}  // namespace isofuse
