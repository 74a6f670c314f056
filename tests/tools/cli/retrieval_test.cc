// run-model embed and rerank, and the server's endpoints for them.
#include "absl/strings/escaping.h"
#include "tests/support/retrieval_fixtures.h"
#include "tests/tools/cli/server.h"

namespace isofuse::testing {
namespace {

using Numbers = std::vector<float>;

auto IsNear(const nlohmann::json& expected) {
  return ::testing::Pointwise(::testing::FloatNear(2e-3), expected.get<Numbers>());
}

Words OnCpu(const char* model) { return {RetrievalModel(model), "--backend", "cpu"}; }

TEST_F(ToolTest, EmbedWritesAVectorForEachText) {
  const Words embed = Words{"embed"} + OnCpu("bert");
  const nlohmann::json& expected = Retrieved()["bert"];
  const std::string text = ShortTexts()[1];
  const nlohmann::json alone = RunJson(embed, text);
  EXPECT_THAT(alone["embedding"].get<Numbers>(), IsNear(expected["plain"][1]));
  EXPECT_THAT(
      RunJson(embed + Words{"-p", text, "--prompt-name", "query"})["embedding"].get<Numbers>(),
      IsNear(expected["query"][1]));
  const Words many = {"--json", "--texts", Write("texts.json", Retrieved()["texts"].dump())};
  EXPECT_EQ(Lines(Run(embed + many).out).at(1), alone);
  EXPECT_NE(RunJson(embed + Words{"--no-normalize"}, text), alone);
  EXPECT_EQ(
      std::ranges::count(Run(embed + Words{"--token-ids", "2,9,3", "--dimensions", "5"}).out, ' '),
      4);

  ExpectRefusal(embed + Words{"-p", LongText()}, 1, "--truncate");
  EXPECT_THAT(RunJson(embed + Words{"--truncate"}, LongText())["embedding"].get<Numbers>(),
              IsNear(expected["truncated"][0]));
  ExpectRefusal(OnCpu("bert") + Words{"-p", "a"}, 1, "run-model embed");
}

TEST_F(ToolTest, RerankWritesLogitsInInputOrder) {
  const Words rerank =
      Words{"rerank"} + OnCpu("bert-reranker") + Words{"-p", SampleQuery(), "--documents"};
  const std::string documents = Write("documents.json", Retrieved()["texts"].dump());
  EXPECT_THAT(RunJson(rerank + Words{documents})["scores"].get<Numbers>(),
              IsNear(Retrieved()["bert-reranker"]["plain"]));
  ExpectRefusal(rerank + Words{Write("bad.json", R"(["a", 1])")}, 1, "a JSON array of strings");
}

TEST_F(ServerTest, EmbeddingsAreOpenAis) {
  constexpr const char* kPath = "/v1/embeddings";
  Serve(OnCpu("bert"));
  const nlohmann::json all = Post(kPath, {{"model", "any"}, {"input", ShortTexts()}});
  const Numbers second = all["data"][1]["embedding"];
  EXPECT_THAT(second, IsNear(Retrieved()["bert"]["plain"][1]));
  EXPECT_EQ(all["data"][4]["index"], 4);

  const nlohmann::json& ids = Retrieved()["tokens"]["bert"][1];
  const nlohmann::json one = Post(kPath, {{"input", ids}, {"encoding_format", "base64"}});
  EXPECT_EQ(one["data"][0]["embedding"],
            absl::Base64Escape({reinterpret_cast<const char*>(second.data()), 4 * second.size()}));
  EXPECT_EQ(one["usage"]["prompt_tokens"], ids.size());
  EXPECT_EQ(Post(kPath, {{"input", "a"}, {"dimensions", 3}})["data"][0]["embedding"].size(), 3);
  EXPECT_EQ(Post(kPath, {{"input", LongText()}, {"truncate", true}})["usage"]["total_tokens"], 72);

  for (const auto& [body, cause] : std::vector<std::pair<nlohmann::json, std::string>>{
           {{{"input", LongText()}}, "more than the 72 tokens"},
           {{{"input", Words(2049, "a")}}, "from 1 to 2048"},
           {{{"input", Words()}}, "from 1 to 2048"},
           {{{"input", "a"}, {"dimensions", 0}}, "at least 1"},
           {{{"input", "a"}, {"encoding_format", "int8"}}, "encoding_format"},
           {{{"input", "a"}, {"input_type", "query"}}, "input_type"}}) {
    ExpectError(Request(kPath, body.dump()), 400, cause);
  }
  ExpectError(Request("/v1/rerank", R"({"query": "a", "documents": ["b"]})"), 400,
              "not a reranker");
  ExpectError(Request("/v1/completions", R"({"prompt": "a"})"), 400, "cannot complete text");
}

TEST_F(ServerTest, RerankGivesTheBestFirst) {
  constexpr const char* kPath = "/v1/rerank";
  Serve(OnCpu("xlmr-reranker"));
  const Numbers expected = Retrieved()["xlmr-reranker"]["plain"];
  const auto best = std::ranges::max_element(expected) - expected.begin();
  const nlohmann::json results = Post(kPath, {{"query", SampleQuery()},
                                              {"documents", ShortTexts()},
                                              {"top_n", 2},
                                              {"return_documents", true}})["results"];
  ASSERT_EQ(results.size(), 2);
  EXPECT_EQ(results[0]["index"], best);
  EXPECT_NEAR(results[0]["relevance_score"].get<float>(), expected[best], 2e-3);
  EXPECT_GT(results[0]["relevance_score"], results[1]["relevance_score"]);
  const nlohmann::json again = {{"query", SampleQuery()},
                                {"documents", nlohmann::json::array({results[0]["document"]})}};
  EXPECT_EQ(Post(kPath, again)["results"][0]["relevance_score"], results[0]["relevance_score"]);

  ExpectError(Request(kPath, R"({"documents": ["b"]})"), 400, "query");
  ExpectError(Request(kPath, R"({"query": "a", "documents": [{"title": "b"}]})"), 400, "documents");
  ExpectError(Request(kPath, R"({"query": "a", "documents": ["b"], "rank_fields": ["a"]})"), 400,
              "rank_fields");
}

}  // namespace
}  // namespace isofuse::testing
