// Recurrent state cannot be cut back, so what a chat costs depends on where its checkpoints are.
#include <nlohmann/json.hpp>

#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

// Like Qwen3.5's, it opens an answer with tokens that later turns leave out.
constexpr const char* kRewritingTemplate =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n<think>\n";

// A model with delta nets and a token for each character.
class RecurrentFolder : public Scratch {
 public:
  RecurrentFolder() : Scratch("qwen35") {
    nlohmann::json vocabulary;
    nlohmann::json added;
    for (const char* marker : {"<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>"}) {
      added.push_back({{"id", added.size()}, {"content", marker}, {"special", true}});
      vocabulary.emplace(marker, vocabulary.size());
    }
    for (const char* blank : {"Ċ", "Ġ"}) vocabulary.emplace(blank, vocabulary.size());
    for (char letter = '!'; letter <= 'z'; ++letter)
      vocabulary.emplace(std::string(1, letter), vocabulary.size());
    const nlohmann::json model = {
        {"type", "BPE"}, {"vocab", vocabulary}, {"merges", nlohmann::json::array()}};
    nlohmann::json tokenizer =
        nlohmann::json::parse(ReadBytes(FixtureModel("llama") / "tokenizer.json"));
    tokenizer.update({{"added_tokens", added}, {"model", model}});
    Write("tokenizer.json", tokenizer.dump());
  }
};

std::vector<std::string> RewritingTemplates() {
  std::vector<std::string> templates = {kRewritingTemplate};
  if (const auto data = ThirdPartyData())
    templates.push_back(ReadBytes(*data / "templates" / "Qwen3.5-4B.jinja"));
  return templates;
}

// Returns the number of tokens that the turn computed.
int64_t CostOfTurn(const Model& model, Chat& chat, const std::string& text, int answer_tokens) {
  GenerateOptions options = Sampled(answer_tokens);
  for (TokenId marker = 0; marker < 4; ++marker) options.logit_bias[marker] = -100;
  const int64_t before = model.statistics().computed_tokens;
  Must(chat.Send(text, options).Collect());
  return model.statistics().computed_tokens - before;
}

TEST_P(EngineTest, ARecurrentChatComputesLittleMoreThanItsLastAnswerAgain) {
  constexpr int kAnswer = 20;
  constexpr int kMessage = 15;
  const RecurrentFolder folder;
  for (const std::string& source : RewritingTemplates()) {
    const Model model = Load(folder.path());
    Chat chat = Must(model.StartChat({.format = {.chat_template = source}}));
    int64_t cost = 0;
    for (char turn = 'a'; turn < 'a' + 10; ++turn)
      cost = CostOfTurn(model, chat, std::string(kMessage, turn), kAnswer);
    EXPECT_GT(chat.tokens().size(), 500);
    EXPECT_LE(cost, 2 * kAnswer + kMessage + 96);
  }
}

TEST_P(EngineTest, RecurrentChatsOfOneScopeComputeTheirSystemMessageOnce) {
  const RecurrentFolder folder;
  for (const std::string& source : RewritingTemplates()) {
    const Model model = Load(folder.path());
    const ChatOptions options = {
        .system = std::string(400, 's'), .format = {.chat_template = source}, .cache_scope = "all"};
    Chat first = Must(model.StartChat(options));
    Chat second = Must(model.StartChat(options));
    EXPECT_GT(CostOfTurn(model, first, std::string(150, 'a'), 4), 550);
    EXPECT_LT(CostOfTurn(model, second, "b", 4), 64);

    const Model cold = Load(folder.path());
    Chat alone = Must(cold.StartChat(options));
    CostOfTurn(cold, alone, "b", 4);
    EXPECT_EQ(Copy(second.tokens()), Copy(alone.tokens()));
  }
}

}  // namespace
}  // namespace isofuse::testing
