// Embedding and reranking, against sentence-transformers and transformers.
#include <cmath>
#include <future>
#include <numeric>

#include "isofuse/c_api.h"
#include "tests/engine/engine_test.h"
#include "tests/support/retrieval_fixtures.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using Texts = std::vector<std::string>;

void ExpectVectors(const Embeddings& got, const nlohmann::json& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) {
    const std::vector<double> theirs = expected[i];
    ASSERT_EQ(got[i].size(), theirs.size());
    const auto dot = [](const auto& a, const auto& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    const double length = std::sqrt(dot(got[i], got[i]));
    const double their_length = std::sqrt(dot(theirs, theirs));
    EXPECT_GT(dot(got[i], theirs) / length / their_length, 0.99999) << "text " << i;
    EXPECT_NEAR(length / their_length, 1, 1e-3) << "text " << i;
  }
}

void ExpectScores(const Result<Relevance>& got, const nlohmann::json& expected) {
  EXPECT_THAT(Must(got).scores, Pointwise(FloatNear(4e-3), expected.get<std::vector<float>>()));
}

// The folder's, for a GGUF file too.
const nlohmann::json& RetrievedBy(const std::filesystem::path& name) {
  return Retrieved().at(name.stem().string());
}

Model OnTheCpu(const std::filesystem::path& name, LoadOptions options = {}) {
  options.backend = "cpu";
  options.threads = 1;
  return Must(Model::Load(RetrievalModel(name), options));
}

// Of 0 to 11 words.
Texts MixedTexts(size_t count) {
  const std::string words = LongText();
  Texts texts;
  for (size_t i = 0; i < count; ++i) texts.push_back(words.substr(i * 7 % 500, i * 29 % 60));
  return texts;
}

TEST_P(EngineTest, EmbeddersAgreeWithSentenceTransformers) {
  const Texts texts = ShortTexts();
  for (const std::string name : {"bert", "bert.gguf", "qwen3-embedder", "qwen3-embedder.gguf"}) {
    SCOPED_TRACE(name);
    const bool folder = !name.ends_with(".gguf");  // A GGUF holds neither limit nor prompts.
    const Model model = Load(RetrievalModel(name), {.context = folder ? 0 : 72});
    const nlohmann::json& expected = RetrievedBy(name);
    EXPECT_EQ(model.info().embedding_size, 64);
    ExpectVectors(Must(model.Embed(texts)), expected["plain"]);
    const EmbedOptions query =
        folder ? EmbedOptions{.prompt_name = "query"} : EmbedOptions{.prompt = "query: "};
    ExpectVectors(Must(model.Embed(std::span(texts).first(2), query)), expected["query"]);
    ExpectVectors(Must(model.Embed(Texts{LongText()}, {.truncate = true})), expected["truncated"]);
    if (Effort(0, 1) == 1) return;  // Each model costs an emulated GPU seconds of compiling.
  }
  ExpectVectors(Must(Load(RetrievalModel("bert"), {.fusion = false}).Embed(texts)),
                RetrievedBy("bert")["plain"]);
}

TEST_P(EngineTest, RerankersAgreeWithSentenceTransformers) {
  const Texts texts = ShortTexts();
  const std::string text = LongText();
  for (const char* name : {"bert-reranker", "xlmr-reranker", "xlmr-reranker.gguf", "qwen3-reranker",
                           "qwen3-reranker.gguf"}) {
    SCOPED_TRACE(name);
    const Model model = Load(RetrievalModel(name));
    const nlohmann::json& expected = RetrievedBy(name);
    ExpectScores(model.Rerank(SampleQuery(), texts), expected["plain"]);
    if (Effort(0, 1) == 1) return;
    ExpectScores(model.Rerank(SampleQuery(), Texts{texts[0]}, {.prompt = "Find it"}),
                 expected["instructed"]);
    ExpectScores(model.Rerank(SampleQuery(), Texts{text}, {.truncate = true}),
                 expected["truncated"]);
    if (!expected.contains("long_query")) continue;
    ExpectScores(model.Rerank(text, Texts{texts[0], text.substr(0, 600), text}, {.truncate = true}),
                 expected["long_query"]);
  }
}

TEST_P(EngineTest, AVectorsBitsDoNotDependOnItsCompany) {
  const Texts texts = MixedTexts(Effort(200, 70));
  for (const char* name : {"bert", "qwen3-embedder"}) {
    const Model model = Load(RetrievalModel(name));
    const Embeddings together = Must(model.Embed(texts));
    EXPECT_LT(model.statistics().steps, texts.size() / 2);
    EXPECT_EQ(model.statistics().computed_tokens + model.statistics().shared_tokens,
              together.tokens);
    EXPECT_EQ(model.statistics().cache_tokens_in_use, 0);

    const Model cramped =
        Load(RetrievalModel(name), {.threads = 2, .cache_tokens = 72, .prefill_chunk = 7});
    const auto embed_every = [&](size_t stride) {
      for (size_t i = 0; i < texts.size(); i += stride)
        EXPECT_EQ(Bits(Must(cramped.Embed({&texts[i], 1})).values), Bits(together[i])) << name << i;
    };
    auto other_caller = std::async(std::launch::async, embed_every, Effort(7, 31));
    embed_every(Effort(5, 67));
    other_caller.get();
  }
}

TEST_P(EngineTest, AScoresBitsDoNotDependOnItsCompany) {
  const Texts texts = MixedTexts(Effort(40, 4));
  for (const char* name : {"bert-reranker", "qwen3-reranker"}) {
    const Model model = Load(RetrievalModel(name));
    const std::vector<float> together = Must(model.Rerank("use", texts)).scores;
    for (size_t i = 3; i < texts.size(); i += 6) {
      EXPECT_EQ(Bits(Must(model.Rerank("use", {&texts[i], 1})).scores), Bits({&together[i], 1}));
    }
    // Documents share the question's start, but an encoder's keys depend on what follows them.
    EXPECT_EQ(model.statistics().shared_tokens > 0, model.info().generates);
  }
}

TEST(Retrieval, TokenizersGiveTheReferencesIds) {
  Texts texts = ShortTexts();
  texts.push_back(LongText());
  for (const std::filesystem::path name :
       {"bert", "bert.gguf", "xlmr-reranker", "xlmr-reranker.gguf"}) {
    const TextCodec codec = Must(TextCodec::Load(RetrievalModel(name)));
    for (size_t i = 0; i < texts.size(); ++i) {
      EXPECT_EQ(Must(codec.Encode(texts[i])),
                Retrieved()["tokens"][name.stem().string()][i].get<Tokens>())
          << name << ": " << texts[i];
    }
  }
}

TEST(Retrieval, MarkersInATextStayText) {
  // BERT puts text in lower case, and only the upper case spells the marker.
  const Embeddings both = Must(OnTheCpu("bert").Embed(Texts{"a [SEP] b", "a [sep] b"}));
  EXPECT_EQ(Bits(both[0]), Bits(both[1]));
  for (const auto& [name, marker] :
       {std::pair{"xlmr-reranker", "</s>"}, {"qwen3-reranker", "<|im_end|>"}}) {
    const Model model = OnTheCpu(name);
    const int64_t empty = Must(model.Rerank("", Texts{""})).tokens;
    EXPECT_GT(Must(model.Rerank("", Texts{marker})).tokens, empty + 2) << name;
    EXPECT_GT(Must(model.Rerank(marker, Texts{""})).tokens, empty + 2) << name;
  }
}

TEST(Retrieval, WhatIsTooLongIsRefusedBeforeAnyWork) {
  Texts texts = MixedTexts(300);
  texts.push_back(LongText());
  const Model model = OnTheCpu("bert");
  EXPECT_THAT(Refusal(model.Embed(texts)), HasSubstr("text 300: it has more than the 72 tokens"));
  EXPECT_EQ(model.statistics().steps, 0);
  for (const char* name : {"bert-reranker", "qwen3-reranker"}) {
    EXPECT_THAT(Refusal(OnTheCpu(name).Rerank("a", texts)), HasSubstr("document 300: it has more"));
    EXPECT_THAT(Refusal(OnTheCpu(name).Rerank(LongText(), Texts{"a"})), HasSubstr("the query"));
  }
}

TEST(Retrieval, OnlyTheStartOfAHugeTextIsRead) {
  Texts huge = {LongText()};
  while (huge[0].size() < 1 << 20) huge[0] += huge[0];
  huge[0] += "\xff";
  const Model model = OnTheCpu("bert");
  EXPECT_THAT(Refusal(model.Embed(huge)), HasSubstr("more than the 72 tokens"));
  ExpectVectors(Must(model.Embed(huge, {.truncate = true})), RetrievedBy("bert")["truncated"]);
}

TEST(Retrieval, OptionsShapeTheVector) {
  const Model model = OnTheCpu("bert");
  const Texts text = {ShortTexts()[0]};
  const std::vector<double> whole = RetrievedBy("bert")["plain"][0];
  std::vector<double> start(whole.begin(), whole.begin() + 10);
  const double length =
      std::sqrt(std::inner_product(start.begin(), start.end(), start.begin(), 0.0));
  for (double& number : start) number /= length;
  ExpectVectors(Must(model.Embed(text, {.dimensions = 10})), nlohmann::json::array({start}));
  EXPECT_GT(std::abs(Must(model.Embed(text, {.normalize = false})).values[0]),
            2 * std::abs(whole[0]));

  const std::vector<Tokens> ids = {Retrieved()["tokens"]["bert"][0].get<Tokens>()};
  EXPECT_EQ(Bits(Must(model.EmbedTokens(ids)).values), Bits(Must(model.Embed(text)).values));
  EXPECT_EQ(Must(model.Embed({})).size(), 0);
}

TEST(Retrieval, ProgressIsReportedAndACallCanBeStopped) {
  const Model model = OnTheCpu("bert");
  const Texts texts = MixedTexts(200);
  std::vector<size_t> reports;
  Must(model.Embed(texts, {.on_progress = [&](size_t done) { reports.push_back(done); }}));
  EXPECT_GT(reports.size(), 2);
  EXPECT_TRUE(std::ranges::is_sorted(reports));
  EXPECT_EQ(reports.back(), texts.size());

  std::stop_source stop;
  const auto stopped = model.Embed(
      texts, {.stop_token = stop.get_token(), .on_progress = [&](size_t) { stop.request_stop(); }});
  ASSERT_FALSE(stopped.ok());
  EXPECT_EQ(stopped.error().code(), ErrorCode::kCancelled);
  EXPECT_EQ(model.statistics().cache_tokens_in_use, 0);
}

TEST(Retrieval, MistakesAreNamed) {
  const Model model = OnTheCpu("bert");
  const Texts a = {"a"};
  EXPECT_THAT(Refusal(model.Embed(Texts{"a", "\xff"})), HasSubstr("text 1: "));
  EXPECT_THAT(Refusal(model.Embed(a, {.prompt_name = "q"})), HasSubstr(R"("passage", "query")"));
  EXPECT_THAT(Refusal(model.Embed(a, {.prompt = "", .prompt_name = "query"})),
              HasSubstr("not both"));
  EXPECT_THAT(Refusal(model.Embed(a, {.prompt = LongText()})), HasSubstr("leaves no room"));
  EXPECT_THAT(Refusal(model.Embed(a, {.dimensions = 65})), HasSubstr("from 1 to 64"));
  EXPECT_THAT(Refusal(model.EmbedTokens(std::vector<Tokens>{{-1}})), HasSubstr("token id -1"));
  EXPECT_THAT(Refusal(model.EmbedTokens(std::vector<Tokens>(1))), HasSubstr("no tokens"));
  EXPECT_THAT(Refusal(OnTheCpu("bert", {.context = 2}).Embed(a)), HasSubstr("leaves no room"));

  EXPECT_THAT(Refusal(model.Rerank("a", a)), HasSubstr("an embedder, not a reranker"));
  EXPECT_THAT(Refusal(OnTheCpu("bert-reranker").Embed(a)), HasSubstr("not an embedder"));
  EXPECT_THAT(Refusal(OnTheCpu("../models/llama").Embed(a)), HasSubstr("a language model"));
  EXPECT_THAT(Refusal(model.StartSession()), HasSubstr("Model::Embed"));
  EXPECT_THAT(Refusal(model.StartChat()), HasSubstr("Model::Embed"));
  EXPECT_THAT(Refusal(model.GenerateBatch(std::vector<Request>{{{1}}})[0]),
              HasSubstr("Model::Embed"));
}

TEST(Retrieval, TheCApiGivesTheSameBits) {
  const std::array texts = {"a b", "c"};
  const std::array<size_t, 2> lengths = {1, 1};
  const isofuse_load_options cpu = {.size = sizeof(cpu), .backend = "cpu", .threads = 1};
  isofuse_model* model = nullptr;
  ASSERT_EQ(isofuse_model_load(RetrievalModel("bert").c_str(), &cpu, &model), nullptr);
  EXPECT_EQ(isofuse_model_embedding_size(model), 64);
  const isofuse_embed_options options = {
      .size = sizeof(options), .prompt_name = "query", .normalize = -1, .dimensions = 9};
  float* vectors = nullptr;
  size_t dimensions = 0;
  ASSERT_EQ(isofuse_embed(model, texts.data(), lengths.data(), 2, &options, &vectors, &dimensions),
            nullptr);
  const EmbedOptions same = {.prompt_name = "query", .normalize = false, .dimensions = 9};
  EXPECT_EQ(Bits({vectors, 2 * dimensions}),
            Bits(Must(OnTheCpu("bert").Embed(Texts{"a", "c"}, same)).values));
  isofuse_free(vectors);
  isofuse_model_free(model);

  ASSERT_EQ(isofuse_model_load(RetrievalModel("bert-reranker").c_str(), &cpu, &model), nullptr);
  std::array<float, 2> scores{};
  ASSERT_EQ(isofuse_rerank(model, "q", texts.data(), nullptr, 2, nullptr, scores.data()), nullptr);
  EXPECT_EQ(Bits(scores),
            Bits(Must(OnTheCpu("bert-reranker").Rerank("q", Texts{"a b", "c"})).scores));
  isofuse_model_free(model);
}

class EditedRetriever : public ::testing::Test {
 protected:
  void Copy(const char* name) const {
    std::filesystem::copy(RetrievalModel(name), scratch_.path(),
                          std::filesystem::copy_options::recursive |
                              std::filesystem::copy_options::overwrite_existing);
  }
  void Write(const char* file, const std::string& text) const { scratch_.Write(file, text); }
  void Patch(const char* file, const char* json) const {
    nlohmann::json settings = nlohmann::json::parse(ReadBytes(scratch_.path() / file));
    settings.merge_patch(nlohmann::json::parse(json));
    Write(file, settings.dump());
  }
  std::string Bytes(const char* file) const { return ReadBytes(scratch_.path() / file); }
  Result<Model> Load() const {
    return Model::Load(scratch_.path(), {.backend = "cpu", .threads = 1});
  }

 private:
  ScratchFolder scratch_;
};

TEST_F(EditedRetriever, EveryPoolingCanLeaveOutThePrompt) {
  Copy("bert");
  Patch("config_sentence_transformers.json", R"({"default_prompt_name": "query"})");
  const auto embed = [&](nlohmann::json pooling) {
    pooling["include_prompt"] = false;
    Write("1_Pooling/config.json", pooling.dump());
    return Must(Must(Load()).Embed(Texts{ShortTexts()[0]}, {.normalize = false}));
  };
  const nlohmann::json& expected = Retrieved()["poolings"];
  ASSERT_EQ(expected.size(), 6);
  for (const auto& [mode, vectors] : expected.items()) {
    SCOPED_TRACE(mode);
    ExpectVectors(embed({{"pooling_mode", mode}}), vectors);
  }
  ExpectVectors(embed({{"pooling_mode_cls_token", true}, {"pooling_mode_mean_tokens", false}}),
                expected["cls"]);
}

TEST_F(EditedRetriever, OlderFilesSetTheLimitAndTheCase) {
  Copy("qwen3-embedder");
  Write("sentence_bert_config.json", R"({"max_seq_length": 20, "do_lower_case": true})");
  const Model model = Must(Load());
  EXPECT_EQ(model.info().context, 20);
  const Embeddings both = Must(model.Embed(Texts{"CAFÉ", "café"}));
  EXPECT_EQ(Bits(both[0]), Bits(both[1]));
}

TEST_F(EditedRetriever, ARerankersOwnTemplateIsUsed) {
  Copy("qwen3-reranker");
  Copy("pair-template");
  ExpectScores(Must(Load()).Rerank(SampleQuery(), ShortTexts()), Retrieved()["pair-template"]);
  Write("chat_template.jinja", "{{ messages[0].content }}");
  EXPECT_THAT(Refusal(Must(Load()).Rerank("a", ShortTexts())),
              HasSubstr("no place for a document"));
  Patch("1_LogitScore/config.json", R"({"true_token_id": 9999})");
  EXPECT_THAT(Refusal(Load()), HasSubstr("token 9999"));
}

TEST_F(EditedRetriever, WhatIsUnsupportedOrBrokenIsNamed) {
  for (const auto& [file, patch, cause] : std::vector<std::array<const char*, 3>>{
           {"config.json", R"({"hidden_act": "relu"})", R"(hidden_act "relu")"},
           {"config.json", R"({"position_embedding_type": "relative_key"})", "relative_key"},
           {"config.json", R"({"num_hidden_layers": 3})",
            R"(layer.2.attention.self.query.weight" is missing)"},
           {"config.json", R"({"num_hidden_layers": 1})", "is left over"},
           {"config.json", R"({"type_vocab_size": 3})", "token_type_embeddings.weight\" is 2 x 64"},
           {"1_Pooling/config.json", R"({"pooling_mode": ["cls", "max"]})", "several kinds"},
           {"config_sentence_transformers.json", R"({"default_prompt_name": "x"})",
            R"(no prompt "x")"},
           {"modules.json",
            R"([{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}])",
            "models.Dense"},
           {"modules.json", R"([{"type": "sentence_transformers.models.Pooling", "path": "../a"}])",
            "not a name in this folder"}}) {
    Copy("bert");
    Patch(file, patch);
    EXPECT_THAT(Refusal(Load()), HasSubstr(cause));
  }
  Copy("xlmr-reranker");
  Write("modules.json", "[]");
  Patch("tokenizer.json", R"({"normalizer": {"precompiled_charsmap": "AAQAAA=="}})");
  EXPECT_THAT(Refusal(Must(Load()).Rerank("a", ShortTexts())),
              HasSubstr("character map is damaged"));
}

TEST_F(EditedRetriever, DamagedWeightsGiveNoVector) {
  Copy("bert");
  const std::string weights = Bytes("model.safetensors");
  const size_t kept = weights.size() / 2;
  Write("model.safetensors", weights.substr(0, kept) + std::string(weights.size() - kept, '\xff'));
  EXPECT_THAT(Refusal(Must(Load()).Embed(ShortTexts())), HasSubstr("not finite"));
}

}  // namespace
}  // namespace isofuse::testing
