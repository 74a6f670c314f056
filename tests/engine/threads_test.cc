// Many threads and many sessions on one model.
#include <malloc.h>

#include <mutex>
#include <random>
#include <thread>

#include "tests/engine/engine_test.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

constexpr int kThreads = 16;
constexpr int kReplyTokens = 24;

// One stop source for each thread, which any other may trigger.
class StopSources {
 public:
  std::stop_token Renew(int thread) {
    const std::lock_guard lock(mutex_);
    sources_[thread] = {};
    return sources_[thread].get_token();
  }

  void Trigger(int thread) {
    const std::lock_guard lock(mutex_);
    sources_[thread].request_stop();
  }

 private:
  std::mutex mutex_;
  std::stop_source sources_[kThreads];
};

struct Exercise {
  Tokens prompt;
  std::vector<ScoredToken> answer;
};

// Reads part of an answer, then finishes it in a fork or a snapshot of the session.
void Interrupt(const Model& model, const Exercise& exercise, std::stop_token stop_token,
               std::mt19937& random) {
  Session session = SessionWith(model, exercise.prompt);
  GenerateOptions options = Sampled(kReplyTokens);
  options.stop_token = std::move(stop_token);
  options.speculate = 2;
  Reply reply = session.Generate(options);
  for (int wanted = random() % 30; wanted > 0; --wanted) reply.Next();
  reply.Cancel();
  std::vector<ScoredToken> answer = Must(reply.Collect()).tokens;

  if (random() % 8 == 0) {
    const ScratchFolder folder;
    Must(session.Save(folder.path() / "session"));
    session = Must(model.RestoreSession(folder.path() / "session"));
  } else {
    session = Must(session.Fork());
  }
  const Completion rest = Must(session.Generate(Sampled(kReplyTokens - answer.size())).Collect());
  answer.insert(answer.end(), rest.tokens.begin(), rest.tokens.end());
  EXPECT_EQ(answer, exercise.answer);
}

TEST_P(EngineTest, SixteenThreadsCreateCancelAndDestroySessions) {
  std::vector<Exercise> exercises;
  const Model lone = Load(kIdModel);
  for (int i = 0; i < 8; ++i) {
    const Tokens prompt = RandomTokens(10 + 12 * i, i % 3);
    exercises.push_back({prompt, Complete(lone, prompt, Sampled(kReplyTokens)).tokens});
  }

  const Model model =
      Load(kIdModel, {.threads = 2, .context = 128, .cache_tokens = 512, .prefill_chunk = 48});
  const int rounds = Effort(8, 2);
  StopSources sources;
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      std::mt19937 random(thread);
      for (int round = 0; round < rounds; ++round) {
        sources.Trigger(random() % kThreads);
        Interrupt(model, exercises[random() % exercises.size()], sources.Renew(thread), random);
        EXPECT_LE(model.statistics().cache_tokens_in_use, 512);
      }
    });
  }
  threads.clear();
  const ModelStatistics statistics = model.statistics();
  EXPECT_EQ(statistics.cache_tokens_in_use, 0);
  EXPECT_LT(statistics.steps, kThreads * rounds * kReplyTokens);  // Steps were shared.
}

TEST_P(EngineTest, MemoryIsFlatOverTenThousandSessions) {
  const Model model = Load("mistral", {.context = 256});
  const auto churn = [&](int first, int end) {
    for (int i = first; i < end; ++i) {
      Session session = SessionWith(model, RandomTokens(i % 50 == 0 ? 40 : 1, i));
      EXPECT_TRUE(session.Generate(Sampled(i % 10 == 0 ? 5 : 1)).Next());
    }
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd + model.statistics().peak_device_bytes;
  };
  const int sessions = Effort(10'000, 500);
  const size_t warm = churn(0, sessions / 10);
  EXPECT_LT(churn(sessions / 10, sessions), warm + 16'000);  // Under two bytes a session.
  EXPECT_EQ(model.statistics().cache_tokens_in_use, 0);
}

}  // namespace
}  // namespace isofuse::testing
