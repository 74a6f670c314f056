// Each host allocation of a call fails in turn. The call then gives its usual result or says that
// memory ran out; it throws nothing, changes nothing and leaks nothing.
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tests/support/failing_allocator.h"
#include "tests/support/paths.h"
#include "tests/support/results.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

const LoadOptions kSmall{.backend = "cpu", .threads = 2, .context = 128, .cache_tokens = 256};
const LoadOptions kShortTexts{.backend = "cpu", .threads = 2};
const GenerateOptions kShort{.max_tokens = 3, .temperature = 1, .repetition_penalty = 1.1F};

// Gives what `call` returns when its allocation number `place` fails; nothing if it makes fewer.
template <typename Call>
auto FailingAt(int64_t place, const Call& call) -> std::optional<decltype(call())> {
  const FailingAllocation failing(place);
  auto outcome = call();
  if (!FailingAllocation::Happened()) return std::nullopt;
  if (!outcome.ok()) {
    EXPECT_EQ(outcome.error().code(), ErrorCode::kOutOfMemory)
        << "at " << place << ": " << outcome.error().message();
  }
  return outcome;
}

// Calls `trial` with each place until it returns false, on one model, which then has to leave
// nothing behind.
template <typename Trial>
void ForEachPlace(const std::filesystem::path& path, const Trial& trial,
                  const LoadOptions& options = kSmall) {
  // What is made once for the process is no leak.
  trial(Must(Model::Load(path, options)), INT32_MAX);
  const int64_t before = LiveAllocations();
  int64_t place = 0;
  for (const Model model = Must(Model::Load(path, options)); trial(model, place); ++place) {
    ASSERT_FALSE(::testing::Test::HasFailure()) << "at " << place;
    ASSERT_EQ(model.statistics().cache_tokens_in_use, 0) << "at " << place;
  }
  EXPECT_GT(place, 3);
  EXPECT_EQ(LiveAllocations(), before);
}

std::string Answer(const Model& model, const GenerateOptions& options = kShort) {
  return Must(Must(model.StartChat()).Send("Hi", options).Collect()).text;
}

class AllocationTest : public ::testing::Test {
 protected:
  void ExpectTurnsSurvive(const GenerateOptions& options, const LoadOptions& load = kSmall) {
    const std::string expected = Answer(Must(Model::Load(path_, kSmall)), options);
    ForEachPlace(
        path_,
        [&](const Model& model, int64_t place) {
          Chat chat = Must(model.StartChat());
          const auto turn = [&] { return chat.Send("Hi", options).Collect(); };
          const auto outcome = FailingAt(place, turn);
          if (!outcome) return false;
          EXPECT_EQ(chat.messages().size(), outcome->ok() ? 2 : 0);
          EXPECT_EQ(Must(outcome->ok() ? *outcome : turn()).text, expected);
          return true;
        },
        load);
  }

  const std::filesystem::path path_ = Fixtures() / "models/llama";
  const ScratchFolder scratch_;
};

// The cost is the square of the thousands of places, so by default it tries a sample.
TEST_F(AllocationTest, Loading) {
  const int stride = std::getenv("ISOFUSE_EVERY_ALLOCATION") != nullptr ? 1 : 11;
  for (const char* name : {"models/llama", "models/llama-q4_k_m.gguf"}) {
    const std::filesystem::path path = Fixtures() / name;
    const std::string expected = Answer(Must(Model::Load(path, kSmall)));
    const int64_t before = LiveAllocations();
    for (int64_t place = 0;; place += stride) {
      const auto model = FailingAt(place, [&] { return Model::Load(path, kSmall); });
      if (!model) break;
      EXPECT_TRUE(!model->ok() || Answer(**model) == expected);
      ASSERT_FALSE(HasFailure()) << "at " << place;
    }
    EXPECT_EQ(LiveAllocations(), before);
  }
}

TEST_F(AllocationTest, LoadingAnAdapter) {
  const int stride = std::getenv("ISOFUSE_EVERY_ALLOCATION") != nullptr ? 1 : 29;
  const std::filesystem::path path = Fixtures() / "models/qwen2-q8_0.gguf";
  LoadOptions options = kSmall;
  options.lora = Fixtures() / "models/adapters/qwen2";
  const auto load = [&] { return Model::Load(path, options); };
  Must(load());
  const int64_t before = LiveAllocations();
  for (int64_t place = 0; FailingAt(place, load); place += stride) ASSERT_FALSE(HasFailure());
  EXPECT_EQ(LiveAllocations(), before);
}

TEST_F(AllocationTest, AChatTurn) { ExpectTurnsSurvive(kShort); }

TEST_F(AllocationTest, ATurnWithADraft) {
  LoadOptions load = kSmall;
  load.draft = path_;
  ExpectTurnsSurvive(kShort, load);
}

TEST_F(AllocationTest, ASchema) {
  GenerateOptions options = kShort;
  options.json_schema = R"({"properties": {"a": {"enum": [1, "b"]}}, "required": ["a"]})";
  ExpectTurnsSurvive(options);
}

TEST_F(AllocationTest, ABatch) {
  const std::vector<Request> requests{{{5, 6, 7}, kShort}, {{5, 6, 8, 9}, kShort}};
  const std::vector expected = Must(Model::Load(path_, kSmall)).GenerateBatch(requests);
  ForEachPlace(path_, [&](const Model& model, int64_t place) {
    std::vector<Result<Completion>> outcomes;
    {
      // The first is that of the outcomes themselves.
      const FailingAllocation failing(place + 1);
      outcomes = model.GenerateBatch(requests);
      if (!FailingAllocation::Happened()) return false;
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_TRUE(outcomes[i].ok() ? outcomes[i]->tokens == expected[i]->tokens
                                   : outcomes[i].error().code() == ErrorCode::kOutOfMemory);
    }
    return true;
  });
}

TEST_F(AllocationTest, Embedding) {
  const std::filesystem::path path = Fixtures() / "retrieval/qwen3-embedder";
  const std::vector<std::string> texts = {"a", "b c"};
  const std::vector<float> expected = Must(Must(Model::Load(path, kSmall)).Embed(texts)).values;
  ForEachPlace(path, [&](const Model& model, int64_t place) {
    const auto outcome = FailingAt(place, [&] { return model.Embed(texts); });
    if (outcome) {
      EXPECT_EQ(Must(outcome->ok() ? *outcome : model.Embed(texts)).values, expected);
    }
    return outcome.has_value();
  });
}

TEST_F(AllocationTest, Reranking) {
  const std::filesystem::path path = Fixtures() / "retrieval/bert-reranker";
  const std::vector<std::string> texts = {"a", "b c"};
  const std::vector<float> expected =
      Must(Must(Model::Load(path, kShortTexts)).Rerank("q", texts)).scores;
  ForEachPlace(
      path,
      [&](const Model& model, int64_t place) {
        const auto outcome = FailingAt(place, [&] { return model.Rerank("q", texts); });
        if (outcome) {
          EXPECT_EQ(Must(outcome->ok() ? *outcome : model.Rerank("q", texts)).scores, expected);
        }
        return outcome.has_value();
      },
      kShortTexts);
}

TEST_F(AllocationTest, SavingKeepsTheEarlierFile) {
  const std::filesystem::path file = scratch_.path() / "chat";
  ForEachPlace(path_, [&](const Model& model, int64_t place) {
    Chat chat = Must(model.StartChat());
    Must(chat.Save(file));
    Must(chat.Send("Hi", kShort).Collect());
    const auto saved = FailingAt(place, [&] { return chat.Save(file); });
    if (!saved) return false;
    EXPECT_EQ(Must(model.RestoreChat(file)).messages().size(), saved->ok() ? 2 : 0);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch_.path()), {}), 1);
    return true;
  });
}

TEST_F(AllocationTest, Restoring) {
  const std::filesystem::path file = scratch_.path() / "chat";
  std::string expected;
  {
    Chat chat = Must(Must(Model::Load(path_, kSmall)).StartChat());
    Must(chat.Send("Hi", kShort).Collect());
    Must(chat.Save(file));
    expected = Must(chat.Send("More", kShort).Collect()).text;
  }
  ForEachPlace(path_, [&](const Model& model, int64_t place) {
    const auto restore = [&] { return model.RestoreChat(file); };
    auto outcome = FailingAt(place, restore);
    if (!outcome) return false;
    Chat chat = Must(outcome->ok() ? *std::move(outcome) : restore());
    EXPECT_EQ(Must(chat.Send("More", kShort).Collect()).text, expected);
    return true;
  });
}

}  // namespace
}  // namespace isofuse::testing
