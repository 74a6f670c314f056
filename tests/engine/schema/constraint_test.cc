// Masks, and languages for tool calls.
#include <future>

#include "backends/contract/adjustment.h"
#include "models/text/load_tokenizer.h"
#include "tests/engine/schema/walking.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse::schema {
namespace {

constexpr std::string_view kArguments = R"({"properties": {"city": {"type": "string"},
    "when": {"properties": {"now": {"type": "boolean"}, "zone": {"enum": ["a\nb"]}}}},
    "required": ["city"]})";

class Masks : public ::testing::Test {
 protected:
  TokenId Marker(std::string_view text) const { return tokenizer_.FindAdded(text).value(); }

  // Compares each mask on the way with what trying each token gives.
  void CheckMasks(const Language& language, const std::string& text) const {
    Constraint constraint(language, vocabulary_);
    Automaton automaton(language);
    Automaton::State state = Automaton::kStart;
    const auto after = [&](TokenId token) {
      Automaton::State next = state;
      for (const char byte : tokenizer_.Bytes(token)) next = automaton.Next(next, byte);
      return next;
    };
    const std::vector<TokenId> tokens =
        tokenizer_.Encode(text, {.add_special_tokens = false}).value();
    for (const TokenId written : tokens) {
      const Adjustment adjustment = {.allowed = constraint.Allowed()};
      for (TokenId token = 0; token < tokenizer_.size() + 70; ++token) {
        const bool is_text = !tokenizer_.IsSpecial(token) && !tokenizer_.Bytes(token).empty();
        const bool allowed = token == tokenizer_.eos()
                                 ? automaton.MayEnd(state)
                                 : is_text && after(token) != Automaton::kDead;
        ASSERT_EQ(adjustment.Allows(token), allowed)
            << token << " before " << written << " in " << text;
      }
      state = after(written);
      ASSERT_EQ(constraint.Advance(written), automaton.MustEnd(state));
    }
    EXPECT_TRUE(automaton.MayEnd(state)) << text;
  }

  // It has tokens for single bytes, which spell the same as others.
  const Tokenizer tokenizer_ = LoadTokenizer(testing::Fixtures() / "tokenizers" / "gemma").value();
  const SortedVocabulary vocabulary_{tokenizer_, tokenizer_.size(), {*tokenizer_.eos()}};
};

TEST_F(Masks, AreWhatTryingEachTokenGives) {
  CheckMasks(Compile(R"({"maxLength": 13, "minLength": 3})").value(), "\"the é\\n😀 quick\"");
  CheckMasks(Compile(R"({"pattern": "^(\\S+ ){0,2}[a-z]{2,6}$"})").value(), "\"a/b brown foxes\"");
  const std::string words = "the quick brown foxes é the quick brown foxes I'm ";
  CheckMasks(Compile(R"({"minLength": 45, "maxLength": 101, "pattern": "!$"})").value(),
             "\"" + words + words + "!\"");
  CheckMasks(CompileRegex(R"([A-Za-z0-9]{1,9}( \d+)?)").value(), "quick 2024");
}

TEST_F(Masks, ThreadsShareALanguage) {
  const Language language = Compile(kArguments).value();
  const auto check = [&] { CheckMasks(language, R"({"city": "你好", "when": {"now": true}})"); };
  const auto other = std::async(std::launch::async, check);
  check();
  other.wait();
}

TEST_F(Masks, ALongReplyKeepsItsPlaceWhenMemoryIsFreed) {
  Constraint constraint(Compile(R"({"items": {"maxLength": 4000}})").value(), vocabulary_);
  const auto token = [&](const char* text) { return tokenizer_.Encode(text).value().back(); };
  const TokenId letter = token("z");
  for (const char* opening : {"[", "\""}) constraint.Advance(token(opening));
  for (int i = 1; i < 4000; ++i) constraint.Advance(letter);
  EXPECT_TRUE(Allows(constraint.Allowed(), letter));
  constraint.Advance(letter);
  EXPECT_FALSE(Allows(constraint.Allowed(), letter));
  EXPECT_FALSE(constraint.Advance(token("\"")));
  EXPECT_TRUE(constraint.Advance(token("]")));
}

TEST_F(Masks, ASpecialTokenPassesOnlyWhereItIsSpelledOutOrNamed) {
  LanguageBuilder b;
  const RuleId call =
      b.Sequence({b.TextWithout({"<|"}), b.Literal("<|turn|>"),
                  b.Value(R"({"type": "string"})").value(), b.Token(Marker("<s>"))});
  Constraint constraint(std::move(b).Finish(call).value(), vocabulary_);
  const auto allowed_markers = [&] {
    std::string markers;
    for (const char* marker : {"<s>", "</s>", "<|turn|>"})
      markers += Allows(constraint.Allowed(), Marker(marker)) ? marker : "";
    return markers;
  };
  const TokenId quote = tokenizer_.Encode("\"").value().back();
  EXPECT_EQ(allowed_markers(), "<|turn|>");
  constraint.Advance(Marker("<|turn|>"));
  constraint.Advance(quote);
  EXPECT_EQ(allowed_markers(), "");
  constraint.Advance(quote);
  EXPECT_EQ(allowed_markers(), "<s>");
  EXPECT_TRUE(constraint.Advance(Marker("<s>")));
  EXPECT_EQ(allowed_markers(), "</s>");
}

TEST(Languages, TextMayBeWithoutSomethingOrOnlyNotStartWithIt) {
  for (const bool only_at_start : {false, true}) {
    LanguageBuilder b;
    const RuleId text = b.TextWithout({"{.", "é"}, only_at_start);
    Automaton automaton(std::move(b).Finish(text).value());
    EXPECT_TRUE(Holds(automaton, "{a\n"));
    EXPECT_FALSE(Holds(automaton, "{.a"));
    EXPECT_EQ(Holds(automaton, "aé"), only_at_start);
  }
}

// As Qwen's template writes a call.
TEST(Languages, ArgumentsMayBeInXml) {
  LanguageBuilder b;
  const RuleId none = b.Literal("");
  const std::vector<Notation> notations = {{.open = none,
                                            .close = none,
                                            .comma = none,
                                            .before_name = b.Literal("<parameter="),
                                            .after_name = b.Literal(">\n"),
                                            .after_value = b.Literal("\n</parameter>\n"),
                                            .padded = false,
                                            .raw_without = {{">"}}},
                                           {.quote = none, .raw_without = {{"</parameter>"}}},
                                           {}};
  const RuleId arguments = b.Value(kArguments, notations).value();
  Automaton automaton(std::move(b).Finish(arguments).value());
  const std::string city = "<parameter=city>\n\"A\"\n\\\n</parameter>\n";
  EXPECT_TRUE(Holds(automaton, city + "<parameter=when>\n{\"zone\": \"a\\nb\"}\n</parameter>\n"));
  EXPECT_FALSE(Holds(automaton, city + "<parameter=when>\nnow\n</parameter>\n"));
  EXPECT_FALSE(Holds(automaton, city + city));
}

// As Gemma 4's does.
TEST(Languages, ArgumentsMayHaveBareNamesAndMarkersForQuotes) {
  LanguageBuilder b;
  const Notation notation = {.before_name = b.Literal(""),
                             .after_name = b.Literal(":"),
                             .quote = b.Literal("<q>"),
                             .raw_without = {{"<q>"}},
                             .true_word = "True"};
  const RuleId arguments = b.Value(kArguments, {notation}).value();
  Automaton automaton(std::move(b).Finish(arguments).value());
  EXPECT_TRUE(Holds(automaton, "{city:<q>\"<q>,when:{now:True,zone:<q>a\nb<q>}}"));
  EXPECT_FALSE(Holds(automaton, "{city:<q>a<q>b<q>}"));
}

}  // namespace
}  // namespace isofuse::schema
