// Models that are larger than their device, and what is decided from the memory that there is.
#include "engine/api/model_impl.h"
#include "engine/load/backend_choice.h"
#include "engine/load/host_memory.h"
#include "graph/builder.h"
#include "nlohmann/json.hpp"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kMixture = "qwen3-moe-q4_1.gguf";

class MemoryTest : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    if (GetParam() == "cpu") GTEST_SKIP() << "its weights are on the host anyway";
  }

  static MemoryEstimate Estimate(const std::string& name, LoadOptions options) {
    options.backend = GetParam();
    return Must(Model::Estimate(FixtureModel(name), options));
  }

  // A prompt, then tokens one by one, then several sequences at once.
  static std::vector<ScoredToken> Exercise(const Model& model) {
    std::vector<ScoredToken> all = Complete(model, RandomTokens(40), Sampled(8)).tokens;
    std::vector<Request> requests;
    for (uint32_t seed = 2; seed < 4; ++seed)
      requests.push_back({RandomTokens(3, seed), Sampled(3)});
    for (const Result<Completion>& outcome : model.GenerateBatch(requests))
      all.insert(all.end(), outcome->tokens.begin(), outcome->tokens.end());
    return all;
  }

  static void ExpectSameBitsWithLess(const std::string& name, LoadOptions options = {}) {
    options.context = 128;
    const MemoryEstimate whole = Estimate(name, options);
    EXPECT_EQ(whole.host_bytes, 0);
    const Model roomy = Load(name, options);
    const std::vector<ScoredToken> expected = Exercise(roomy);
    EXPECT_EQ(roomy.statistics().fetched_bytes, 0);
    EXPECT_THAT(roomy.info().placement, IsEmpty());

    const size_t movable = whole.device_bytes - whole.least_device_bytes;
    for (const size_t lacking : {movable / 2, movable}) {
      SCOPED_TRACE(name + " lacking " + std::to_string(lacking));
      options.device_memory = whole.device_bytes - lacking;
      const MemoryEstimate split = Estimate(name, options);
      const Model model = Load(name, options);
      EXPECT_EQ(Exercise(model), expected);
      EXPECT_LE(model.statistics().peak_device_bytes, options.device_memory);
      EXPECT_EQ(model.statistics().peak_device_bytes, split.device_bytes);
      EXPECT_GT(model.statistics().fetched_bytes, 0);
      EXPECT_GE(split.host_bytes, lacking);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(On, MemoryTest, ::testing::ValuesIn(Backends()),
                         [](const auto& backend) { return backend.param; });

TEST_P(MemoryTest, DenseWeightsOnTheHostChangeNoBit) { ExpectSameBitsWithLess("qwen2-q8_0.gguf"); }

TEST_P(MemoryTest, ExpertsOnTheHostChangeNoBit) { ExpectSameBitsWithLess(kMixture); }

TEST_P(MemoryTest, NorDoOtherKindsOfWeights) {
  ExpectSameBitsWithLess("llama-formats-all.gguf");
  ExpectSameBitsWithLess("gpt-oss");
  ExpectSameBitsWithLess("gemma4-moe-q5_1.gguf");
  ExpectSameBitsWithLess(kMixture, {.fusion = false});
  ExpectSameBitsWithLess(kMixture, {.draft = FixtureModel(kMixture)});
}

TEST_P(MemoryTest, ExpertsThatAreUsedMostMoveToTheDevice) {
  LoadOptions options = {.context = 128, .share_prefixes = false};
  const MemoryEstimate whole = Estimate(kMixture, options);
  // So little is lacking that the device still has a slot for each of a token's experts.
  options.device_memory = whole.device_bytes - (whole.device_bytes - whole.least_device_bytes) / 7;
  const Model model = Load(kMixture, options);
  ASSERT_THAT(model.info().placement, ContainsRegex("% of the experts$"));
  // A lone token always chooses the same experts.
  const auto fetched_for = [&](TokenId token) {
    const size_t before = model.statistics().fetched_bytes;
    const std::vector<uint32_t> logits = Bits(Must(SessionWith(model, Tokens{token}).Logits()));
    return std::pair(model.statistics().fetched_bytes - before, logits);
  };
  size_t at_first = 0;
  for (const TokenId token : {5, 6, 7}) {
    const auto [cold, logits] = fetched_for(token);
    at_first += cold;
    for (int i = 0; i < 48; ++i) fetched_for(token);
    EXPECT_EQ(fetched_for(token), std::pair(size_t{0}, logits));
  }
  EXPECT_GT(at_first, 0);
}

TEST_P(MemoryTest, TheEmbeddingTableGoesFirstAndOneLineSaysSo) {
  std::vector<std::string> warnings;
  LoadOptions options = {.context = 128, .on_log = [&](LogLevel level, const std::string& line) {
                           if (level == LogLevel::kWarning) warnings.push_back(line);
                         }};
  const size_t whole = options.device_memory = Estimate(kMixture, options).device_bytes;
  EXPECT_EQ(Estimate(kMixture, options).host_bytes, 0);
  options.device_memory = whole - 1;
  const Model model = Load(kMixture, options);
  EXPECT_THAT(model.info().placement,
              ContainsRegex("MB are on .* MB stay in host memory: an embedding table$"));
  EXPECT_EQ(std::ranges::count(warnings, model.info().placement), 1);
}

TEST_P(MemoryTest, TooLittleIsRefusedBeforeAnyIsTaken) {
  LoadOptions options = {.backend = GetParam(), .context = 128};
  const size_t least = Estimate(kMixture, options).least_device_bytes;
  options.device_memory = least - 1;
  const BackendHooks hooks = {[](size_t /*bytes*/) { return absl::InternalError("too late"); }};
  const absl::Status status =
      LoadModel(*ModelFiles::Open(FixtureModel(kMixture)), options, hooks).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(std::string(status.message()),
              AllOf(ContainsRegex("at least " + std::to_string(least) + " bytes"),
                    ContainsRegex("allows " + std::to_string(least - 1))));
}

TEST_P(MemoryTest, AFailureToPinOrAllocateGivesItsError) {
  LoadOptions options = {.backend = GetParam(), .context = 128};
  options.device_memory = Estimate(kMixture, options).least_device_bytes;
  for (int failing = 0;; ++failing) {
    int allocations = 0;
    const BackendHooks hooks = {[&](size_t /*bytes*/) {
      return allocations++ == failing ? absl::ResourceExhaustedError("injected") : absl::OkStatus();
    }};
    const absl::Status status =
        LoadModel(*ModelFiles::Open(FixtureModel(kMixture)), options, hooks).status();
    if (allocations <= failing) {
      EXPECT_TRUE(status.ok() && failing > 2) << status;
      break;
    }
    EXPECT_EQ(status.message(), "injected");
  }
}

TEST_P(EngineTest, TheDefaultContextGrowsOnlyIntoSpareMemory) {
  const ScratchFolder folder;
  std::filesystem::copy(FixtureModel(kIdModel), folder.path());
  nlohmann::json config = nlohmann::json::parse(ReadBytes(folder.path() / "config.json"));
  config["max_position_embeddings"] = 1 << 20;
  folder.Write("config.json", config.dump());
  const auto context_with = [&](LoadOptions options) {
    options.backend = GetParam();
    options.prefill_chunk = 32;
    return Must(Inspect(folder.path(), options)).info.context;
  };
  const MemoryEstimate least = Must(Model::Estimate(
      folder.path(), {.backend = GetParam(), .context = 8192, .prefill_chunk = 32}));
  EXPECT_EQ(context_with({.device_memory = least.device_bytes}), 8192);
  EXPECT_EQ(context_with({.memory_budget = least.total_bytes()}), 8192);
  EXPECT_EQ(context_with({.cache_tokens = 10000}), 10000);
  // However much is free, it takes no more than eight times its weights.
  const MemoryEstimate grown =
      Must(Model::Estimate(folder.path(), {.backend = GetParam(), .prefill_chunk = 32}));
  EXPECT_GT(grown.cache_bytes, least.cache_bytes);
  EXPECT_LE(grown.device_bytes, least.device_bytes + 8 * least.weight_bytes);
}

// Only its sizes are real: `dense` and `experts` gigabytes, with 8 of 128 experts used.
Graph GraphOfGigabytes(int dense, int experts) {
  static constexpr int kWidth = 1000;
  static const std::vector<std::byte> kUnread(1);
  GraphBuilder builder(1);
  const auto megabytes = [&](int count) {
    return builder.Constant({.format = Format::kF16,
                             .rows = count * 500,
                             .columns = kWidth,
                             .data = {kUnread.data(), count * size_t{1'000'000}}});
  };
  Graph graph;
  ops::Product product = {.parts = {{.weights = {megabytes(dense * 1000)}}}};
  graph.ops.emplace_back(product);
  if (experts > 0) {
    product.experts = graph.AddValue("chosen", {.columns = 8});
    product.parts[0].weights.resize(128);
    for (WeightId& id : product.parts[0].weights) id = megabytes(experts * 1000 / 128);
    graph.ops.emplace_back(product);
  }
  graph.weights = builder.graph().weights;
  return graph;
}

TEST(AutoBackend, TakesTheCpuOnlyWhereThatIsClearlyFaster) {
  const auto cause = [](size_t gigabytes, const Graph& model, bool unified = false) {
    return WhyTheCpuIsFaster(
        {.name = "Card", .memory_bytes = gigabytes << 30, .unified_memory = unified}, model, 8192);
  };
  const Graph dense = GraphOfGigabytes(20, 0);
  EXPECT_EQ(cause(24, dense), "");
  EXPECT_EQ(cause(12, dense), "");
  EXPECT_EQ(cause(4, dense), "the 4294 MB of Card hold too little of this model");
  EXPECT_THAT(cause(12, dense, /*unified=*/true), Not(IsEmpty()));
  const Graph mixture = GraphOfGigabytes(1, 18);
  EXPECT_EQ(cause(4, mixture), "");
  EXPECT_THAT(cause(1, mixture), Not(IsEmpty()));
}

TEST(HostMemory, IsWhatIsAvailableWithinTheContainersLimit) {
  const ScratchFolder root;
  std::filesystem::create_directories(root.path() / "proc");
  std::filesystem::create_directories(root.path() / "sys/fs/cgroup");
  EXPECT_EQ(AvailableHostBytes(root.path()), SIZE_MAX);
  root.Write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:   100 kB\n");
  root.Write("sys/fs/cgroup/memory.max", "max\n");
  EXPECT_EQ(AvailableHostBytes(root.path()), 102'400);
  root.Write("sys/fs/cgroup/memory.max", "9000\n");
  root.Write("sys/fs/cgroup/memory.current", "8000\n");
  root.Write("sys/fs/cgroup/memory.stat", "anon 5000\ninactive_file 2000\nactive_file 500\n");
  EXPECT_EQ(AvailableHostBytes(root.path()), 3500);
}

}  // namespace
}  // namespace isofuse::testing
