// The same bits under random schedules. Larger runs are a matter of the environment:
//
//   ISOFUSE_SCHEDULES         how many schedules
//   ISOFUSE_LONGEST_CONTEXT   the context of an eighth of them
//   ISOFUSE_SCHEDULE_THREADS  how many run at once, each on a model of its own
//   ISOFUSE_SCHEDULE_MODEL    a fixture's name or an absolute path
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <future>
#include <iostream>
#include <optional>
#include <random>

#include "tests/engine/adversary.h"
#include "tests/engine/engine_test.h"
#include "tests/support/paths.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

int Setting(const char* name, int unset) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::stoi(value) : unset;
}

// Something that a session did after `tokens`, and the check that a lone session does the same.
struct Observation {
  Tokens tokens;
  std::function<void(Session& alone)> check;
};

// Random calls on up to 64 sessions. One thread makes them, so a seed always gives the same steps.
class Schedule {
 public:
  Schedule(Model model, uint32_t seed)
      : model_(std::move(model)), random_(seed), trunk_(RandomTokens(context())) {
    const int sequences = 1 + Below(1 << Below(7));
    for (int i = 0; i < sequences; ++i) slots_.push_back({NewSession()});
  }

  std::vector<Observation> Run() && {
    for (size_t turn = 0; turn < 12 + 3 * slots_.size(); ++turn) Act(AnySlot());
    for (Slot& slot : slots_) Read(slot, context());
    return std::move(observations_);
  }

 private:
  struct Slot {
    Session session;
    std::optional<Reply> reply;
    GenerateOptions options;
  };

  int context() const { return model_.info().context; }
  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int count) { return Below(count) == 0; }
  Slot& AnySlot() { return slots_[Below(slots_.size())]; }

  SessionOptions Scope() { return {.cache_scope = OneIn(8) ? "" : "all"}; }

  // All prompts start alike, and so can share pages.
  Session NewSession() {
    const int length = OneIn(4) ? context() - Below(60) : 1 + Below(std::min(context(), 100));
    Session session = Must(model_.StartSession(Scope()));
    Must(session.Append(std::span(trunk_).first(length)));
    return session;
  }

  // A repeated passage now and then gives speculation something to guess.
  Tokens MoreFor(const Session& session) {
    const int count = std::min<int>(Below(40), context() - session.tokens().size());
    const size_t period = OneIn(2) ? 1 + Below(4) : count;
    Tokens tokens = RandomTokens(count, random_());
    for (size_t i = period; i < tokens.size(); ++i) tokens[i] = tokens[i - period];
    return tokens;
  }

  GenerateOptions AnyOptions() {
    GenerateOptions options = Sampled(1 + Below(OneIn(4) ? 40 : 10), random_());
    options.temperature = 0.25f * static_cast<float>(Below(3) * Below(3));
    if (OneIn(6)) options.temperature = 10;  // Noise then makes most guesses right.
    if (OneIn(4)) options.top_k = 1 + Below(30);
    if (OneIn(4)) options.top_p = 0.9;
    if (OneIn(8)) options.top_logprobs = 2;
    if (OneIn(8)) options.frequency_penalty = -1;
    options.ignore_end_tokens = OneIn(2);
    options.speculate = OneIn(2) ? Below(9) : 0;
    return options;
  }

  void Act(Slot& slot) {
    Session& session = slot.session;
    if (slot.reply) {
      if (OneIn(6)) slot.reply->Cancel();
      return Read(slot, 1 + Below(20));
    }
    switch (Below(16)) {
      case 0:
        return Must(session.Append(MoreFor(session)));
      case 1:
        return Must(session.Rewind(1 + Below(session.tokens().size())));
      case 2:
        return Replace(AnySlot(), Must(session.Fork()));
      case 3:
        return Replace(slot, NewSession());
      case 4:
        Must(session.Save(folder_.path() / "session"));
        return Replace(AnySlot(), Must(model_.RestoreSession(folder_.path() / "session", Scope())));
      case 5:
      case 6:
        return ObserveLogits(session);
      case 7:
        return ObserveScores(session);
      case 8:
        return ObserveBatch(session);
      default:
        Must(session.Append(MoreFor(session)));
        slot.options = AnyOptions();
        slot.reply = session.Generate(slot.options);
    }
  }

  // A reply that is open on the old session stays open.
  static void Replace(Slot& slot, Session session) {
    if (!slot.reply) slot.session = std::move(session);
  }

  void Read(Slot& slot, int count) {
    if (!slot.reply) return;
    for (int i = 0; i < count; ++i) {
      if (slot.reply->Next()) continue;
      const Completion completion = Must(slot.reply->Collect());
      slot.reply.reset();
      return ObserveCompletion(slot.session.tokens(), slot.options, completion);
    }
  }

  // `tokens` end with the completion.
  void ObserveCompletion(std::span<const TokenId> tokens, GenerateOptions options,
                         const Completion& completion) {
    if (completion.finish_reason == FinishReason::kCancelled) {
      options.max_tokens = completion.tokens.size();
    }
    options.speculate = 0;
    observations_.push_back({Copy(tokens.first(tokens.size() - completion.tokens.size())),
                             [options, seen = completion.tokens](Session& alone) {
                               EXPECT_EQ(seen, Must(alone.Generate(options).Collect()).tokens);
                             }});
  }

  void ObserveLogits(Session& session) {
    observations_.push_back(
        {Copy(session.tokens()), [seen = Bits(Must(session.Logits()))](Session& alone) {
           EXPECT_EQ(seen, Bits(Must(alone.Logits())));
         }});
  }

  void ObserveScores(Session& session) {
    const Tokens before = Copy(session.tokens());
    const Tokens more = MoreFor(session);
    observations_.push_back({before, [more, seen = Must(session.Score(more))](Session& alone) {
                               EXPECT_EQ(seen, Must(alone.Score(more)));
                             }});
  }

  void ObserveBatch(const Session& session) {
    std::vector<Session> forks;
    for (int i = Below(4); i >= 0; --i) forks.push_back(Must(session.Fork()));
    std::vector<Request> requests;
    requests.reserve(forks.size());
    for (Session& fork : forks) requests.push_back({MoreFor(fork), AnyOptions(), &fork});
    const std::vector<Result<Completion>> outcomes = model_.GenerateBatch(requests);
    for (size_t i = 0; i < forks.size(); ++i) {
      ObserveCompletion(forks[i].tokens(), requests[i].options, Must(outcomes[i]));
    }
  }

  Model model_;
  std::mt19937 random_;
  Tokens trunk_;
  std::vector<Slot> slots_;
  ScratchFolder folder_;
  std::vector<Observation> observations_;
};

LoadOptions AnyLoadOptions(uint32_t seed, int longest_context) {
  std::mt19937 random(seed);
  const auto any_of = [&](const std::vector<int>& values) {
    return values[random() % values.size()];
  };
  const int context = seed % 8 == 0 ? longest_context : any_of({64, 100, 160, 290});
  // A long prompt in small chunks would take most of the time.
  const int least_chunk = context / 32;
  return {.threads = any_of({1, 1, 2}),
          .context = context,
          .cache_tokens = context + any_of({0, 100, 400, 8000}),
          .prefill_chunk = std::max(least_chunk, any_of({3, 7, 33, 64, 100, 512, 2048})),
          .share_prefixes = random() % 4 != 0};
}

// A model of another kind of state with as many tokens, if there is one.
std::string OtherDraftFor(const std::string& name) {
  if (name == "qwen3-f16.gguf") return "qwen2";
  if (name == "qwen35-q4_k_m.gguf") return "gemma3";
  return name == "gemma3" || name == "gemma2-q8_0.gguf" ? "qwen35" : name;
}

// Guesses come from an adversary, a draft that is always right, one that seldom is, or text lookup,
// in whose place Qwen3.5 has its heads. With four models, the first 16 loads have every pair.
Model LoadGuessing(const std::string& name, LoadOptions options, int load) {
  const std::filesystem::path models = Fixtures() / "models";
  const int source = (load + load / 4) % 4;
  if (source == 0) return LoadWithAdversary(models / name, options, load);
  if (source == 1) options.draft = models / name;
  if (source == 2) options.draft = models / OtherDraftFor(name);
  if (source >= 2 && name == "gemma4") options.draft = Fixtures() / "heads" / "gemma4-assistant";
  return Must(Model::Load(models / name, options));
}

struct Tally {
  void operator+=(const Tally& other) {
    checks += other.checks;
    steps += other.steps;
    evictions += other.evictions;
    shared_tokens += other.shared_tokens;
    accepted_tokens += other.accepted_tokens;
    longest = std::max(longest, other.longest);
  }

  size_t checks = 0;
  int64_t steps = 0;
  int64_t evictions = 0;
  int64_t shared_tokens = 0;
  int64_t accepted_tokens = 0;
  size_t longest = 0;
};

// The schedules with seeds `first`, `first` + `stride` and so on follow each other on one model, so
// each also meets the pages that the others left.
Tally CheckSchedules(const Model& model, const Model& lone, int first, int stride, int end) {
  SCOPED_TRACE("from seed " + std::to_string(first));
  std::vector<Observation> observations;
  for (int seed = first; seed < end; seed += stride) {
    std::ranges::move(Schedule(model, seed).Run(), std::back_inserter(observations));
    EXPECT_EQ(model.statistics().cache_tokens_in_use, 0);
  }

  // In this order, the lone session computes each common prefix once.
  std::ranges::sort(observations, {}, &Observation::tokens);
  Session alone = Must(lone.StartSession());
  size_t longest = 0;
  for (const Observation& observation : observations) {
    if (::testing::Test::HasFailure()) break;
    Must(alone.Assign(observation.tokens));
    observation.check(alone);
    longest = std::max(longest, alone.tokens().size());
  }
  const ModelStatistics counts = model.statistics();
  return {observations.size(),    counts.steps + lone.statistics().steps,
          counts.evictions,       counts.shared_tokens,
          counts.accepted_tokens, longest};
}

TEST_P(EngineTest, RandomSchedulesGiveTheBitsOfASequenceRunAloneTokenByToken) {
  const int schedules = Setting("ISOFUSE_SCHEDULES", Effort(48, 4));
  const int longest_context = Setting("ISOFUSE_LONGEST_CONTEXT", Effort(600, 300));
  const int threads = Setting("ISOFUSE_SCHEDULE_THREADS", 1);
  const char* chosen = std::getenv("ISOFUSE_SCHEDULE_MODEL");
  // One model for each kind of state.
  const std::vector<std::string> names =
      chosen != nullptr ? std::vector<std::string>{chosen}
                        : std::vector<std::string>{"qwen3-f16.gguf", "gemma3", "gemma2-q8_0.gguf",
                                                   "qwen35-q4_k_m.gguf"};
  const int loads = std::min(schedules / 2, 32);
  std::atomic<int> next_load = 0;
  const auto work = [&] {
    Tally tally;
    for (int load = next_load++; load < loads; load = next_load++) {
      const std::string& name = names[load % names.size()];
      LoadOptions options = AnyLoadOptions(load, longest_context);
      options.backend = GetParam();
      const Model model = LoadGuessing(name, options, load);
      LoadOptions lone = {
          .context = options.context, .prefill_chunk = 1, .share_prefixes = false, .draft = "off"};
      // The CPU has the bits of the portable shaders, and is far quicker than a GPU that it
      // imitates.
      lone.backend = model.info().device.details.starts_with("portable") ? "cpu" : GetParam();
      lone.threads = 1;
      tally += CheckSchedules(model, Must(Model::Load(FixtureModel(name), lone)), load, loads,
                              schedules);
    }
    return tally;
  };
  std::vector<std::future<Tally>> tallies(threads);
  for (auto& tally : tallies) tally = std::async(std::launch::async, work);
  Tally total;
  for (auto& tally : tallies) total += tally.get();

  std::cout << schedules << " schedules: " << total.checks << " results checked in " << total.steps
            << " steps, at up to " << total.longest << " tokens\n";
  EXPECT_GT(total.evictions, 0);
  EXPECT_GT(total.shared_tokens, 0);
  EXPECT_GT(total.accepted_tokens, 0);
}

}  // namespace
}  // namespace isofuse::testing
