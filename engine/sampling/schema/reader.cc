#include "engine/sampling/schema/reader.h"

#include <array>
#include <string>
#include <unordered_map>

#include "absl/strings/str_cat.h"
#include "engine/sampling/schema/formats.h"
#include "models/files/errors.h"
#include "models/files/json_tree.h"

namespace isofuse::schema {
namespace {

constexpr std::array<std::pair<std::string_view, Types>, 7> kTypeNames = {
    {{"null", kNull},
     {"boolean", kTrue | kFalse},
     {"integer", kWhole},
     {"number", kNumber},
     {"string", kString},
     {"array", kArray},
     {"object", kObject}}};

// These would constrain a value. Any other keyword that is not read does not.
constexpr std::array kUnsupportedKeywords = {"$dynamicRef", "$recursiveRef", "disallow",
                                             "divisibleBy", "extends"};

constexpr std::array kInPlaceKeywords = {"$ref", "allOf", "anyOf", "oneOf", "if", "contains"};

using Kind = bool (Json::*)() const noexcept;

class Reader {
 public:
  Reader(Document& document, Patterns& patterns, Budget& budget)
      : document_(document), patterns_(patterns), budget_(budget) {}

  // Inner schemas wait their turn, so that a long chain of references takes no stack.
  Logic Run() {
    logic_.root = Inner(document_.root());
    for (size_t read = 0; read < queue_.size();) {
      schema_ = queue_[read++];
      node_ = {};
      ReadNode();
      logic_.nodes[ids_.at(schema_)] = std::move(node_);
    }
    ReportLoops();
    return std::move(logic_);
  }

 private:
  // A validator would run for ever around schemas that lead back to themselves for the same value.
  void ReportLoops() {
    std::vector<int> open_parts(logic_.nodes.size());
    std::vector<std::vector<SchemaId>> users(logic_.nodes.size());
    std::vector<SchemaId> finished;
    for (SchemaId id = 0; id < std::ssize(logic_.nodes); ++id) {
      const Conjunction parts = logic_.nodes[id].Parts();
      for (const SchemaId part : parts) users[std::max(part, ~part)].push_back(id);
      open_parts[id] = static_cast<int>(parts.size());
      if (parts.empty()) finished.push_back(id);
    }
    for (size_t i = 0; i < finished.size(); ++i) {
      for (const SchemaId user : users[finished[i]]) {
        if (--open_parts[user] == 0) finished.push_back(user);
      }
    }
    for (const Json* schema : queue_) {
      if (open_parts[ids_.at(schema)] == 0) continue;
      logic_.nodes[ids_.at(schema)] = {};
      if (schema->contains("$ref"))
        document_.ReportInvalid(*schema, "its reference leads round in a circle");
    }
  }

  SchemaId Add(Node node) {
    budget_.Spend(20 + node.all.size());
    logic_.nodes.push_back(std::move(node));
    return static_cast<SchemaId>(logic_.nodes.size()) - 1;
  }

  SchemaId Inner(const Json& schema) {
    if (schema.is_boolean()) return schema.get<bool>() ? kAnyValue : kNoValue;
    if (!Expect(schema, &Json::is_object, "an object, true or false") || schema.empty())
      return kAnyValue;
    const auto [known, is_new] = ids_.try_emplace(&schema);
    if (is_new) {
      known->second = Add({});
      queue_.push_back(&schema);
    }
    return known->second;
  }

  bool Expect(const Json& json, Kind is, const char* what) {
    if ((json.*is)()) return true;
    document_.ReportInvalid(json, absl::StrCat("expected ", what));
    return false;
  }

  // The value of a keyword that is for `types`, or null.
  const Json* Find(const char* keyword, Types types = 0) {
    const auto found = schema_->find(keyword);
    if (found == schema_->end()) return nullptr;
    node_.facts.intended |= types;
    return &*found;
  }

  const Json* Find(const char* keyword, Types types, Kind is, const char* what) {
    const Json* value = Find(keyword, types);
    return value != nullptr && Expect(*value, is, what) ? value : nullptr;
  }

  std::optional<SchemaId> FindSchema(const char* keyword, Types types = 0) {
    const Json* schema = Find(keyword, types);
    return schema != nullptr ? std::optional(Inner(*schema)) : std::nullopt;
  }

  std::optional<std::vector<SchemaId>> FindSchemas(const char* keyword, Types types = 0) {
    const Json* list = Find(keyword, types, &Json::is_array, "an array");
    if (list == nullptr) return std::nullopt;
    std::vector<SchemaId> ids;
    for (const Json& schema : *list) ids.push_back(Inner(schema));
    return ids;
  }

  const Json::object_t& FindMap(const char* keyword) {
    static const Json::object_t kEmpty;
    const Json* map = Find(keyword, kObject, &Json::is_object, "an object");
    return map != nullptr ? map->get_ref<const Json::object_t&>() : kEmpty;
  }

  int FindCount(const char* keyword, Types types, int absent) {
    const Json* count = Find(keyword, types, &Json::is_number, "a number");
    if (count == nullptr) return absent;
    const auto number = count->get<Number>();
    if (number >= 0 && IsWhole(number))
      return static_cast<int>(std::min<Number>(number, kUnbounded));
    document_.ReportInvalid(*count, "expected a whole number, 0 or more");
    return absent;
  }

  std::vector<std::string_view> Names(const Json& list) {
    std::vector<std::string_view> names;
    if (!Expect(list, &Json::is_array, "an array")) return names;
    for (const Json& name : list) {
      if (Expect(name, &Json::is_string, "a string")) names.emplace_back(TextOf(name));
    }
    return names;
  }

  std::optional<PatternId> Pattern(const std::string& pattern, const Json& place) {
    try {
      return patterns_.Add(pattern);
    } catch (const Unenforceable& error) {
      document_.ReportUnsupported(place,
                                  absl::StrCat("the pattern is not supported: ", error.what()));
      return std::nullopt;
    }
  }

  void ReadNode() {
    for (const char* keyword : kUnsupportedKeywords) {
      const Json* value = Find(keyword);
      // Outside draft 3, people use "extends" for the names of classes.
      if (value == nullptr || (keyword == std::string_view("extends") && value->is_string()))
        continue;
      document_.ReportUnsupported(*value, "this keyword is not supported");
    }
    ReadType();
    ReadChoices();
    ReadString();
    ReadNumber();
    ReadArray();
    ReadObject();
    ReadDependencies();
    ReadCombinations();
    ReadReference();
  }

  Types TypeNamed(const Json& name) {
    if (!Expect(name, &Json::is_string, "a string")) return kAllTypes;
    for (const auto& [known, types] : kTypeNames) {
      if (TextOf(name) == known) return types;
    }
    document_.ReportInvalid(name, absl::StrCat("unknown type ", Quoted(TextOf(name))));
    return kAllTypes;
  }

  void ReadType() {
    const Json* type = Find("type", kAllTypes);
    if (type == nullptr) return;
    node_.facts.types = type->is_array() ? 0 : TypeNamed(*type);
    if (!type->is_array()) return;
    for (const Json& name : *type) node_.facts.types |= TypeNamed(name);
    if (type->empty()) document_.ReportInvalid(*type, "expected at least one type");
  }

  // The schema under which only `container` is valid.
  SchemaId Exactly(const Json& container) {
    const int size = static_cast<int>(container.size());
    if (container.is_array()) {
      Facts array = {.types = kArray, .items = {size, size}};
      for (const Json& item : container) array.first_items.push_back({OneOf({&item})});
      return Add({array});
    }
    Members members = {.others = kNoValue, .of_constant = true};
    for (const auto& [name, value] : container.get_ref<const Json::object_t&>())
      members.List(name, OneOf({&value}));
    const Members& kept = logic_.members.emplace_back(std::move(members));
    return Add({{.types = kObject, .members = {&kept}, .required = kept.names}});
  }

  SchemaId OneOf(const std::vector<const Json*>& values) {
    Facts scalars = {.types = 0, .intended = kAllTypes};
    scalars.strings.emplace();
    scalars.numbers.emplace();
    std::vector<SchemaId> options;
    for (const Json* value : values) {
      if (value->is_structured()) options.push_back(Exactly(*value));
      if (value->is_string()) scalars.strings->emplace_back(TextOf(*value));
      if (value->is_number()) scalars.numbers->push_back(value->get<Number>());
      if (value->is_boolean()) scalars.types |= value->get<bool>() ? kTrue : kFalse;
      if (value->is_null()) scalars.types |= kNull;
    }
    SortAndUnique(*scalars.strings);
    SortAndUnique(*scalars.numbers);
    if (!scalars.strings->empty()) scalars.types |= kString;
    if (!scalars.numbers->empty()) scalars.types |= kNumber;
    options.push_back(Add({scalars}));
    return options.size() == 1 ? options[0]
                               : Add({.facts = {.intended = kAllTypes}, .any = options});
  }

  void ReadChoices() {
    if (const Json* value = Find("const")) node_.all.push_back(OneOf({value}));
    if (const Json* list = Find("enum", 0, &Json::is_array, "an array")) {
      std::vector<const Json*> values;
      for (const Json& value : *list) values.push_back(&value);
      node_.all.push_back(OneOf(values));
    }
  }

  void ReadString() {
    Facts& facts = node_.facts;
    facts.length = {FindCount("minLength", kString, 0),
                    FindCount("maxLength", kString, kUnbounded)};
    if (const Json* pattern = Find("pattern", kString, &Json::is_string, "a string")) {
      if (const auto id = Pattern(TextOf(*pattern), *pattern)) facts.patterns.push_back(*id);
    }
    const Json* name = Find("format");
    const std::optional<Format> format =
        name != nullptr && name->is_string() ? FindFormat(TextOf(*name)) : std::nullopt;
    if (!format) return;
    facts.intended |= kString;
    facts.patterns.push_back(patterns_.Add(format->sound, format->apparent));
    if (format->most_characters != kUnbounded)
      node_.implied.push_back(Add({{.length = {0, format->most_characters}}}));
  }

  // In draft 4, the exclusive keyword is a flag for the other one.
  void ReadBound(const char* inclusive, const char* exclusive, Bound NumberLimits::*end) {
    const auto narrow = [&](const Json& number, bool excluded) {
      NumberLimits limits;
      limits.*end = {number.get<Number>(), excluded};
      node_.facts.limits.Narrow(limits);
    };
    const Json* strict = Find(exclusive, kNumber);
    const bool is_flag = strict != nullptr && strict->is_boolean();
    if (strict != nullptr && !is_flag && Expect(*strict, &Json::is_number, "a number"))
      narrow(*strict, true);
    if (const Json* bound = Find(inclusive, kNumber, &Json::is_number, "a number"))
      narrow(*bound, is_flag && strict->get<bool>());
  }

  void ReadNumber() {
    ReadBound("minimum", "exclusiveMinimum", &NumberLimits::lowest);
    ReadBound("maximum", "exclusiveMaximum", &NumberLimits::highest);
    const Json* divisor = Find("multipleOf", kNumber, &Json::is_number, "a number");
    if (divisor == nullptr) return;
    if (divisor->get<Number>() <= 0)
      return document_.ReportInvalid(*divisor, "expected a number above 0");
    if (!IsUsableDivisor(divisor->get<Number>())) {
      return document_.ReportUnsupported(*divisor, "a divisor of so many digits is not supported");
    }
    node_.facts.limits.divisors.push_back(divisor->get<Number>());
  }

  void ReadArray() {
    Facts& facts = node_.facts;
    facts.items = {FindCount("minItems", kArray, 0), FindCount("maxItems", kArray, kUnbounded)};
    const bool is_old_tuple = MemberOf(*schema_, "items").is_array();
    for (const SchemaId id :
         FindSchemas(is_old_tuple ? "items" : "prefixItems", kArray).value_or(Conjunction())) {
      facts.first_items.push_back({id});
    }
    std::optional<SchemaId> rest = FindSchema(is_old_tuple ? "additionalItems" : "items", kArray);
    if (const Json* unevaluated = rest ? nullptr : Find("unevaluatedItems", kArray)) {
      if (std::ranges::any_of(kInPlaceKeywords,
                              [&](const char* keyword) { return schema_->contains(keyword); })) {
        document_.ReportUnsupported(
            *unevaluated, "this keyword is not supported beside other schemas for the same array");
      } else {
        rest = Inner(*unevaluated);
      }
    }
    if (rest) facts.other_items = {*rest};
    const Json* unique = Find("uniqueItems", kArray, &Json::is_boolean, "true or false");
    if (unique != nullptr && unique->get<bool>()) facts.unique = unique;
    ReadContains();
  }

  void ReadContains() {
    const std::optional<SchemaId> wanted = FindSchema("contains", kArray);
    if (!wanted) return;
    const int least = FindCount("minContains", kArray, 1);
    if (least > 0) node_.all.push_back(~Add({{.types = kArray, .other_items = {~*wanted}}}));
    for (const Json* count : {least > 1 ? Find("minContains") : nullptr, Find("maxContains")}) {
      if (count != nullptr)
        document_.ReportUnsupported(*count, "counting matching items is not supported");
    }
  }

  void ReadObject() {
    Facts& facts = node_.facts;
    facts.properties = {FindCount("minProperties", kObject, 0),
                        FindCount("maxProperties", kObject, kUnbounded)};
    if (facts.properties.least > 0) facts.fewest_properties = Find("minProperties");
    if (const auto names = FindSchema("propertyNames", kObject)) facts.names = {*names};
    // In draft 3, a property says itself that it is required.
    if (const Json* required = Find("required"); required != nullptr && !required->is_boolean()) {
      facts.intended |= kObject;
      facts.required = Names(*required);
    }
    Members members = {.others = FindSchema("additionalProperties", kObject)};
    for (const auto& [name, schema] : FindMap("properties")) {
      members.List(name, Inner(schema));
      if (MemberOf(schema, "required") == true) facts.required.emplace_back(name);
    }
    for (const auto& [pattern, schema] : FindMap("patternProperties")) {
      const SchemaId value = Inner(schema);
      if (const auto id = Pattern(pattern, schema)) members.patterns.emplace_back(*id, value);
    }
    if (members.others || !members.names.empty() || !members.patterns.empty()) {
      facts.members = {&logic_.members.emplace_back(std::move(members))};
    }
    node_.unevaluated_properties = FindSchema("unevaluatedProperties", kObject);
    // OpenAPI and pydantic cannot read a union's member without its tag, even if that has a
    // default.
    if (const Json& tag = MemberOf(MemberOf(*schema_, "discriminator"), "propertyName");
        tag.is_string()) {
      node_.implied.push_back(Add({{.required = {TextOf(tag)}}}));
    }
  }

  void ReadDependencies() {
    for (const char* keyword : {"dependencies", "dependentRequired", "dependentSchemas"}) {
      for (const auto& [name, then] : FindMap(keyword)) {
        const SchemaId consequence =
            then.is_array() ? Add({{.required = Names(then)}}) : Inner(then);
        const SchemaId present = Add({{.types = kObject, .required = {name}}});
        node_.all.push_back(Either(present, consequence, kAnyValue));
      }
    }
  }

  SchemaId Either(SchemaId condition, SchemaId then, SchemaId otherwise) {
    return Add({.any = {{Add({.all = {condition, then}}), Add({.all = {~condition, otherwise}})}}});
  }

  SchemaId ExactlyOne(const std::vector<SchemaId>& options) {
    std::vector<SchemaId> cases;
    for (size_t chosen = 0; chosen < options.size(); ++chosen) {
      Conjunction all = options;
      for (size_t i = 0; i < all.size(); ++i) all[i] = i == chosen ? all[i] : ~all[i];
      cases.push_back(Add({.all = std::move(all)}));
    }
    return Add({.any = std::move(cases)});
  }

  void ReadCombinations() {
    if (const auto all = FindSchemas("allOf")) Append(node_.all, *all);
    node_.any = FindSchemas("anyOf");
    if (const auto options = FindSchemas("oneOf")) node_.all.push_back(ExactlyOne(*options));
    if (const auto excluded = FindSchema("not")) node_.all.push_back(~*excluded);
    if (const auto condition = FindSchema("if")) {
      const SchemaId then = FindSchema("then").value_or(kAnyValue);
      node_.all.push_back(Either(*condition, then, FindSchema("else").value_or(kAnyValue)));
    }
  }

  void ReadReference() {
    const Json* reference = Find("$ref", 0, &Json::is_string, "a string");
    const Json* target = reference != nullptr ? document_.Resolve(*reference) : nullptr;
    if (target == nullptr) return;
    // Validators ignore what stands beside it in old drafts, but authors mean it.
    if (document_.is_old_draft() && (node_.facts != Facts() || !node_.all.empty() || node_.any)) {
      if (!node_.facts.members.empty()) logic_.members.back().others.reset();
      node_ = {.implied = {Add(std::move(node_))}};
    }
    node_.all.insert(node_.all.begin(), Inner(*target));
  }

  Document& document_;
  Patterns& patterns_;
  Budget& budget_;
  Logic logic_;
  std::unordered_map<const Json*, SchemaId> ids_;
  std::vector<const Json*> queue_;
  const Json* schema_ = nullptr;  // The one that is being read.
  Node node_;
};

}  // namespace

Logic ReadLogic(Document& document, Patterns& patterns, Budget& budget) {
  return Reader(document, patterns, budget).Run();
}

}  // namespace isofuse::schema
