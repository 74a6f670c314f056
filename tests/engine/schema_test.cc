// Output that follows a JSON Schema.
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/support/paths.h"

namespace isofuse::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

// Each has a schema, and texts that the `jsonschema` package finds valid and invalid.
Json SchemaCases() { return Json::parse(ReadBytes(Fixtures() / "schemas" / "cases.json")); }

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

TEST(SchemaTest, TheValidatorAgreesWithTheJsonschemaPackage) {
  for (const Json& known : SchemaCases()) {
    for (const bool valid : {true, false}) {
      for (const std::string text : known[valid ? "valid" : "invalid"]) {
        EXPECT_EQ(Validator{known["schema"]}.Accepts(text), valid) << text;
      }
    }
  }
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
