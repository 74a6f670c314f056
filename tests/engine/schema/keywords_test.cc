// Which texts a schema's language holds, and which schemas are refused.
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "tests/engine/schema/walking.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse::schema {
namespace {

using OrderedJson = nlohmann::ordered_json;
using testing::FailsWith;

// Each case has a schema, and texts that the `jsonschema` package finds valid and invalid.
TEST(Keywords, AgreeWithTheJsonschemaPackage) {
  for (const char* file : {"cases.json", "keywords.json"}) {
    for (const OrderedJson& known :
         OrderedJson::parse(testing::ReadBytes(testing::Fixtures() / "schemas" / file))) {
      ASSERT_OK_AND_ASSIGN(const Language language, Compile(known["schema"].dump()));
      Automaton automaton(language);
      for (const bool valid : {true, false}) {
        for (const std::string text : known[valid ? "valid" : "invalid"]) {
          EXPECT_EQ(Holds(automaton, text), valid) << text << " under " << known["schema"];
        }
      }
    }
  }
}

TEST(Keywords, RangesHoldJustTheirNumbers) {
  for (const auto& [lowest, highest] :
       {std::pair{0.0, 0.0}, {7, 1099.5}, {-305.25, 12}, {-120, -9}, {100, 999}, {-1, 0}}) {
    OrderedJson range = {{"type", "integer"}, {"minimum", lowest}, {"maximum", highest}};
    Automaton integers(Compile(range.dump()).value());
    range["type"] = "number";
    Automaton numbers(Compile(range.dump()).value());
    for (int halves = -2400; halves <= 2400; ++halves) {
      const bool inside = halves >= 2 * lowest && halves <= 2 * highest;
      ASSERT_EQ(Holds(numbers, OrderedJson(halves / 2.0).dump()), inside)
          << halves << " in " << range;
      if (halves % 2 != 0) continue;
      ASSERT_EQ(Holds(integers, std::to_string(halves / 2)), inside) << halves << " in " << range;
    }
  }
}

TEST(Keywords, StringsAreWellFormed) {
  Automaton automaton(Compile(R"({"type": "string"})").value());
  for (const char* bad :
       {"\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xC3", "\\ud800", "\\udc00"}) {
    EXPECT_FALSE(Holds(automaton, std::string("\"") + bad + "\"")) << bad;
  }
}

TEST(Keywords, AUnionsTagIsWrittenEvenIfItHasADefault) {
  Automaton automaton(Compile(R"({"discriminator": {"propertyName": "kind"}, "oneOf": [
      {"properties": {"kind": {"const": "cat"}, "lives": {}}, "required": ["lives"]},
      {"properties": {"kind": {"const": "dog"}, "bark": {}}, "required": ["bark"]}]})")
                          .value());
  EXPECT_TRUE(Holds(automaton, R"({"kind": "cat", "lives": 9})"));
  EXPECT_FALSE(Holds(automaton, R"({"lives": 9})"));
}

TEST(Keywords, AnErrorNamesWhatCannotBeFollowed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"properties": {"a\nb": 1}})", R"(at #/properties/a\nb: expected an object)"},
      {R"({"type": "text"})", R"(at #/type: unknown type "text")"},
      {R"({"maxItems": -1})", "whole number"},
      {R"({"required": "a"})", "at #/required: expected an array"},
      {R"({"multipleOf": 0})", "above 0"},
      {R"({"multipleOf": 1.23456789})", "so many digits"},
      {R"({"minProperties": 2})", "at #/minProperties: counting"},
      {R"({"$ref": "other.json"})", "another document"},
      {R"({"$ref": "#/$defs/a"})", "there is no"},
      {R"({"$ref": "#"})", "in a circle"},
      {R"({"not": {"anyOf": [{"$ref": "#"}]}})", "at #/not/anyOf/0: its reference"},
      {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value is valid"},
      {R"({"required": ["a"], "additionalProperties": false})", "no value is valid"},
      {R"({"enum": ["a"], "minLength": 2})", "no value is valid"},
      {R"({"pattern": "^(aa)*$", "minLength": 3, "maxLength": 3})", "no value is valid"},
      {R"({"minLength": 2000000000})", "too complex"},
      {"[]", "expected an object"},
      {"{,", "not valid JSON at offset 1"},
      {std::string(1000, '['), "over 64 levels"},
      {OrderedJson(std::vector<int>(20'000)).dump(), "over 20000 values"},
      {std::string(2'000'000, ' '), "bytes"}};
  for (const auto& [schema, cause] : cases) EXPECT_THAT(Compile(schema), FailsWith(cause));
}

TEST(Keywords, OneErrorListsEveryPlace) {
  const auto language = Compile(R"({"prefixItems": [{"pattern": "(a)\\1"}, {"$dynamicRef": "#a"},
      {"items": {"type": "object"}, "uniqueItems": true}], "$defs": {"unused": {"pattern": "("}}})");
  EXPECT_TRUE(absl::IsUnimplemented(language.status()));
  for (const char* place : {"0/pattern: ", "1/$dynamicRef: ", "2/uniqueItems: "}) {
    EXPECT_THAT(language, FailsWith(absl::StrCat("at #/prefixItems/", place)));
  }
  EXPECT_THAT(language, ::testing::Not(FailsWith("unused")));
}

TEST(Keywords, AnAmbiguousRecursionStaysCheap) {
  const std::string list = R"({"items": {"$ref": "#"}})";
  Automaton automaton(Compile(R"({"anyOf": [)" + list + "," + list + "]}").value());
  EXPECT_TRUE(Holds(automaton, std::string(14, '[') + std::string(14, ']')));
}

TEST(Keywords, MostSchemasFromTheWildAreAccepted) {
  const auto data = testing::ThirdPartyData();
  if (!data) GTEST_SKIP() << "ISOFUSE_TEST_DATA is not set.";
  std::ifstream lines(*data / "schemas.jsonl");
  int count = 0;
  int accepted = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    accepted += Compile(OrderedJson::parse(line)["schema"].dump()).ok() ? 1 : 0;
  }
  std::cout << accepted << " of " << count << " accepted\n";
  EXPECT_GT(accepted, count * 95 / 100);
}

}  // namespace
}  // namespace isofuse::schema
