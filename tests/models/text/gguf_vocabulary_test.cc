// What a GGUF leaves unsaid about its tokenizer, and real vocabularies.
#include <cstdlib>
#include <fstream>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "models/files/gguf.h"
#include "models/text/alphabet.h"
#include "models/text/load_tokenizer.h"
#include "models/text/markers.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/paths.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;
using Words = std::vector<std::string>;

Tokenizer OpenVocabulary(const std::filesystem::path& path) {
  return LoadTokenizer(Gguf::Open(path).value()).value();
}

std::vector<TokenId> IdsOf(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.Encode(text, {.add_special_tokens = false}).value();
}

Words Spellings(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
  Words words;
  for (const TokenId id : ids) words.emplace_back(tokenizer.Bytes(id));
  return words;
}

class GgufVocabulary : public ::testing::Test {
 protected:
  static std::string List(const Words& words) {
    std::string bytes = gguf::Array(8, words.size());
    for (const std::string& word : words) bytes += gguf::Text(word);
    return bytes;
  }

  void Set(const std::string& key, const std::string& value) { keys_["tokenizer." + key] = value; }

  // All the bytes and then `tokens`, none of which has a type.
  void SetTokens(const std::string& model, const Words& tokens) {
    Words all;
    for (int byte = 0; byte < 256; ++byte) {
      all.push_back(SpellByte(model == "gpt2" ? Alphabet::kBytes : Alphabet::kCharacters, byte));
    }
    all.insert(all.end(), tokens.begin(), tokens.end());
    Set("ggml.model", gguf::String(model));
    Set("ggml.tokens", List(all));
    Set("ggml.merges", List({}));
    Set("ggml.scores", gguf::Array(6, all.size()) + std::string(4 * all.size(), 0));
  }

  Tokenizer Open() {
    std::string bytes = gguf::Header(0, keys_.size());
    for (const auto& [key, value] : keys_) bytes += gguf::Text(key) + value;
    std::ofstream(folder_.path() / "vocab.gguf") << bytes;
    return OpenVocabulary(folder_.path() / "vocab.gguf");
  }

  Words Cut(std::string_view text) {
    const Tokenizer tokenizer = Open();
    return Spellings(tokenizer, IdsOf(tokenizer, text));
  }

  std::map<std::string, std::string> keys_;
  const ScratchFolder folder_;
};

TEST_F(GgufVocabulary, MarkersThatAreCalledOrdinaryAreMarkers) {
  SetTokens("gemma4", {"<start_of_turn>", "<end_of_turn>", "<|user|>", "[STOP]", "</s>", "<|>"});
  Set("ggml.eos_token_id", gguf::U32(259));
  const Tokenizer tokenizer = Open();
  EXPECT_THAT(IdsOf(tokenizer, "<start_of_turn>a<end_of_turn><|user|>[STOP]"),
              ElementsAre(256, 'a', 257, 258, 259));
  EXPECT_THAT(EndMarkers(tokenizer), ElementsAre(257));
  EXPECT_TRUE(tokenizer.IsSpecial(256));
  EXPECT_FALSE(tokenizer.IsSpecial(260)) << "Gemma's is an HTML tag";
  EXPECT_FALSE(tokenizer.IsSpecial(261));
}

// The ends are those of each model's generation_config.json.
TEST_F(GgufVocabulary, FindsEachFamilysEndTokens) {
  const std::vector<std::pair<Words, Words>> ends_and_others = {
      {{"<|return|>", "<|call|>", "<|endoftext|>"}, {"<|start|>", "<|end|>", "<|message|>"}},
      {{"<eos>", "<turn|>", "<|tool_response>"}, {"<|turn>", "<tool_call|>", "</s>"}},
      {{"<|end|>", "<|endoftext|>"}, {"<|user|>", "<|tool_response|>"}},
      {{"<|im_end|>", "<|endoftext|>"}, {"<|im_start|>", "<|im_sep|>"}}};
  for (auto [ends, tokens] : ends_and_others) {
    tokens.insert(tokens.end(), ends.begin(), ends.end());
    SetTokens("gpt2", tokens);
    const Tokenizer tokenizer = Open();
    EXPECT_THAT(Spellings(tokenizer, EndMarkers(tokenizer)), UnorderedElementsAreArray(ends));
  }
}

// Models group digits by ones, by threes from either end, or not at all.
TEST_F(GgufVocabulary, APreTokenizersNameChoosesTheWords) {
  SetTokens("gpt2", {"11", "111", "1111"});
  Set("ggml.merges", List({"1 1", "11 11", "11 1"}));
  EXPECT_THAT(Cut("1111"), ElementsAre("111", "1")) << "without a name";
  const std::map<std::string, Words> cases = {
      {"default", {"111", "1"}},        {"llama-v3", {"111", "1"}},
      {"gpt-4o", {"111", "1"}},         {"lfm2", {"111", "1"}},
      {"deepseek-v3", {"111", "1"}},    {"phi-2", {"1111"}},
      {"poro-chat", {"1111"}},          {"pixtral", {"1", "1", "1", "1"}},
      {"viking", {"1", "1", "1", "1"}}, {"tekken-num3", {"1", "111"}}};
  for (const auto& [name, words] : cases) {
    Set("ggml.pre", gguf::String(name));
    EXPECT_EQ(Cut("1111"), words) << name;
  }
  Set("ggml.pre", gguf::String("tekken-num3"));
  EXPECT_EQ(Cut(std::string(30'002, '1')).size(), 10'001);
}

TEST_F(GgufVocabulary, TextAfterAMarkerGetsOneSpace) {
  SetTokens("llama", {"<s>", "▁"});
  Set("ggml.bos_token_id", gguf::U32(256));
  EXPECT_THAT(Cut("<s>["), ElementsAre("<s>", " ", "["));
  Set("chat_template", gguf::String("{{ bos_token + ' [INST] ' + messages[0].content }}"));
  EXPECT_THAT(Cut("<s> ["), ElementsAre("<s>", " ", "["));
}

TEST_F(GgufVocabulary, WordPiecesAreTheLongestFromTheLeft) {
  SetTokens("bert", {"▁un", "▁una", "ble", "▁!", "▁中", "[UNK]"});
  Set("ggml.unknown_token_id", gguf::U32(261));
  EXPECT_THAT(Cut("ÜN\u200Bable!\t中中unz"),
              ElementsAre(" una", "ble", " !", " 中", " 中", "[UNK]"));
}

TEST(RealVocabularies, Llama2SeesItsTemplateAsInTraining) {
  const auto data = ThirdPartyData();
  if (!data) GTEST_SKIP() << "ISOFUSE_TEST_DATA is not set.";
  EXPECT_THAT(IdsOf(OpenVocabulary(*data / "vocab" / "ggml-vocab-llama-spm.gguf"), "<s>[INST] Hi"),
              ElementsAre(1, 518, 25580, 29962, 6324));
}

// Returns how many texts there are.
size_t CheckRecordedIds(const std::string& path) {
  SCOPED_TRACE(path);
  const Tokenizer tokenizer = OpenVocabulary(path);
  const bool is_lossy =
      Gguf::Open(path)->Get<std::string_view>("tokenizer.ggml.model").value() == "bert";
  Words texts = absl::StrSplit(ReadBytes(path + ".inp"), "\n__ggml_vocab_test__\n");
  const Words lines = absl::StrSplit(ReadBytes(path + ".out"), '\n');
  if (texts.back().empty()) texts.pop_back();  // Most files end with a separator.
  EXPECT_EQ(texts.size() + 1, lines.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    std::vector<TokenId> ids;
    for (const absl::string_view id : absl::StrSplit(lines.at(i), ' ', absl::SkipEmpty())) {
      EXPECT_TRUE(absl::SimpleAtoi(id, &ids.emplace_back()));
    }
    EXPECT_EQ(IdsOf(tokenizer, texts[i]), ids) << texts[i];
    EXPECT_TRUE(is_lossy || tokenizer.Decode(ids) == texts[i]) << texts[i];
  }
  return texts.size();
}

// $ISOFUSE_VOCABULARIES may name another folder, such as llama.cpp's models/.
TEST(RealVocabularies, GiveTheRecordedIdsAndTheTextBack) {
  const char* other = std::getenv("ISOFUSE_VOCABULARIES");
  const auto data = ThirdPartyData();
  if (other == nullptr && !data) GTEST_SKIP() << "ISOFUSE_TEST_DATA is not set.";
  size_t texts = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(other != nullptr ? other : *data / "vocab")) {
    std::filesystem::path path = entry.path();
    if (path.extension() == ".inp") texts += CheckRecordedIds(path.replace_extension());
  }
  std::cout << texts << " texts checked\n";
  EXPECT_GT(texts, 0);
}

}  // namespace
}  // namespace isofuse::testing
