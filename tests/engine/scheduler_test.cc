// What the scheduler asks of a device, and when.
#include "engine/scheduler/scheduler.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "engine/sampling/steering.h"
#include "engine/scheduler/text_lookup.h"
#include "graph/arithmetic.h"
#include "tests/engine/engine_test.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::ElementsAre;

constexpr int kChunk = 64;

// Notes each call as a letter: Submit, Adjust, Wait or Download. It always chooses token 1.
class RecordingProgram : public Program {
 public:
  absl::Status Submit(const Step& step) override {
    calls += 'S';
    steps.push_back(step);
    return on_submit();
  }
  absl::Status Adjust(std::span<const Adjustment> given) override {
    calls += 'A';
    adjustments.emplace_back(given.begin(), given.end());
    return absl::OkStatus();
  }
  absl::StatusOr<StepResult> Wait() override {
    calls += 'W';
    const size_t outputs = steps[waited_++].outputs.size();
    return StepResult{std::vector<Choice>(outputs, {.token = 1}), std::exchange(faulty_rows, {}),
                      std::vector<RankedToken>(outputs * kMaxAlternatives)};
  }
  absl::Status Discard() override {
    waited_ = steps.size();
    return absl::OkStatus();
  }
  absl::Status Download(size_t /*offset*/, std::span<std::byte> /*bytes*/) override {
    calls += 'D';
    return absl::OkStatus();
  }
  absl::Status Upload(size_t /*offset*/, std::span<const std::byte> /*bytes*/) override {
    return Unexpected();
  }
  absl::Status UploadPage(int /*group*/, PageId /*page*/,
                          std::span<const std::byte> /*bytes*/) override {
    return Unexpected();
  }
  absl::Status DownloadPage(int /*group*/, PageId /*page*/,
                            std::span<std::byte> /*bytes*/) override {
    return Unexpected();
  }
  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step& /*step*/) override {
    return Unexpected();
  }
  size_t peak_bytes() const override { return 0; }

  std::string calls;
  std::vector<Step> steps;
  std::vector<std::vector<Adjustment>> adjustments;
  std::vector<int> faulty_rows;  // Of the next step to end.
  std::function<absl::Status()> on_submit = absl::OkStatus;

 private:
  static absl::Status Unexpected() { return absl::InternalError("unexpected call"); }

  size_t waited_ = 0;
};

// It is never right.
class HopelessProposer : public Proposer {
 public:
  GuessCosts costs() const override { return {.row = 0.1, .guess = 0.3}; }
  bool runs_ahead() const override { return false; }
  void Propose(std::span<Inquiry> inquiries) override {
    for (Inquiry& inquiry : inquiries) inquiry.guesses.assign(inquiry.count, 2);
  }
};

class SchedulerTest : public ::testing::Test {
 protected:
  static Plan SmallPlan() {
    Plan plan{.limits = {.tokens = kChunk, .outputs = 8, .pages = 32},
              .buffers = {{}},
              .groups = {{.pages = 32}}};
    plan.graph.outputs = {plan.graph.AddValue("logits", {Rows::kOutputs, 320})};
    return plan;
  }

  Job& Start(int prompt, int count, JobSpec spec = {}) {
    spec.tokens = RandomTokens(prompt, ++started_);
    spec.first = prompt - 1;
    spec.end = spec.first + count;
    return scheduler_.WithBatcher([&](Batcher& batcher) -> std::reference_wrapper<Job> {
      const auto job = std::make_shared<Job>(std::move(spec), batcher.Open(PrivateScope()));
      batcher.Start(job);
      return *job;
    });
  }

  void Read(Job& job, int count) {
    for (int i = 0; i < count; ++i) ASSERT_OK(scheduler_.Next(job));
  }

  RecordingProgram* device_ = new RecordingProgram;
  Plan plan_ = SmallPlan();
  Scheduler scheduler_{plan_, std::unique_ptr<Program>(device_),
                       std::make_unique<HopelessProposer>()};
  int started_ = 0;
};

TEST_F(SchedulerTest, QueuesTheNextStepBeforeItWaitsAndDownloadsNothing) {
  Job& first = Start(1, 4);
  Job& second = Start(1, 4);
  Read(first, 4);
  Read(second, 4);
  EXPECT_EQ(device_->calls, "SSWSWSWW");
  EXPECT_THAT(device_->steps[3].runs[0].tokens, ElementsAre(ChosenFor(0)));
  EXPECT_THAT(device_->steps[3].runs[1].tokens, ElementsAre(ChosenFor(1)));
}

TEST_F(SchedulerTest, KeepsTwoStepsInFlightAgainOnceGuessesHaveFailed) {
  Job& job = Start(1, 300, {.speculate = 4});
  Read(job, 3);
  EXPECT_EQ(device_->calls, "SWSWSW");
  EXPECT_GT(device_->steps[1].rows(), 1);
  Read(job, 297);
  int in_flight = 0;
  int overlapping = 0;
  for (const char call : device_->calls) {
    in_flight += call == 'S' ? 1 : -1;
    overlapping += in_flight == 2 ? 1 : 0;
  }
  EXPECT_GT(overlapping, 270);
}

TEST_F(SchedulerTest, AdjustsEachStepDuringItsForwardPassAndStillQueuesTheNext) {
  const LogitRules rules;
  const auto steering = std::make_shared<Steering>();
  steering->penalties.emplace(GenerateOptions{.repetition_penalty = 1, .frequency_penalty = 2},
                              rules, Tokens(), Tokens(), 320);
  Job& plain = Start(1, 4, {.top_logprobs = kMaxAlternatives});
  Job& penalised = Start(1, 4, {.steering = steering});
  Read(plain, 4);
  Read(penalised, 4);
  ASSERT_EQ(device_->calls, "SASWASWASWAW");
  EXPECT_THAT(device_->steps[3].runs[1].tokens, ElementsAre(ChosenFor(1)));
  EXPECT_TRUE(device_->adjustments[3][0].empty());
  EXPECT_THAT(device_->adjustments[3][1].edits, ElementsAre(::testing::FieldsAre(1, 0, 1, 1, -6)));
}

TEST_F(SchedulerTest, ChoosersWorkWithoutTheLock) {
  struct Meddler : TokenChooser {
    Pick Choose(std::span<float> /*logits*/, const Sampling& /*sampling*/, int /*at*/) override {
      return {scheduler->WithBatcher([](Batcher& /*batcher*/) { return 7; })};
    }
    Scheduler* scheduler = nullptr;
  };
  const auto chooser = std::make_shared<Meddler>();
  chooser->scheduler = &scheduler_;
  ASSERT_OK_AND_ASSIGN(const Prediction first, scheduler_.Next(Start(1, 1, {.chooser = chooser})));
  EXPECT_EQ(first.token.id, 7);
}

TEST_F(SchedulerTest, ReadsLogitsBeforeTheNextStepOverwritesThem) {
  Read(Start(1, 2, {.top_logprobs = kMaxAlternatives + 1}), 2);
  EXPECT_EQ(device_->calls, "SWDSWD");
}

TEST_F(SchedulerTest, ALongPromptDoesNotStallDecoding) {
  Job& long_prompt = Start(400, 1);
  Read(Start(1, 10), 10);
  EXPECT_FALSE(long_prompt.has_prediction());
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(device_->steps[i].outputs.size(), 1);
    EXPECT_EQ(device_->steps[i].rows(), 1 + kChunk / 4);
  }
}

TEST_F(SchedulerTest, CancellingPrefillQueuesNoFurtherStep) {
  std::stop_source source;
  device_->on_submit = [&] {
    if (device_->steps.size() == 3) source.request_stop();
    return absl::OkStatus();
  };
  EXPECT_THAT(scheduler_.Next(Start(1000, 1, {.stop_token = source.get_token()})),
              FailsWith("cancelled"));
  EXPECT_EQ(device_->calls, "SSWS");
  Read(Start(1000, 1), 1);  // Needs the cancelled job's pages.
}

TEST_F(SchedulerTest, AReaderWhoIsAwayCostsFewStepsAndYieldsItsPages) {
  Job& away = Start(600, 400);
  Read(Start(600, 1), 1);
  EXPECT_LT(device_->steps.size(), 60);
  Read(away, 400);
}

TEST_F(SchedulerTest, ADeviceFailureReachesEveryJob) {
  device_->on_submit = [] { return absl::InternalError("the device is lost"); };
  EXPECT_THAT(scheduler_.Next(Start(5, 5)), FailsWith("is lost"));
  EXPECT_THAT(scheduler_.Next(Start(5, 5)), FailsWith("is lost"));
  EXPECT_EQ(device_->calls, "S");
}

TEST_F(SchedulerTest, AFaultyRowFailsItsOwnJobAndTheOthersStartAgain) {
  Job& sound = Start(3, 4);
  Job& faulty = Start(5, 4);
  device_->faulty_rows = {3 + 2, 3 + 4};
  Read(sound, 4);
  EXPECT_THAT(scheduler_.Next(faulty), FailsWith("at position 2"));
  EXPECT_THAT(device_->steps[2].runs, ElementsAre(::testing::Field(&TokenRun::first_position, 0)));
}

struct Decoded {
  double seconds = 0;
  std::vector<int> tokens;  // By sequence.
};

// Lets so many sequences decode for some steps, each of which takes seconds_of(its rows).
Decoded Decode(int sequences, int steps, const std::function<double(int)>& seconds_of) {
  Plan plan{.limits = {.tokens = 256, .outputs = 256, .pages = 4096},
            .buffers = {{}},
            .groups = {{.pages = 4096}}};
  Batcher batcher(plan, nullptr);
  std::vector<std::shared_ptr<Job>> jobs;
  for (int i = 0; i < sequences; ++i) {
    JobSpec spec = {.tokens = {i}, .end = steps + 1};
    batcher.Start(jobs.emplace_back(std::make_shared<Job>(spec, batcher.Open(PrivateScope()))));
  }
  Decoded decoded = {.tokens = std::vector<int>(sequences)};
  for (int step = 0; step < steps; ++step) {
    Batch batch = batcher.Gather();
    batch.predictions.assign(batch.members.size(), {Prediction()});
    const double seconds = seconds_of(batch.step.rows());
    batcher.Deliver(batch, {}, seconds);
    decoded.seconds += seconds;
    for (int i = 0; i < sequences; ++i) {
      for (; jobs[i]->has_prediction(); ++decoded.tokens[i]) jobs[i]->TakePrediction();
    }
  }
  return decoded;
}

double TiledSeconds(int rows) { return 1 + CeilDiv(rows, 64); }

TEST(StepSizeTest, ThroughputHoldsPastTheEndOfATile) {
  double best = 0;
  for (const int sequences : {8, 9, 33, 64, 65, 80, 100, 128, 129, 192, 200}) {
    const auto [seconds, tokens] = Decode(sequences, 300, TiledSeconds);
    const double rate = std::reduce(tokens.begin(), tokens.end()) / seconds;
    EXPECT_GT(rate, 0.98 * best) << sequences;
    EXPECT_GT(rate, 0.98 * sequences / TiledSeconds(sequences)) << sequences;
    best = std::max(best, rate);
  }
}

TEST(StepSizeTest, SequencesSitOutInTurn) {
  const auto [least, most] = std::ranges::minmax(Decode(70, 300, TiledSeconds).tokens);
  EXPECT_LT(most, 280);
  EXPECT_LE(most - least, 1);
}

TEST(StepSizeTest, HalfOfTheWidestTileSitsOutIfItCostsAsMuchAsAWholeOne) {
  StepSizer sizer(256);
  const auto settled = [&](int sequences, int tile) {
    for (int i = 0; i < 600; ++i) {
      const int size = sizer.Choose(sequences);
      sizer.Observe(size, 0.1 + CeilDiv(size, tile));
    }
    return sizer.Choose(sequences);
  };
  EXPECT_EQ(settled(200, 64), 192);
  EXPECT_EQ(settled(192, 128), 128);
}

TEST(StepSizeTest, FollowsAChangeInWhatStepsCostAndIgnoresAStall) {
  StepSizer sizer(256);
  const auto run = [&](int steps, const std::function<double(int)>& seconds_of) {
    for (int i = 0; i < steps; ++i) sizer.Observe(sizer.Choose(70), seconds_of(sizer.Choose(70)));
    return sizer.Choose(70);
  };
  EXPECT_EQ(run(20, TiledSeconds), 64);
  EXPECT_EQ(run(2, [](int /*rows*/) { return 100; }), 64);
  EXPECT_EQ(run(600, [](int /*rows*/) { return 2; }), 70);
}

TEST(StepSizeTest, PromptsThatNeedNoLogitsAreLimitedInNumberToo) {
  const Plan plan{.limits = {.tokens = 2048, .outputs = 8, .pages = 512},
                  .buffers = {{}},
                  .groups = {{.pages = 512}}};
  Batcher batcher(plan, nullptr);
  for (int i = 0; i < 300; ++i) {
    JobSpec spec = {.tokens = {i, i, i}, .first = 2, .end = 2};
    batcher.Start(std::make_shared<Job>(spec, batcher.Open(PrivateScope())));
  }
  EXPECT_EQ(batcher.Gather().step.runs.size(), kMostSequences);
  EXPECT_EQ(batcher.Gather().step.runs.size(), 300 - kMostSequences);
}

TEST(TextLookupTest, GuessesMoreTheLongerARepetitionHasLasted) {
  const Tokens text = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 0};
  Repetition repetition;
  EXPECT_THAT(repetition.Guess(std::span(text).first(12), 9), ElementsAre());
  EXPECT_THAT(repetition.Guess(std::span(text).first(13), 9), ElementsAre(5));
  EXPECT_THAT(repetition.Guess(std::span(text).first(15), 9), ElementsAre(7, 8, 9));
  EXPECT_THAT(repetition.Guess(std::span(text).first(15), 2), ElementsAre(7, 8));
  EXPECT_THAT(repetition.Guess(text, 9), ElementsAre());
  EXPECT_THAT(Repetition().Guess(Tokens{1, 2, 1, 2, 1, 2, 1, 2}, 9), ElementsAre(1, 2, 1));
}

}  // namespace
}  // namespace isofuse::testing
