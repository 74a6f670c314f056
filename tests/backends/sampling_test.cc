#include "tests/reference/sampling.h"

#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_format.h"
#include "backends/common/host_sampler.h"
#include "graph/plan/reductions.h"
#include "tests/backends/backend_test.h"
#include "tests/backends/rig.h"

namespace isofuse::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int kFirstPosition = 5;

std::vector<float> RandomLogits(int vocabulary, float deviation) {
  std::mt19937 random(vocabulary);
  std::normal_distribution<float> normal(3, deviation);
  std::vector<float> logits(vocabulary);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

// Each filter alone, at its extremes and with the others, under `seeds` seeds each.
std::vector<Output> EveryFilter(int seeds) {
  const Sampling filters[] = {
      {},
      {.top_k = 5, .top_p = 0.5f},
      {.temperature = 1},
      {.temperature = 0.01f},
      {.temperature = 30},
      {.temperature = 2, .top_k = 1},
      {.temperature = 2, .top_k = 5},
      {.temperature = 5, .top_k = 3000},
      {.temperature = 1, .top_k = 1 << 30},
      {.temperature = 1, .top_p = 1e-6f},
      {.temperature = 1, .top_p = 0.31f},
      {.temperature = 1.5f, .top_p = 0.93f},
      {.temperature = 1, .min_p = 0.1f},
      {.temperature = 1, .min_p = 1},
      {.temperature = 3, .top_k = 40, .top_p = 0.61f},
      {.temperature = 0.8f, .top_k = 40, .top_p = 0.93f, .min_p = 0.05f},
      {.temperature = 1, .top_p = 0.77f, .min_p = 0.02f},
  };
  std::mt19937_64 random(3);
  std::vector<Output> outputs;
  for (int i = 0; i < seeds; ++i) {
    for (Sampling sampling : filters) {
      sampling.seed = random();
      outputs.push_back({.sampling = sampling});
    }
  }
  return outputs;
}

std::vector<Output> WithAlternatives(std::vector<Output> outputs, int most = kMaxAlternatives) {
  for (int row = 0; Output & output : outputs) output.alternatives = most - row++ * 7 % (most + 1);
  return outputs;
}

// One token in `spacing` is edited, in every way in turn.
std::vector<LogitEdit> EveryEdit(int vocabulary, int spacing) {
  const LogitEdit kinds[] = {
      {.after = 4},
      {.after = -kInfinity},
      {.positive_factor = 0.5f, .negative_factor = 2},
      {.before = -kInfinity, .after = 1},
      {.before = -4, .positive_factor = 2, .negative_factor = 0.25f, .after = 3}};
  std::vector<LogitEdit> edits;
  for (TokenId token = (vocabulary - 1) % spacing; token < vocabulary; token += spacing) {
    edits.push_back(kinds[edits.size() % std::size(kinds)]);
    edits.back().token = token;
  }
  return edits;
}

std::vector<uint64_t> RandomMask(int words) {
  std::vector<uint64_t> mask(words);
  std::mt19937_64 random(words);
  for (uint64_t& word : mask) word = random() % 4 == 0 ? 0 : random();
  return mask;
}

class SamplingTest : public BackendTest {
 protected:
  // One step in which every output has the same logits, at one position after another.
  absl::StatusOr<StepResult> Sample(const std::vector<float>& logits, std::vector<Output> outputs,
                                    std::span<const Adjustment> adjustments = {}) const {
    const int rows = static_cast<int>(outputs.size());
    TestGraph g(kFirstPosition + rows);
    const ValueId input = g.Input(static_cast<int>(logits.size()), Rows::kOutputs);
    g.Sample(input);
    ASSIGN_OR_RETURN(Graph graph, std::move(g).Finish());
    const int pages = CeilDiv(graph.context, kPageTokens);
    ASSIGN_OR_RETURN(const Rig rig,
                     Rig::Create(backend(), std::move(graph), {rows, rows, pages}, {1024}));
    std::vector<float> repeated;
    for (int row = 0; row < rows; ++row) {
      repeated.insert(repeated.end(), logits.begin(), logits.end());
      outputs[row].row = row;
    }
    RETURN_IF_ERROR(rig.Write(input, repeated));
    Step step = {{{kFirstPosition, std::vector<TokenId>(rows), {PageTable(pages)}}}, outputs};
    step.adjusted = !adjustments.empty();
    RETURN_IF_ERROR(rig.program().Submit(step));
    if (step.adjusted) RETURN_IF_ERROR(rig.program().Adjust(adjustments));
    ASSIGN_OR_RETURN(StepResult result, rig.program().Wait());
    RETURN_IF_ERROR(rig.CheckGuards(step));
    return result;
  }

  // Of the outputs, two in three get `adjustment`.
  void ExpectReference(const std::vector<float>& logits, const std::vector<Output>& outputs,
                       const Adjustment& adjustment = {}) const {
    std::vector<Adjustment> adjustments(adjustment.empty() ? 0 : outputs.size(), adjustment);
    for (size_t row = 2; row < adjustments.size(); row += 3) adjustments[row] = {};
    ASSERT_OK_AND_ASSIGN(const StepResult result, Sample(logits, outputs, adjustments));
    const std::vector<Choice>& choices = result.choices;
    ASSERT_EQ(choices.size(), outputs.size());
    const reference::Logits expected(logits);
    const reference::Logits adjusted =
        adjustment.empty() ? expected : reference::Logits(logits, adjustment);
    const double normalizer = expected.LogNormalizer();
    const double tolerance = 1e-4 + 1e-6 * std::abs(normalizer);
    for (int row = 0; row < std::ssize(outputs); ++row) {
      const Sampling& sampling = outputs[row].sampling;
      SCOPED_TRACE(absl::StrFormat(
          "row %d, %d tokens, temperature %g, top_k %d, top_p %g, min_p %g", row, logits.size(),
          sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p));
      const TokenId token = outputs[row].forced.value_or(
          (row % 3 == 2 ? expected : adjusted).Choose(sampling, kFirstPosition + row));
      ASSERT_EQ(choices[row].token, token);
      ASSERT_NEAR(choices[row].log_normalizer, normalizer, tolerance);
      ASSERT_NEAR(choices[row].logprob, logits[token] - normalizer, tolerance);
      ASSERT_EQ(choices[row].log_normalizer, choices[0].log_normalizer);
      if (backend().device().portable()) {
        const Choice exact = SampleOnHost(logits, outputs[row], kFirstPosition + row,
                                          row % 3 == 2 ? Adjustment() : adjustment);
        ASSERT_THAT(choices[row],
                    ::testing::FieldsAre(exact.token, exact.logprob, exact.log_normalizer));
      }
      for (int rank = 0; rank < outputs[row].alternatives; ++rank) {
        const RankedToken& ranked = result.alternatives.at(row * kMaxAlternatives + rank);
        ASSERT_EQ(ranked.token, expected.ranking()[rank]);
        ASSERT_EQ(ranked.logprob, logits[ranked.token] - choices[row].log_normalizer);
      }
    }
  }
};

ISOFUSE_ON_EVERY_BACKEND(SamplingTest);

TEST_P(SamplingTest, FiltersOnVocabulariesOfEverySize) {
  for (const int vocabulary : {1, 2, 33, 1000, 4099, 49152, 151936}) {
    ExpectReference(RandomLogits(vocabulary, 2.5f),
                    WithAlternatives(EveryFilter(vocabulary < 5000 ? 8 : 2),
                                     std::min(vocabulary, kMaxAlternatives)));
  }
}

TEST_P(SamplingTest, TiesGoToTheLowestId) {
  std::vector<float> logits = RandomLogits(5003, 1);
  for (float& logit : logits) logit = std::min(std::round(logit), 5.0f);
  ExpectReference(logits, WithAlternatives(EveryFilter(8)));
  ExpectReference(std::vector<float>(777, -2), EveryFilter(8));
  ExpectReference(std::vector<float>(9001, 1), WithAlternatives(EveryFilter(1)));
}

TEST_P(SamplingTest, AFlatDistributionTakesManyRounds) {
  std::vector<Output> outputs;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    outputs.push_back(
        {.sampling = {.temperature = 1, .top_p = 0.9f / (1 + seed * seed), .seed = seed}});
  }
  ExpectReference(RandomLogits(20011, 0.01f), outputs);
}

TEST_P(SamplingTest, AdjustmentsChangeTheChoiceAndNoProbability) {
  const std::vector<float> logits = RandomLogits(4099, 2.5f);
  std::vector<Output> outputs = WithAlternatives(EveryFilter(3));
  outputs[1].forced = 4098;
  ExpectReference(logits, outputs, {.edits = EveryEdit(4099, 1)});
  ExpectReference(logits, outputs, {.allowed = RandomMask(20)});
  ExpectReference(logits, outputs, {RandomMask(99), EveryEdit(4099, 7)});
  ExpectReference(logits, outputs, {{0, 2}, EveryEdit(4099, 700)});
}

TEST_P(SamplingTest, SaysSoWhenEveryTokenIsBanned) {
  const std::vector<Output> outputs = EveryFilter(1);
  const std::vector adjustments(outputs.size(),
                                Adjustment{{4}, {{.token = 2, .after = -kInfinity}}});
  ASSERT_OK_AND_ASSIGN(const StepResult result, Sample(RandomLogits(700, 1), outputs, adjustments));
  EXPECT_THAT(result.choices,
              ::testing::Each(::testing::FieldsAre(0, -kInfinity, ::testing::Gt(0))));
  EXPECT_TRUE(result.faulty_rows.empty());
}

TEST_P(SamplingTest, ZerosOfBothSignsTie) {
  ExpectReference({-1, -0.0f, 0.0f, -0.0f, 0.0f, 0.0f, -3, 0.0f}, EveryFilter(4));
}

TEST_P(SamplingTest, BannedAndDistantLogits) {
  std::vector<float> logits = RandomLogits(3001, 2);
  for (size_t token = 0; token < logits.size(); ++token) {
    logits[token] = token % 1000 == 999 ? logits[token] - 5000 : -kInfinity;
  }
  ExpectReference(logits, EveryFilter(4));
  ExpectReference(RandomLogits(3001, 200), EveryFilter(4));
}

TEST_P(SamplingTest, ForcedTokens) {
  std::vector<Output> outputs = EveryFilter(1);
  for (int row = 0; row < std::ssize(outputs); row += 2) outputs[row].forced = row * 256;
  ExpectReference(RandomLogits(4097, 4), outputs);
}

TEST_P(SamplingTest, DrawsFollowTheDistribution) {
  constexpr int kDraws = 256;
  constexpr int kSeeds = 16;
  const std::vector<float> logits = RandomLogits(12, 1);
  for (Sampling sampling : {Sampling{1}, Sampling{1.5f, 9, 0.8f}}) {
    std::vector<int> counts(logits.size());
    for (sampling.seed = 0; sampling.seed < kSeeds; ++sampling.seed) {
      const std::vector<Output> outputs(kDraws, {.sampling = sampling});
      ASSERT_OK_AND_ASSIGN(const StepResult result, Sample(logits, outputs));
      for (const Choice& choice : result.choices) ++counts.at(choice.token);
    }
    const std::vector<double> chances = reference::Logits(logits).Probabilities(sampling);
    for (size_t token = 0; token < logits.size(); ++token) {
      const double mean = kDraws * kSeeds * chances[token];
      EXPECT_NEAR(counts[token], mean, 4 * std::sqrt(mean)) << "token " << token;
    }
  }
}

TEST(HostSampler, TakesNanForMinusInfinity) {
  const std::vector<float> logits = {NAN, 1, NAN, 2, 0.5f, NAN};
  const std::vector<float> banned = {-kInfinity, 1, -kInfinity, 2, 0.5f, -kInfinity};
  const reference::Logits expected(banned);
  for (const Output& output : EveryFilter(4)) {
    const Choice choice = SampleOnHost(logits, output, 0);
    EXPECT_EQ(choice.token, expected.Choose(output.sampling, 0));
    EXPECT_NEAR(choice.log_normalizer, expected.LogNormalizer(), 1e-5);
  }
}

TEST(HostSampler, CopesWithInfinities) {
  for (const Output& output : EveryFilter(1)) {
    const Choice certain = SampleOnHost(std::vector<float>{1, kInfinity, NAN}, output, 0);
    EXPECT_EQ(certain.token, 1);
    EXPECT_EQ(certain.logprob, 0);
    const Choice impossible = SampleOnHost(std::vector<float>{NAN, -kInfinity}, output, 0);
    EXPECT_EQ(impossible.token, 0);
    EXPECT_EQ(impossible.logprob, -kInfinity);
  }
}

}  // namespace
}  // namespace isofuse::testing
