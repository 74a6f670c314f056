// Output that follows a JSON Schema.
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "engine/sampling/schema/automaton.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/support/paths.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

// Each has a schema, and texts that the `jsonschema` package finds valid and invalid.
Json SchemaCases() { return Json::parse(ReadBytes(Fixtures() / "schemas" / "cases.json")); }

bool Matches(schema::Automaton& automaton, std::string_view text) {
  schema::Automaton::State state = schema::Automaton::kStart;
  for (const char byte : text) state = automaton.Next(state, byte);
  return state != schema::Automaton::kDead && automaton.MayEnd(state);
}

std::string SchemaRefusal(const std::string& schema) {
  return std::string(schema::Compile(schema).status().message());
}

// The keywords as the specification defines them, on a parsed value.
struct Validator {
  static bool HasType(const Json& value, const Json& type) {
    const auto is = [&](const Json& name) {
      return name == value.type_name() || (name == "integer" && value.is_number_integer());
    };
    return std::ranges::any_of(type, is);  // A string iterates as itself.
  }

  bool MembersAreValid(const Json& object, const Json& schema) const {
    const Json properties = schema.value("properties", Json::object());
    const Json other = schema.value("additionalProperties", Json(true));
    for (const auto& [name, member] : object.items()) {
      if (!IsValid(member, properties.value(name, other))) return false;
    }
    const auto has = [&](const Json& name) { return object.contains(name.get<std::string>()); };
    return std::ranges::all_of(schema.value("required", Json::array()), has);
  }

  bool Holds(const std::string& keyword, const Json& given, const Json& value) const {
    const auto valid_item = [&](const Json& item) { return IsValid(item, given); };
    const auto valid_under = [&](const Json& option) { return IsValid(value, option); };
    const std::string text = value.is_string() ? value.get<std::string>() : "";
    const Json length =
        std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
    if (keyword == "type") return HasType(value, given);
    if (keyword == "const") return value == given;
    if (keyword == "enum") return std::count(given.begin(), given.end(), value) > 0;
    if (keyword == "anyOf") return std::ranges::any_of(given, valid_under);
    if (keyword == "$ref")
      return valid_under(root.at(Json::json_pointer(given.get<std::string>().substr(1))));
    if (keyword == "items") return !value.is_array() || std::ranges::all_of(value, valid_item);
    if (keyword == "minItems") return !value.is_array() || value.size() >= given;
    if (keyword == "maxItems") return !value.is_array() || value.size() <= given;
    if (keyword == "minLength") return !value.is_string() || length >= given;
    if (keyword == "maxLength") return !value.is_string() || length <= given;
    if (keyword == "minimum") return !value.is_number() || value >= given;
    if (keyword == "maximum") return !value.is_number() || value <= given;
    if (keyword == "exclusiveMinimum") return !value.is_number() || value > given;
    return keyword != "exclusiveMaximum" || !value.is_number() || value < given;
  }

  bool IsValid(const Json& value, const Json& schema) const {
    if (schema.is_boolean()) return schema.get<bool>();
    for (const auto& [keyword, given] : schema.items()) {
      if (!Holds(keyword, given, value)) return false;
    }
    return !value.is_object() || MembersAreValid(value, schema);
  }

  bool Accepts(const std::string& text) const {
    return Json::accept(text) && IsValid(Json::parse(text), root);
  }

  Json root;
};

TEST(SchemaTest, AgreesWithTheJsonschemaPackage) {
  for (const Json& known : SchemaCases()) {
    schema::Automaton automaton(schema::Compile(known["schema"].dump()).value());
    for (const bool valid : {true, false}) {
      for (const std::string text : known[valid ? "valid" : "invalid"]) {
        EXPECT_EQ(Matches(automaton, text), valid) << text << " under " << known["schema"];
        EXPECT_EQ(Validator{known["schema"]}.Accepts(text), valid) << text;
      }
    }
  }
}

TEST(SchemaTest, RangesHoldJustTheirNumbers) {
  for (const auto& [lowest, highest] :
       {std::pair{0, 0}, {7, 1099}, {-305, 12}, {-120, -9}, {100, 999}, {-1, 0}}) {
    Json range = {{"type", "integer"}, {"minimum", lowest}, {"maximum", highest}};
    schema::Automaton integers(schema::Compile(range.dump()).value());
    range["type"] = "number";
    schema::Automaton numbers(schema::Compile(range.dump()).value());
    for (int halves = -2400; halves <= 2400; ++halves) {
      const bool inside = halves >= 2 * lowest && halves <= 2 * highest;
      ASSERT_EQ(Matches(numbers, Json(halves / 2.0).dump()), inside) << halves << " in " << range;
      if (halves % 2 != 0) continue;
      ASSERT_EQ(Matches(integers, std::to_string(halves / 2)), inside) << halves << " in " << range;
    }
  }
}

TEST(SchemaTest, StringsAreWellFormed) {
  schema::Automaton automaton(schema::Compile(R"({"type": "string"})").value());
  for (const char* bad : {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xC3", "\\ud800"}) {
    EXPECT_FALSE(Matches(automaton, std::string("\"") + bad + "\"")) << bad;
  }
}

TEST(SchemaTest, NamesWhatItCannotFollow) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"items": {"pattern": "a"}})", R"(at #/items: the keyword "pattern" is not supported)"},
      {R"({"properties": {"a\nb": 1}})", R"(at #/properties/a\nb: expected an object)"},
      {R"({"type": "text"})", R"(at #/type: unknown type "text")"},
      {R"({"enum": ["a"], "minLength": 2})", R"("minLength" beside "enum")"},
      {R"({"type": "number", "minimum": 0.5})", "fractional bound"},
      {R"({"type": "integer", "minimum": 1e30})", "15 digits"},
      {R"({"maxItems": -1})", "whole number"},
      {R"({"required": "a"})", "at #/required: expected an array"},
      {R"({"$ref": "other.json"})", "another document"},
      {R"({"$ref": "#/$defs/a"})", "there is no"},
      {R"({"$ref": "#"})", "no value is valid"},
      {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value is valid"},
      {R"({"required": ["a"], "additionalProperties": false})", "no value is valid"},
      {R"({"minLength": 3, "maxLength": 2})", "no value is valid"},
      {"[]", "expected an object"},
      {"{,", "not valid JSON at offset 1"},
      {std::string(1000, '['), "over 64 levels"},
      {Json(std::vector<int>(20'000)).dump(), "over 10000 values"},
      {std::string(2'000'000, ' '), "bytes"}};
  for (const auto& [schema, cause] : cases) EXPECT_THAT(SchemaRefusal(schema), HasSubstr(cause));
}

TEST(SchemaTest, AnAmbiguousRecursionStaysCheap) {
  const std::string list = R"({"items": {"$ref": "#"}})";
  schema::Automaton automaton(schema::Compile(R"({"anyOf": [)" + list + "," + list + "]}").value());
  EXPECT_TRUE(Matches(automaton, std::string(40, '[') + std::string(40, ']')));
}

TEST_P(EngineTest, AThousandSeededRepliesAreValidUnderTheirSchemas) {
  const Model model = Load(kTextModel, {.cache_tokens = 16384});
  const Json cases = SchemaCases();
  GenerateOptions options = {.temperature = 3};
  // Random weights need a push to close what they open.
  for (const char* closing : {"\"", "]", "}"}) {
    options.logit_bias[Must(model.codec()->Encode(closing, false)).front()] = 5;
  }
  std::vector<Request> requests;
  for (; options.seed < Effort(1000, 20); ++options.seed) {
    options.json_schema = cases[options.seed % cases.size()]["schema"].dump();
    requests.push_back({RandomTokens(3, options.seed), options});
  }
  const std::vector<Result<Completion>> outcomes = model.GenerateBatch(requests);
  std::set<std::string> texts;
  for (size_t i = 0; i < requests.size(); ++i) {
    const Completion reply = Must(outcomes[i]);
    EXPECT_EQ(ToString(reply.finish_reason), "stop") << reply.text;
    EXPECT_TRUE(Validator{cases[i % cases.size()]["schema"]}.Accepts(reply.text)) << reply.text;
    texts.insert(reply.text);
    if (i >= cases.size()) continue;
    requests[i].options.speculate = 4;
    EXPECT_EQ(Complete(model, requests[i].prompt, requests[i].options).tokens, reply.tokens);
  }
  EXPECT_GT(texts.size(), requests.size() / 2);
}

TEST_P(EngineTest, ASchemaThatCannotBeMetIsAnError) {
  const Model model = Load(kTextModel);
  const auto refusal = [&](GenerateOptions options) {
    options.json_schema = R"({"const": 7})";
    return Refusal(SessionWith(model, RandomTokens(3)).Generate(options).Collect());
  };
  const TokenId seven = Must(model.codec()->Encode("7", false)).front();
  EXPECT_THAT(refusal({.logit_bias = {{seven, -INFINITY}}}), HasSubstr("banned"));
  EXPECT_THAT(refusal({.stop = {"a"}}), HasSubstr("stop texts"));
  EXPECT_THAT(Refusal(SessionWith(Load(kIdModel), RandomTokens(3)).Generate({.json_schema = "{}"})),
              HasSubstr("no vocabulary"));
}

}  // namespace
}  // namespace isofuse::testing
