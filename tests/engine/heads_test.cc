// Draft heads. schedules_test.cc has them in company.
#include <algorithm>
#include <deque>
#include <variant>

#include "engine/api/model_impl.h"
#include "engine/api/session_impl.h"
#include "engine/base/internals.h"
#include "engine/scheduler/draft_heads.h"
#include "models/files/safetensors.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::filesystem::path HeadsFixture(const std::string& name) { return Fixtures() / "heads" / name; }

struct HeadsCase {
  const char* model;
  const char* heads;  // Empty for its own.

  std::filesystem::path draft() const { return *heads ? HeadsFixture(heads) : ""; }
};

constexpr HeadsCase kHeadsCases[] = {{"qwen35-q4_k_m.gguf", ""},
                                     {"gemma4", "gemma4-assistant.gguf"},
                                     {"qwen35-moe", "qwen35-moe-head.gguf"},
                                     {"qwen35", ""},
                                     {"gemma4", "gemma4-assistant"},
                                     {"qwen35-moe", "qwen35-moe-head"}};

// Passes steps on one at a time, and keeps their logits.
class LogitsTap final : public Program {
 public:
  LogitsTap(const Plan& plan, Program& program) : plan_(plan), program_(program) {}

  absl::Status Submit(const Step& step) override {
    RETURN_IF_ERROR(program_.Submit(step));
    results_.push_back(program_.Wait());
    for (const Op& op : plan_.graph.ops) {
      const auto* sample = std::get_if<ops::Sample>(&op);
      if (!sample || plan_.graph[sample->logits].entry != step.entry) continue;
      const std::span row = logits.emplace_back(plan_.graph.columns(sample->logits));
      RETURN_IF_ERROR(Download(plan_.buffer(sample->logits).offset, std::as_writable_bytes(row)));
    }
    return absl::OkStatus();
  }
  absl::Status Adjust(std::span<const Adjustment> /*adjustments*/) override {
    return absl::UnimplementedError("heads adjust no logits");
  }
  absl::StatusOr<StepResult> Wait() override {
    const absl::StatusOr<StepResult> result = results_.front();
    results_.pop_front();
    return result;
  }
  absl::Status Upload(size_t offset, std::span<const std::byte> bytes) override {
    return program_.Upload(offset, bytes);
  }
  absl::Status Download(size_t offset, std::span<std::byte> bytes) override {
    return program_.Download(offset, bytes);
  }
  absl::Status Discard() override { return program_.Discard(); }
  absl::Status UploadPage(int, PageId, std::span<const std::byte>) override { return Unused(); }
  absl::Status DownloadPage(int, PageId, std::span<std::byte>) override { return Unused(); }
  absl::StatusOr<std::vector<KernelProfile>> Profile(const Step&) override { return Unused(); }
  size_t peak_bytes() const override { return 0; }

  std::vector<std::vector<float>> logits;

 private:
  static absl::Status Unused() { return absl::UnimplementedError(""); }

  const Plan& plan_;
  Program& program_;
  std::deque<absl::StatusOr<StepResult>> results_;
};

class Script final : public TokenChooser {
 public:
  explicit Script(Tokens reply) : reply_(std::move(reply)) {}

  Pick Choose(std::span<float> /*logits*/, const Sampling& /*sampling*/, int /*at*/) override {
    const TokenId token = reply_.at(chosen_++);
    return {token, chosen_ == reply_.size() ? Progress::kComplete : Progress::kOpen};
  }

 private:
  Tokens reply_;
  size_t chosen_ = 0;
};

// The logits of each guess, in a reply that is held to `reply`.
std::vector<std::vector<float>> LogitsOfGuesses(const std::filesystem::path& path,
                                                const LoadOptions& options, const Tokens& prompt,
                                                const Tokens& reply) {
  const auto model = std::make_shared<Model::Impl>(
      MakeBlueprint(ModelFiles::Open(path).value(), options).value(), nullptr);
  const Plan& plan = model->blueprint.plan;
  std::unique_ptr<Program> program = model->blueprint.backend->Compile(plan).value();
  LogitsTap tap(plan, *program);
  model->scheduler.emplace(plan, std::move(program),
                           std::make_unique<HeadProposer>(plan, tap, GuessCosts()));
  Session::Impl session(model);
  session.tokens = prompt;
  OpenJob job(session, {.tokens = prompt,
                        .first = static_cast<int>(prompt.size()) - 1,
                        .end = options.context,
                        .chooser = std::make_shared<Script>(reply),
                        .speculate = 3});
  for (const TokenId token : reply) EXPECT_EQ(job.Next().value().token.id, token);
  return tap.logits;
}

// The rounds keep none, one, two and three of their guesses, and cross the end of a page.
TEST_P(EngineTest, HeadsGiveTheLogitsOfTransformersRoundAfterRound) {
  for (const HeadsCase& each : std::span(kHeadsCases).first(Effort(6, 2))) {
    Tensors expected;
    const std::string name = std::filesystem::path(each.model).stem().string() + ".safetensors";
    ASSERT_TRUE(ReadSafetensors(HeadsFixture("expected") / name, expected).ok());
    const auto tokens = [&](const char* part) {
      const std::vector<float> ids = expected.at(part).Decode();
      return Tokens(ids.begin(), ids.end());
    };
    const Weight& theirs = expected.at("logits");
    for (int pass = 0; pass < Effort(2, 1); ++pass) {
      const bool fusion = pass == 0;
      SCOPED_TRACE(absl::StrCat(each.model, " ", each.heads, fusion ? "" : " unfused"));
      const std::vector<std::vector<float>> ours =
          LogitsOfGuesses(FixtureModel(each.model),
                          {.backend = GetParam(),
                           .threads = 1,
                           .context = 64,
                           .fusion = fusion,
                           .draft = each.draft()},
                          tokens("prompt"), tokens("reply"));
      ASSERT_EQ(ours.size(), theirs.rows);
      for (int row = 0; row < theirs.rows; ++row) {
        ASSERT_EQ(ours[row].size(), theirs.columns);
        EXPECT_LT(RelativeError(ours[row], theirs.RowRange(row, 1).Decode()), 1e-2) << row;
      }
    }
  }
}

// The higher the temperature, the more the noise decides, which the heads share with the model.
TEST_P(EngineTest, HeadsChangeNoBitAndComputeNoTokenTwice) {
  const Tokens prompt = RandomTokens(21);
  for (const HeadsCase& each : std::span(kHeadsCases).first(3)) {
    const Model plain = Load(each.model, {.draft = "off"});
    const Model model = Load(each.model, {.draft = each.draft()});
    EXPECT_EQ(Must(plain.Fingerprint()), Must(model.Fingerprint()));
    for (const float temperature : {0.0f, 3.0f, 1e4f}) {
      SCOPED_TRACE(absl::StrCat(each.model, " at ", temperature));
      GenerateOptions options = Sampled(Effort(50, 20));
      options.temperature = temperature;
      options.top_k = 0;
      const ModelStatistics before = model.statistics();
      const Completion guessed = Complete(model, prompt, options);
      EXPECT_EQ(guessed.tokens, Complete(plain, prompt, options).tokens);
      const Speculation& counts = guessed.speculation;
      EXPECT_GT(counts.drafted, 0);
      EXPECT_EQ(counts.accepted == counts.drafted, temperature > 100);
      EXPECT_EQ(model.statistics().computed_tokens - before.computed_tokens,
                prompt.size() + *options.max_tokens - 1 + counts.drafted - counts.accepted);
    }
  }
}

TEST_P(EngineTest, HeadsGuessForEachOfAFewSequencesAndForNoneOfMany) {
  const Model plain = Load("qwen35", {.draft = "off"});
  const Model model = Load("qwen35", {.context = 64, .cache_tokens = 4096});
  std::vector<Request> requests;
  for (int i = 0; i < 3; ++i) {
    Request& request = requests.emplace_back(RandomTokens(20 + 5 * i, i), Sampled(12, i));
    request.options.temperature = 1e4;
    request.options.top_k = 0;
    request.options.speculate = 1 + i;
  }
  const std::vector<Result<Completion>> outcomes = model.GenerateBatch(requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    const Completion guessed = Must(outcomes[i]);
    EXPECT_EQ(guessed.tokens, Complete(plain, requests[i].prompt, requests[i].options).tokens);
    EXPECT_GT(guessed.speculation.drafted, 3);
    EXPECT_EQ(guessed.speculation.accepted, guessed.speculation.drafted);
  }

  const Model gemma =
      Load("gemma4", {.cache_tokens = 4096, .draft = HeadsFixture("gemma4-assistant")});
  requests.assign(64, {RandomTokens(1), Sampled(3)});
  for (const Result<Completion>& outcome : gemma.GenerateBatch(requests)) {
    EXPECT_EQ(Must(outcome).speculation.drafted, 0);
  }
}

TEST_P(EngineTest, SnapshotsPassBetweenModelsWithAndWithoutHeads) {
  const std::vector<Model> models = {Load("qwen35"), Load("qwen35", {.draft = "off"})};
  const ScratchFolder folder;
  for (const Model& saver : models) {
    Session session = SessionWith(saver, RandomTokens(36));
    Must(session.Prefill());
    Must(session.Save(folder.path() / "session"));
    const Completion expected = Must(session.Generate(Sampled(5)).Collect());
    for (const Model& model : models) {
      Session restored = Must(model.RestoreSession(folder.path() / "session"));
      EXPECT_EQ(Must(restored.Generate(Sampled(5)).Collect()).tokens, expected.tokens);
    }
  }
}

TEST_P(EngineTest, HeadsThatDoNotSuitAreRefusedByName) {
  const auto refusal = [](const char* model, const std::filesystem::path& draft) {
    return Refusal(TryLoad(model, {.draft = draft}));
  };
  const std::filesystem::path assistant = HeadsFixture("gemma4-assistant.gguf");
  EXPECT_THAT(refusal("qwen35-moe", "mtp"), HasSubstr("has no draft heads"));
  EXPECT_THAT(refusal(kTextModel, assistant),
              AllOf(HasSubstr("the draft "), HasSubstr("gemma4-assistant.gguf"),
                    HasSubstr("vocabulary: 96 tokens, where the model has 320")));
  EXPECT_THAT(refusal("qwen35", assistant), HasSubstr("is for a gemma4 model of width 32"));
  EXPECT_THAT(refusal("gemma4-unified", assistant), HasSubstr("needs a cache of 1 heads of 256"));
  EXPECT_THAT(Refusal(TryLoad(assistant)), HasSubstr("is an assistant"));
}

TEST_P(EngineTest, AModelDoesWithoutHeadsThatAreDamagedUnlessTheyAreAskedFor) {
  const Scratch damaged("qwen35");
  std::string weights = ReadBytes(damaged.path() / "model.safetensors");
  damaged.Write("model.safetensors", weights.replace(weights.find("mtp.fc."), 7, "mtp.cf."));
  std::string log;
  const Model model =
      Load(damaged.path(), {.on_log = [&](LogLevel, const std::string& line) { log += line; }});
  EXPECT_THAT(log, AllOf(HasSubstr("without the draft heads"), HasSubstr("fc.weight")));
  EXPECT_EQ(Complete(model, RandomTokens(3), Sampled(4)).speculation.drafted, 0);
  EXPECT_THAT(Refusal(TryLoad(damaged.path(), {.draft = "mtp"})), HasSubstr("is missing"));
}

TEST_P(EngineTest, HeadsCountTowardsTheEstimateAndTheBudget) {
  const auto estimate = [](const char* model, const std::filesystem::path& draft) {
    return Must(Model::Estimate(FixtureModel(model),
                                {.backend = GetParam(), .context = 64, .draft = draft}));
  };
  const std::filesystem::path assistant = HeadsFixture("gemma4-assistant.gguf");
  EXPECT_GT(estimate("gemma4", assistant).weight_bytes - estimate("gemma4", "off").weight_bytes,
            0.9 * static_cast<double>(file_size(assistant)));
  const MemoryEstimate alone = estimate("qwen35", "off");
  EXPECT_GT(estimate("qwen35", "").weight_bytes, alone.weight_bytes);
  EXPECT_GT(estimate("qwen35", "").cache_bytes, alone.cache_bytes);
  EXPECT_THAT(Refusal(TryLoad(
                  "qwen35", {.context = 64, .draft = "mtp", .memory_budget = alone.total_bytes()})),
              HasSubstr("with its draft"));
  const Model frugal = Load("qwen35", {.context = 64, .memory_budget = alone.total_bytes()});
  EXPECT_EQ(Complete(frugal, RandomTokens(3), Sampled(4)).speculation.drafted, 0);
}

TEST_P(EngineTest, ARoundCanBeTimedHoweverItsGuessesFare) {
  const Model model = Load("qwen35");
  EXPECT_GT(Must(model.TimeRound({.tokens = 12})), 0);
  EXPECT_GT(model.statistics().drafted_tokens, 15);
  EXPECT_THAT(Refusal(model.TimeRound({.depth = 1 << 20})), HasSubstr("the context is"));
  EXPECT_THAT(Refusal(Load(kIdModel).TimeRound()), HasSubstr("no draft"));
}

}  // namespace
}  // namespace isofuse::testing
