#include <nlohmann/json.hpp>

#include "tests/engine/schema/walking.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse::schema {
namespace {

bool RegexHolds(const char* pattern, std::string_view text) {
  Automaton automaton(CompileRegex(pattern).value());
  return Holds(automaton, text);
}

TEST(Regexes, AgreeWithPython) {
  const auto known =
      nlohmann::json::parse(testing::ReadBytes(testing::Fixtures() / "schemas" / "regexes.json"));
  for (const auto& [pattern, verdicts] : known[1].items()) {
    Automaton automaton(CompileRegex(pattern).value());
    std::string ours;
    for (const std::string word : known[0]) ours += Holds(automaton, word) ? '1' : '0';
    EXPECT_EQ(ours, verdicts.get<std::string>()) << pattern;
  }
}

TEST(Regexes, HoldNothingOnWhichDialectsDiffer) {
  EXPECT_FALSE(RegexHolds(R"(\w|\W)", "é"));
  EXPECT_FALSE(RegexHolds(R"(\d|\D)", "٣"));
  EXPECT_FALSE(RegexHolds(".", "\r"));
  EXPECT_TRUE(RegexHolds(R"([\w\W]\D\p{Lu}\P{L}\ud83d\ude00)", "é中Ä٣😀"));
}

TEST(Regexes, AnErrorNamesWhatCannotBeFollowed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"((a)\1)", "a back reference near offset 5"},
      {R"(\ba)", "a word boundary"},
      {"(?<=a)b", "a look behind"},
      {"(?i)a", "flags"},
      {R"(\p{Han})", "Unicode property"},
      {"(a", "a missing )"},
      {"a)", "a stray )"},
      {"[a", "an early end"},
      {"a**", "nothing to repeat"},
      {"[b-a]", "backwards"},
      {"a{3,2}", "backwards"},
      {"a^b", "matches nothing"},
      {"\xFF", "UTF-8"},
      {"a{2000000000}", "too complex"},
      {std::string(100, '('), "over 32 deep"},
      {std::string(100'000, 'a'), "over 65536 bytes"}};
  for (const auto& [pattern, cause] : cases)
    EXPECT_THAT(CompileRegex(pattern), testing::FailsWith(cause));
}

}  // namespace
}  // namespace isofuse::schema
