// Whole models, and what a Program promises beyond its ops.
#include <numeric>

#include "graph/plan/reductions.h"
#include "tests/backends/backend_test.h"
#include "tests/backends/rig.h"

namespace isofuse::testing {
namespace {

constexpr int kVocabulary = 203;
constexpr int kPrompt = 40;

std::vector<std::string> LanguageModelRules() {
  return {"attention",        "product_bias", "qkv_rope_cache", "gated_product",
          "product_residual", "add_rms_norm", "norm_product"};
}

// Hot, since a random model with tied embeddings would otherwise repeat its input.
Output Sampled(int row, uint64_t seed) { return {row, {.temperature = 1000, .seed = seed}}; }

TokenRun Prompt(std::vector<PageId> pages, TokenId first_token = 0) {
  TokenRun run = {.tokens = std::vector<TokenId>(kPrompt), .pages = {std::move(pages)}};
  std::iota(run.tokens.begin(), run.tokens.end(), first_token);
  return run;
}

class ProgramTest : public BackendTest {
 protected:
  absl::StatusOr<Rig> Model(int context = 64) {
    TestGraph g(context);
    logits_ = g.LanguageModel(Format::kQ8_0, kVocabulary);
    ASSIGN_OR_RETURN(const Graph plain, std::move(g).Finish());
    ASSIGN_OR_RETURN(Graph fused, FuseFor(backend(), plain, LanguageModelRules()));
    return Rig::Create(backend(), std::move(fused), {.tokens = 96, .outputs = 3, .pages = 6});
  }

  absl::StatusOr<std::vector<float>> Logits(const Rig& rig, const Step& step) const {
    RETURN_IF_ERROR(rig.Run(step).status());
    return rig.Read(logits_, step.outputs.size());
  }

  ValueId logits_{};
};

ISOFUSE_ON_EVERY_BACKEND(ProgramTest);

TEST_P(ProgramTest, WholeModels) {
  for (const Format format : {Format::kBF16, Format::kQ4_K}) {
    TestGraph g;
    g.LanguageModel(format, kVocabulary);
    const absl::Status status = Check(backend(), std::move(g), {.rules = LanguageModelRules()});
    EXPECT_TRUE(status.ok()) << status.message();
  }
}

TEST_P(ProgramTest, ContextSizeChangesNoBit) {
  const Step step = {{Prompt({0, 1})}, {{kPrompt - 1}}};
  ASSERT_OK_AND_ASSIGN(const Rig small, Model(kPrompt));
  ASSERT_OK_AND_ASSIGN(const Rig large, Model(4099));
  ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Logits(small, step));
  ASSERT_OK_AND_ASSIGN(const std::vector<float> got, Logits(large, step));
  EXPECT_EQ(got, expected);
}

// Two sequences, which swap rows at every step. `next` names the token of an output before.
Step Continue(int index, const std::function<TokenId(int output)>& next) {
  const std::vector<PageId> pages[] = {{4, 1}, {0, 3}};
  if (index == 0) {
    return {{Prompt(pages[0]), Prompt(pages[1], 100)},
            {Sampled(kPrompt - 1, 1), Sampled(2 * kPrompt - 1, 2)}};
  }
  const int position = kPrompt + index - 1;
  return {
      {{position, {next(1)}, {pages[index % 2]}}, {position, {next(0)}, {pages[1 - index % 2]}}},
      {Sampled(0, 3), Sampled(1, 4)}};
}

TEST_P(ProgramTest, ChosenForWithTwoStepsInFlight) {
  constexpr int kSteps = 12;
  ASSERT_OK_AND_ASSIGN(const Rig waiting, Model());
  ASSERT_OK_AND_ASSIGN(const Rig eager, Model());
  ASSERT_OK(eager.program().Submit(Continue(0, ChosenFor)));
  std::vector<Choice> expected;
  for (int index = 0; index < kSteps; ++index) {
    const Step step = Continue(index, [&](int output) { return expected[output].token; });
    ASSERT_OK_AND_ASSIGN(expected, waiting.Run(step));
    if (index + 1 < kSteps) {
      ASSERT_OK(eager.program().Submit(Continue(index + 1, ChosenFor)));
    }
    ASSERT_OK_AND_ASSIGN(const StepResult result, eager.program().Wait());
    const std::vector<Choice>& got = result.choices;
    ASSERT_EQ(got.size(), 2);
    for (const int output : {0, 1}) {
      ASSERT_EQ(got[output].token, expected[output].token) << "step " << index;
      ASSERT_EQ(got[output].logprob, expected[output].logprob) << "step " << index;
    }
  }
}

TEST_P(ProgramTest, DownloadComesAfterStepsInFlight) {
  const Step last = {{{kPrompt, {7}, {PageTable{0, 1}}}}, {{0}}};
  ASSERT_OK_AND_ASSIGN(const Rig waiting, Model());
  ASSERT_OK(waiting.Run({{Prompt({0, 1})}}));
  ASSERT_OK_AND_ASSIGN(const std::vector<float> expected, Logits(waiting, last));

  ASSERT_OK_AND_ASSIGN(const Rig eager, Model());
  ASSERT_OK(eager.program().Submit({{Prompt({0, 1})}}));
  ASSERT_OK(eager.program().Submit(last));
  ASSERT_OK_AND_ASSIGN(const std::vector<float> got, eager.Read(logits_, 1));
  EXPECT_EQ(got, expected);
  for (const size_t outputs : {0, 1}) {
    ASSERT_OK_AND_ASSIGN(const StepResult result, eager.program().Wait());
    EXPECT_EQ(result.choices.size(), outputs);
  }
}

TEST_P(ProgramTest, PagesMoveToAnotherProgram) {
  const std::vector<PageId> from = {5, 2};
  const std::vector<PageId> to = {0, 4};
  ASSERT_OK_AND_ASSIGN(const Rig source, Model());
  ASSERT_OK_AND_ASSIGN(const Rig target, Model());
  ASSERT_OK(source.Run({{Prompt(from)}}));
  std::vector<std::byte> page(source.plan().groups[0].page_bytes);
  for (size_t i = 0; i < from.size(); ++i) {
    ASSERT_OK(source.program().DownloadPage(0, from[i], page));
    ASSERT_OK(target.program().UploadPage(0, to[i], page));
  }
  ASSERT_OK_AND_ASSIGN(const auto expected, Logits(source, {{{kPrompt, {7}, {from}}}, {{0}}}));
  ASSERT_OK_AND_ASSIGN(const auto got, Logits(target, {{{kPrompt, {7}, {to}}}, {{0}}}));
  EXPECT_EQ(got, expected);
}

TEST_P(ProgramTest, OtherPagesAreLeftAlone) {
  ASSERT_OK_AND_ASSIGN(const Rig rig, Model());
  ASSERT_OK(rig.Run({{Prompt({3, 1})}}));
  const std::vector<std::byte> poison(rig.plan().groups[0].page_bytes, std::byte{0xff});
  for (PageId id = 0; id < rig.plan().limits.pages; ++id) {
    std::vector<std::byte> page(poison.size());
    ASSERT_OK(rig.program().DownloadPage(0, id, page));
    EXPECT_EQ(page != poison, id == 3 || id == 1) << "page " << id;
  }
}

TEST_P(ProgramTest, ProfileTimesEveryKernel) {
  ASSERT_OK_AND_ASSIGN(const Rig rig, Model());
  ASSERT_OK_AND_ASSIGN(const std::vector<KernelProfile> profile,
                       rig.program().Profile({{{0, {7}, {PageTable{0}}}}, {{0}}}));
  size_t bytes = 0;
  for (const KernelProfile& kernel : profile) {
    EXPECT_NE(kernel.name, "");
    EXPECT_GT(kernel.seconds, 0) << kernel.name;
    bytes += kernel.bytes;
  }
  size_t matrix_bytes = 0;
  for (const Weight& weight : rig.plan().graph.weights) {
    if (weight.format == Format::kQ8_0) matrix_bytes += weight.data.size();
  }
  EXPECT_NEAR(bytes, matrix_bytes, 0.1 * matrix_bytes);
  EXPECT_GE(rig.program().peak_bytes(), matrix_bytes);
}

}  // namespace
}  // namespace isofuse::testing
