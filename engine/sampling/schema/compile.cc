#include "engine/sampling/schema/compile.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "engine/sampling/schema/json_syntax.h"

namespace isofuse::schema {
namespace {

using Json = nlohmann::ordered_json;  // Properties are written in the schema's order.

constexpr size_t kMaxSchemaBytes = size_t{1} << 20;
constexpr int kMaxSchemaDepth = 64;
constexpr int kMaxSchemaValues = 10'000;

// Words with a space before and after each.
constexpr std::string_view kAnnotations =
    " $comment $defs $schema default definitions deprecated description examples readOnly title "
    "writeOnly ";

struct Type {
  const char* name;
  std::string_view keywords;
};

constexpr std::string_view kBounds = " minimum maximum exclusiveMinimum exclusiveMaximum ";
constexpr Type kTypes[] = {{"object", " properties required additionalProperties "},
                           {"array", " items minItems maxItems "},
                           {"string", " minLength maxLength "},
                           {"number", kBounds},
                           {"integer", kBounds},
                           {"boolean", ""},
                           {"null", ""}};

bool IsAmong(const std::string& word, std::string_view words) {
  return word.find(' ') == std::string::npos && words.find(" " + word + " ") != words.npos;
}

// Like the JSON library's own exceptions, it ends in Compile.
struct Fault {
  absl::Status status;
};

// A part of the schema, and the path to it.
struct Node {
  std::string Place() const { return "JSON Schema at " + absl::Utf8SafeCEscape(path) + ": "; }

  template <typename... Parts>
  [[noreturn]] void Fail(const Parts&... parts) const {
    throw Fault{absl::InvalidArgumentError(absl::StrCat(Place(), parts...))};
  }

  template <typename... Parts>
  [[noreturn]] void Unsupported(const Parts&... parts) const {
    throw Fault{absl::UnimplementedError(absl::StrCat(Place(), parts..., " is not supported"))};
  }

  const Node& Expect(bool (Json::*is)() const, const char* what) const {
    if (!(json.*is)()) Fail("expected ", what);
    return *this;
  }

  bool Has(const std::string& key) const { return json.contains(key); }
  Node operator[](const std::string& key) const { return {json.at(key), path + "/" + key}; }

  std::vector<Node> Items() const {
    Expect(&Json::is_array, "an array");
    std::vector<Node> items;
    for (const Json& item : json) items.push_back({item, absl::StrCat(path, "/", items.size())});
    return items;
  }

  std::string Text() const { return Expect(&Json::is_string, "a string").json.get<std::string>(); }

  double Number() const { return Expect(&Json::is_number, "a number").json.get<double>(); }

  int Count(const std::string& key, int absent) const {
    if (!Has(key)) return absent;
    const double count = (*this)[key].Number();
    if (count < 0 || count != std::floor(count)) {
      (*this)[key].Fail("expected a whole number, 0 or more");
    }
    return static_cast<int>(std::min<double>(count, kUnbounded));
  }

  const Json& json;
  std::string path;
};

void CheckKeywords(const Node& schema) {
  for (const auto& [key, value] : schema.json.items()) {
    const auto has_key = [&key = key](const Type& type) { return IsAmong(key, type.keywords); };
    if (!IsAmong(key, kAnnotations) && !IsAmong(key, " type enum const anyOf $ref ") &&
        !std::ranges::any_of(kTypes, has_key) && (key != "$id" || schema.path != "#")) {
      schema.Unsupported("the keyword ", Json(key).dump());
    }
  }
}

// Whether the schema has `keyword`, which only `companions` may further constrain.
bool HasAlone(const Node& schema, const std::string& keyword, std::string_view companions = "") {
  if (!schema.Has(keyword)) return false;
  for (const auto& [key, value] : schema.json.items()) {
    if (key != keyword && key != "$id" && !IsAmong(key, kAnnotations) &&
        !IsAmong(key, companions)) {
      schema.Unsupported("\"", key, "\" beside \"", keyword, "\"");
    }
  }
  return true;
}

// Those that the schema names or else has keywords for.
std::set<std::string> TypesOf(const Node& schema) {
  std::set<std::string> types;
  if (!schema.Has("type")) {
    for (const auto& [key, value] : schema.json.items()) {
      for (const Type& type : kTypes) {
        if (IsAmong(key, type.keywords)) types.insert(type.name);
      }
    }
    return types;
  }
  const Node names = schema["type"];
  for (const Node& name : names.json.is_array() ? names.Items() : std::vector{names}) {
    if (std::ranges::count(kTypes, name.Text(), &Type::name) == 0) {
      name.Fail("unknown type ", name.json.dump());
    }
    types.insert(name.Text());
  }
  if (types.empty()) names.Fail("expected at least one type");
  return types;
}

// One inclusive end of a range: the lower for `direction` 1, and the upper for -1.
int64_t Bound(const Node& schema, const std::string& inclusive, const std::string& exclusive,
              int direction, bool integer) {
  double inward = -kLargestInteger;
  for (const std::string& key : {inclusive, exclusive}) {
    if (!schema.Has(key)) continue;
    const double value = direction * schema[key].Number();
    if (!integer && (key == exclusive || value != std::floor(value))) {
      schema[key].Unsupported("an exclusive or fractional bound of a \"number\"");
    }
    inward = std::max(inward, key == exclusive ? std::floor(value) + 1 : std::ceil(value));
    if (inward > kLargestInteger) schema[key].Unsupported("a number of more than 15 digits");
  }
  return direction * static_cast<int64_t>(inward);
}

class Compiler {
 public:
  Compiler(const Json& root, Grammar& grammar) : root_(root), grammar_(grammar), syntax_(grammar) {}

  // References wait their turn, so that a long chain of them takes no stack.
  RuleId Run() {
    const RuleId root = Reference({Json("#"), "#"});
    while (!pending_.empty()) {
      const Node target = pending_.back();
      pending_.pop_back();
      grammar_.AddOption(references_.at(&target.json), Value(target));
    }
    return root;
  }

 private:
  RuleId Value(const Node& schema) {
    if (schema.json.is_boolean()) {
      return schema.json.get<bool>() ? syntax_.any_value() : grammar_.Choice({});
    }
    CheckKeywords(schema.Expect(&Json::is_object, "an object, true or false"));
    if (HasAlone(schema, "$ref")) return Reference(schema["$ref"]);
    if (HasAlone(schema, "enum", " type ")) return Constants(schema, schema["enum"].Items());
    if (HasAlone(schema, "const", " type ")) return Constants(schema, {schema["const"]});
    std::vector<RuleId> options;
    if (HasAlone(schema, "anyOf")) {
      for (const Node& option : schema["anyOf"].Items()) options.push_back(Value(option));
    } else {
      for (const std::string& type : TypesOf(schema)) options.push_back(OfType(type, schema));
      if (options.empty()) return syntax_.any_value();
    }
    return grammar_.Choice(std::move(options));
  }

  RuleId ValueOrAny(const Node& schema, const std::string& key) {
    return schema.Has(key) ? Value(schema[key]) : syntax_.any_value();
  }

  RuleId Reference(const Node& reference) {
    const std::string path = reference.Text();
    if (!path.starts_with('#')) reference.Unsupported("a reference to another document");
    const Json* target = nullptr;
    try {
      target = &root_.at(Json::json_pointer(path.substr(1)));
    } catch (const Json::exception&) {
      reference.Fail("there is no ", reference.json.dump());
    }
    const auto [known, is_new] = references_.try_emplace(target);
    if (is_new) {
      known->second = grammar_.Choice({});
      pending_.push_back({*target, path});
    }
    return known->second;
  }

  RuleId Constants(const Node& schema, const std::vector<Node>& values) {
    const std::set<std::string> types = TypesOf(schema);
    std::vector<std::string> texts;
    for (const Node& node : values) {
      const Json& value = node.json;
      const bool whole = value.is_number() && std::fmod(value.get<double>(), 1) == 0;
      if (types.empty() || types.contains(value.type_name()) ||
          (whole && types.contains("integer"))) {
        texts.push_back(value.dump());
      }
    }
    return grammar_.OneOf(std::move(texts));
  }

  RuleId OfType(const std::string& type, const Node& schema) {
    if (type == "null") return grammar_.Literal("null");
    if (type == "boolean") return grammar_.OneOf({"true", "false"});
    if (type == "object") return Object(schema);
    if (type == "string") {
      return syntax_.String(schema.Count("minLength", 0), schema.Count("maxLength", kUnbounded));
    }
    if (type == "array") {
      return syntax_.Array(ValueOrAny(schema, "items"), schema.Count("minItems", 0),
                           schema.Count("maxItems", kUnbounded));
    }
    const bool integer = type == "integer";
    const int64_t lowest = Bound(schema, "minimum", "exclusiveMinimum", 1, integer);
    const int64_t highest = Bound(schema, "maximum", "exclusiveMaximum", -1, integer);
    if (integer) return syntax_.Integer(lowest, highest);
    const bool unbounded = lowest == -kLargestInteger && highest == kLargestInteger;
    return unbounded ? syntax_.any_number() : syntax_.Number(lowest, highest);
  }

  RuleId Object(const Node& schema) {
    const RuleId other_value = ValueOrAny(schema, "additionalProperties");
    std::set<std::string> required;
    if (schema.Has("required")) {
      for (const Node& name : schema["required"].Items()) required.insert(name.Text());
    }
    std::vector<JsonSyntax::Property> properties;
    if (schema.Has("properties")) {
      const Node named = schema["properties"].Expect(&Json::is_object, "an object");
      for (const auto& [name, value] : named.json.items()) {
        properties.push_back(
            {Json(name).dump(), Value({value, named.path + "/" + name}), required.erase(name) > 0});
      }
    }
    for (const std::string& name : required) {
      properties.push_back({Json(name).dump(), other_value, true});
    }
    return properties.empty() ? syntax_.Map(other_value) : syntax_.Object(properties);
  }

  const Json& root_;
  Grammar& grammar_;
  JsonSyntax syntax_;
  std::map<const Json*, RuleId> references_;
  std::vector<Node> pending_;
};

Json ParseWithinLimits(std::string_view text) {
  const auto require = [](bool holds, size_t limit, const char* what) {
    if (holds) return;
    throw Fault{absl::InvalidArgumentError(absl::StrCat("the JSON Schema has over ", limit, what))};
  };
  require(text.size() <= kMaxSchemaBytes, kMaxSchemaBytes, " bytes");
  int values = 0;
  return Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& /*parsed*/) {
    using enum Json::parse_event_t;
    values += event == value || event == object_start || event == array_start ? 1 : 0;
    require(depth <= kMaxSchemaDepth, kMaxSchemaDepth, " levels");
    require(values <= kMaxSchemaValues, kMaxSchemaValues, " values");
    return true;
  });
}

}  // namespace

absl::StatusOr<Language> Compile(std::string_view json_schema) {
  try {
    const Json root = ParseWithinLimits(json_schema);
    Language language;
    language.root = Compiler(root, language.grammar).Run();
    if (language.grammar.Prune(language.root)) return language;
    return absl::InvalidArgumentError("no value is valid under the JSON Schema");
  } catch (const Json::parse_error& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the JSON Schema is not valid JSON at offset ", error.byte - 1));
  } catch (const Json::out_of_range&) {
    return absl::InvalidArgumentError("the JSON Schema has a number that is out of range");
  } catch (const Fault& fault) {
    return fault.status;
  }
}

}  // namespace isofuse::schema
