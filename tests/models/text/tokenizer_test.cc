#include "models/text/tokenizer.h"

#include <algorithm>
#include <ctime>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "models/files/gguf.h"
#include "models/files/json.h"
#include "models/text/load_tokenizer.h"
#include "models/text/text_stream.h"
#include "tests/support/paths.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace isofuse {
namespace {

using Ids = std::vector<TokenId>;
using Json = nlohmann::json;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::SizeIs;

// Written by make_fixtures.py.
std::filesystem::path Fixture(const std::string& name) {
  return testing::Fixtures() / "tokenizers" / name;
}

absl::StatusOr<Tokenizer> Load(const std::filesystem::path& path) {
  if (path.extension() != ".gguf") return LoadTokenizer(path);
  ASSIGN_OR_RETURN(const Gguf file, Gguf::Open(path));
  return LoadTokenizer(file);
}

Ids Encode(const Tokenizer& tokenizer, std::string_view text, std::vector<ByteRange> literal = {}) {
  return tokenizer.Encode(text, {.add_special_tokens = false, .literal_ranges = literal}).value();
}

std::string Repeated(std::string_view piece, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += piece;
  return text;
}

class EachStyle : public ::testing::TestWithParam<std::string> {
 protected:
  const Tokenizer tokenizer_ = Load(Fixture(GetParam())).value();
  const std::vector<std::string> texts_ = ReadJsonFile(Fixture("texts.json")).value()->at("texts");
  const Json expected_ =
      *ReadJsonFile(Fixture(GetParam().substr(0, GetParam().find('/'))) / "expected.json").value();
};

INSTANTIATE_TEST_SUITE_P(Tokenizer, EachStyle,
                         ::testing::Values("gpt2", "smollm", "llama3", "qwen2", "nemo", "llama2",
                                           "mistral", "phi3", "gemma", "smollm/vocab.gguf",
                                           "llama3/vocab.gguf", "qwen2/vocab.gguf",
                                           "nemo/vocab.gguf", "phi3/vocab.gguf", "gemma/vocab.gguf",
                                           "legacy/vocab.gguf", "gemma4/vocab.gguf", "qwen35",
                                           "qwen35/vocab.gguf", "o200k", "o200k/vocab.gguf",
                                           "cl100k", "cl100k/vocab.gguf"));

TEST_P(EachStyle, EncodesAsTheReferenceOnTwoThreadsAtOnce) {
  const auto encode_all = [&] {
    for (size_t i = 0; i < texts_.size(); ++i) {
      EXPECT_EQ(tokenizer_.Encode(texts_[i]).value(), expected_["ids"][i].get<Ids>()) << texts_[i];
    }
  };
  const auto other = std::async(std::launch::async, encode_all);
  encode_all();
  other.wait();
}

TEST_P(EachStyle, DecodesAsTheReference) {
  for (size_t i = 0; i < expected_["decoded"].size(); ++i) {
    // The reference decodes a normalised <s> as " <s>", but templates need its own spelling.
    if (GetParam() == "llama2" && texts_[i].find('<') != std::string::npos) continue;
    const std::pair<Ids, std::string> row = expected_["decoded"][i];
    EXPECT_EQ(tokenizer_.Decode(row.first), row.second);
  }
}

TEST_P(EachStyle, KeepsSpecialTokensInALiteralRangeAsText) {
  for (const Json& row : expected_["literal"]) {
    const std::string& text = texts_[row[0]];
    EXPECT_EQ(Encode(tokenizer_, text, {{0, text.size()}}), row[1].get<Ids>()) << text;
  }
}

TEST_P(EachStyle, FindsSpecialTokensOnlyOutsideLiteralRanges) {
  const std::string text = "a b c </s> </s> </s> </s>";
  const auto found = [&](const std::vector<ByteRange>& literal) {
    return std::ranges::count(Encode(tokenizer_, text, literal), tokenizer_.eos());
  };
  EXPECT_EQ(found({}), 4);
  EXPECT_EQ(found({{0, 5}, {8, 8}}), 4);
  EXPECT_EQ(found({{11, 15}}), 3);
  EXPECT_EQ(found({{9, 10}, {24, 25}}), 2);
}

TEST_P(EachStyle, LiteralRangesDoNotCutTheText) {
  const std::string text = "the quick cafe\u0301";
  EXPECT_EQ(Encode(tokenizer_, text, {{1, 6}, {14, 16}}), Encode(tokenizer_, text));
}

TEST_P(EachStyle, KeepsGuardedTokensOutOfLiteralRanges) {
  const std::string text = "a <think> <think> b";
  const Ids think = {tokenizer_.FindAdded("<think>").value()};
  const std::vector<ByteRange> literal = {{0, 5}};
  const Ids ids =
      tokenizer_.Encode(text, {.literal_ranges = literal, .guarded_tokens = think}).value();
  EXPECT_EQ(std::ranges::count(ids, think[0]), 1);
  EXPECT_EQ(std::ranges::count(Encode(tokenizer_, text, literal), think[0]), 2);
  EXPECT_EQ(tokenizer_.AddedIn(text), think);
}

TEST_P(EachStyle, TakesJustAsManyTokensAsItsBound) {
  for (size_t i = 0; i < texts_.size(); ++i) {
    const Ids ids = expected_["ids"][i];
    EXPECT_EQ(tokenizer_.Encode(texts_[i], {.max_tokens = ids.size()}).value(), ids);
    if (ids.empty()) continue;
    EXPECT_TRUE(
        absl::IsOutOfRange(tokenizer_.Encode(texts_[i], {.max_tokens = ids.size() - 1}).status()));
  }
}

TEST_P(EachStyle, KnowsItsMarkers) {
  EXPECT_EQ(tokenizer_.Bytes(tokenizer_.bos().value()), "<s>");
  EXPECT_EQ(tokenizer_.Bytes(tokenizer_.eos().value()), "</s>");
  EXPECT_TRUE(tokenizer_.IsSpecial(tokenizer_.FindAdded("<|turn|>").value()));
  EXPECT_FALSE(tokenizer_.IsSpecial(tokenizer_.FindAdded("<think>").value()));
  EXPECT_TRUE(tokenizer_.IsAdded(tokenizer_.FindAdded("<think>").value()));
  EXPECT_FALSE(tokenizer_.IsAdded(Encode(tokenizer_, "the").back()));
  EXPECT_EQ(tokenizer_.FindAdded("the"), std::nullopt);
}

TEST_P(EachStyle, IdsPastTheVocabularyDecodeToNothing) {
  const TokenId padding = tokenizer_.FindAdded("<think>>").value() + 1;
  EXPECT_EQ(tokenizer_.Decode(Ids{padding, tokenizer_.size(), 1 << 30, -1}), "");
}

TEST(Tokenizer, IgnoreMergesFindsAWordThatMergesCannotReach) {
  EXPECT_THAT(Encode(Load(Fixture("llama3")).value(), "unreachable"), SizeIs(1));
  EXPECT_GT(Encode(Load(Fixture("qwen2")).value(), "unreachable").size(), 1);
}

TEST(Tokenizer, NfcJoinsALetterAndItsMark) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture("qwen2")));
  EXPECT_EQ(Encode(tokenizer, "e\u0301"), Encode(tokenizer, "é"));
}

TEST(Tokenizer, ATemplateThatWritesBosGetsOnlyOne) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture("llama3")));
  EXPECT_EQ(Encode(tokenizer, "<s>the"), tokenizer.Encode("the").value());
}

TEST(Tokenizer, RefusesBadInput) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture("gpt2")));
  EXPECT_THAT(tokenizer.Encode("caf\xE9 au lait"), FailsWith("byte 0xE9 at offset 3"));
  const std::vector<ByteRange> past_the_end = {{1, 4}};
  EXPECT_THAT(tokenizer.Encode("abc", {.literal_ranges = past_the_end}), FailsWith("ranges"));
}

// Quadratic work on a megabyte would take minutes.
TEST(Tokenizer, EncodesOneHugeWordInNearLinearTime) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"llama3", "the"}, {"qwen2", " "},  {"qwen2", "\u0307\u0323"},
      {"nemo", "THE"},   {"gpt2", "<th"}, {"mistral", "the "}};
  for (const auto& [style, piece] : cases) {
    ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture(style)));
    const std::string text = Repeated(piece, 1 << 20);
    const std::clock_t start = std::clock();
    const Ids ids = Encode(tokenizer, text);
    EXPECT_LT(std::clock() - start, 20 * CLOCKS_PER_SEC) << style << " " << piece;
    EXPECT_EQ(tokenizer.Decode(ids).size(), text.size()) << style << " " << piece;
  }
}

// Encoding any of these would take many seconds.
TEST(Tokenizer, RefusesAHugeTextAtOnce) {
  for (const char* piece : {"the ", "t", " ", "<think", "\u0301", "1", "</s>"}) {
    const std::string text = Repeated(Repeated(piece, 1 << 12), 20 << 20);
    for (const char* style : {"qwen2", "llama2", "gemma"}) {
      ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture(style)));
      const std::clock_t start = std::clock();
      EXPECT_THAT(tokenizer.Encode(text, {.max_tokens = 1000}), FailsWith("more than 1000 tokens"));
      EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC) << style << " " << piece;
    }
  }
}

TEST(Tokenizer, TextThatVanishesDoesNotCountTowardsTheBound) {
  const auto ids = [](const char* style, const std::string& text) {
    return Load(Fixture(style))
        ->Encode(text, {.add_special_tokens = false, .max_tokens = 1})
        .value();
  };
  EXPECT_THAT(ids("phi3", "<|turn|>" + Repeated(" \n\u3000", 10'000)), SizeIs(1));
  EXPECT_THAT(ids("gpt2", Repeated(" ", 10'000) + "<|turn|>"), SizeIs(1));
  EXPECT_THAT(ids("smollm", Repeated("\x04", 10'000)), SizeIs(0));
}

TEST(TextStream, GivesACharacterWholeAndSpellsSpecialTokens) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, Load(Fixture("gemma")));
  TextStream stream(tokenizer, {"xy"});
  std::vector<std::string> pieces;
  for (const TokenId id : Encode(tokenizer, "☃</s>x")) pieces.push_back(stream.Push(id));
  pieces.push_back(stream.Finish());
  EXPECT_THAT(pieces, ElementsAre("", "", "☃", "</s>", "", "x"));
}

class EditedFiles : public ::testing::Test {
 protected:
  absl::StatusOr<Tokenizer> LoadPatched(const std::string& style, const Json& patch) {
    Json root = *ReadJsonFile(Fixture(style) / "tokenizer.json").value();
    root.merge_patch(patch);
    std::ofstream(folder_.path() / "tokenizer.json") << root;
    return Load(folder_.path());
  }

  absl::StatusOr<Tokenizer> LoadRespelled(const std::string& from, const std::string& to) {
    const std::string bytes = ReadTextFile(Fixture("qwen2/vocab.gguf")).value();
    std::ofstream(folder_.path() / "vocab.gguf") << absl::StrReplaceAll(bytes, {{from, to}});
    return Load(folder_.path() / "vocab.gguf");
  }

  const testing::ScratchFolder folder_;
};

TEST_F(EditedFiles, MergesMayBeSpelledAsOneString) {
  Json root = *ReadJsonFile(Fixture("qwen2/tokenizer.json")).value();
  for (Json& merge : root["model"]["merges"]) {
    merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
  }
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, LoadPatched("qwen2", root));
  const std::string text = "the quick brown foxes";
  EXPECT_EQ(Encode(tokenizer, text), Encode(Load(Fixture("qwen2")).value(), text));
  EXPECT_LT(Encode(tokenizer, text).size(), text.size());
}

TEST_F(EditedFiles, TheConfigMayAddTokens) {
  std::ofstream(folder_.path() / "tokenizer_config.json") << "\uFEFF{\r\n"
                                                          << R"("eos_token": "<end>",
            "added_tokens_decoder": {"900": {"content": "<end>", "special": true}}})";
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, LoadPatched("qwen2", Json::object()));
  EXPECT_EQ(tokenizer.eos(), 900);
  EXPECT_THAT(Encode(tokenizer, "<end>"), ElementsAre(900));
}

TEST_F(EditedFiles, ThePostProcessorMayAddAnEndToken) {
  ASSERT_OK_AND_ASSIGN(const Tokenizer tokenizer, LoadPatched("llama3", Json::parse(R"(
      {"post_processor": {"single": [{"Sequence": {}}, {"SpecialToken": {"id": "<s>"}}]}})")));
  EXPECT_EQ(tokenizer.Encode("the").value(), Encode(tokenizer, "the<s>"));
}

TEST_F(EditedFiles, WhatIsUnsupportedOrBrokenInJsonIsNamed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"normalizer": {"type": "NFKC"}})", "unsupported normaliser \"NFKC\""},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "unsupported pre-tokenizer \"Whitespace\""},
      {R"({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}})", "add_prefix_space"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "a+"}}})", "pattern \"a+\""},
      {R"({"pre_tokenizer": null})", "neither byte-level"},
      {R"({"post_processor": {"type": "Other"}})", "post-processor \"Other\""},
      {R"({"model": {"type": "WordLevel"}})", "tokenizer model \"WordLevel\""},
      {R"({"model": {"type": "Unigram"}})", "normaliser \"NFC\""},
      {R"({"model": {"type": "WordPiece"}})", "WordPiece with other stages"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", "token id \"4000000000\""},
      {R"({"model": {"vocab": {"~": null}, "unk_token": "<s>"}})", "no token for byte 126"},
      {R"({"model": {"merges": ["no such"]}})", R"("no" and "such" is outside the vocabulary)"},
      {R"({"model": {"merges": [7]}})", "tokenizer.json: malformed"},
      {R"({"model": null})", "key \\'model\\' not found"},
      {R"({"added_tokens": [{"id": 9, "content": ")" + std::string(2000, 'x') + "\"}]}", "longer"}};
  for (const auto& [patch, message] : cases) {
    EXPECT_THAT(LoadPatched("qwen2", Json::parse(patch)), FailsWith(message)) << patch;
  }
  const Json steps = {{"pretokenizers", std::vector<Json>(9, {{"type", "Digits"}})}};
  EXPECT_THAT(LoadPatched("qwen2", {{"pre_tokenizer", steps}}), FailsWith("more than 8"));
}

TEST_F(EditedFiles, WhatIsUnsupportedOrMissingInGgufIsNamed) {
  EXPECT_THAT(LoadRespelled("qwen2", "other"), FailsWith("unsupported pre-tokenizer \"other\""));
  EXPECT_THAT(LoadRespelled("gpt2", "rwkv"), FailsWith("unsupported tokenizer model \"rwkv\""));
  EXPECT_THAT(LoadRespelled("ggml.merges", "ggml.merger"), FailsWith("tokenizer.ggml.merges"));
}

}  // namespace
}  // namespace isofuse
