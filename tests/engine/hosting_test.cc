// What an application that embeds the library relies on.
#include <malloc.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <future>
#include <thread>

#include "engine/api/model_impl.h"
#include "tests/engine/engine_test.h"
#include "tests/models/fixtures.h"

namespace isofuse::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Pair;

constexpr const char* kGgufModel = "llama-q4_k_m.gguf";

size_t EntriesIn(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

size_t AddressSpacePages() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages;
}

std::vector<ScoredToken> Sample(const Model& model) {
  return Complete(model, RandomTokens(40), Sampled(10)).tokens;
}

// Loads a model, uses it and unloads it, with allocation number `failing` refused.
struct Trial {
  Trial(const std::string& backend, int failing) {
    BackendHooks hooks;
    hooks.before_allocation = [this, failing](size_t /*bytes*/) {
      return allocations++ == failing ? absl::ResourceExhaustedError("injected") : absl::OkStatus();
    };
    const absl::StatusOr<Model> model = LoadModel(*ModelFiles::Open(FixtureModel(kGgufModel)),
                                                  {.backend = backend, .threads = 2}, hooks);
    if (!model.ok()) {
      error = std::string(model.status().message());
      return;
    }
    const auto completion = SessionWith(*model, RandomTokens(40)).Generate(Sampled(10)).Collect();
    error = Refusal(completion);
    if (completion) tokens = completion->tokens;
  }

  int allocations = 0;
  std::string error;
  std::vector<ScoredToken> tokens;
};

TEST_P(EngineTest, AFailureOfEachAllocationGivesAnErrorAndLeaksNothing) {
  const Trial whole(GetParam(), -1);
  if (whole.allocations == 0) GTEST_SKIP() << "the back end does not report its allocations";
  const auto fail_each = [&] {
    for (int failing = 0; failing < whole.allocations; ++failing) {
      EXPECT_THAT(Trial(GetParam(), failing).error, HasSubstr("injected")) << failing;
    }
  };
  fail_each();
  EXPECT_EQ(Trial(GetParam(), -1).tokens, whole.tokens);
  if (GetParam() != "cpu") return;  // Drivers keep threads and memory as they please.

  const size_t heap = mallinfo2().uordblks;
  const size_t pages = AddressSpacePages();
  const size_t files = EntriesIn("/proc/self/fd");
  for (int round = 0; round < 10; ++round) fail_each();
  EXPECT_LT(mallinfo2().uordblks, heap + 10'000);
  EXPECT_EQ(EntriesIn("/proc/self/fd"), files);
#if !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)  // They hold on to freed memory.
  EXPECT_LT(AddressSpacePages(), pages + 100);
#else
  static_cast<void>(pages);
#endif
}

TEST_P(EngineTest, LoadingReportsProgressAndCanBeCancelledAtEachReport) {
  std::vector<double> reports;
  Load(kGgufModel, {.on_progress = [&](double fraction) { reports.push_back(fraction); }});
  ASSERT_GE(reports.size(), GetParam() == "cpu" ? 10 : 2);
  EXPECT_EQ(reports.front(), 0);
  EXPECT_EQ(reports.back(), 1);
  EXPECT_TRUE(std::ranges::is_sorted(reports));

  for (size_t last = 0; last < reports.size(); last += Effort(1, 10)) {
    std::stop_source stop;
    size_t seen = 0;
    const auto cancel = [&](double /*fraction*/) {
      if (seen++ == last) stop.request_stop();
    };
    const auto model = TryLoad(kGgufModel, {.stop_token = stop.get_token(), .on_progress = cancel});
    ASSERT_FALSE(model);
    EXPECT_EQ(model.error().code(), ErrorCode::kCancelled);
    EXPECT_EQ(seen, last + 1);
  }
}

TEST_P(EngineTest, TheEstimateIsWhatTheBudgetIsHeldTo) {
  const LoadOptions options = {.backend = GetParam(), .context = 512};
  const MemoryEstimate memory = Must(Model::Estimate(FixtureModel(kTextModel), options));
  // BF16 weights, a rotation table of 32 floats a position, and 512 bytes of cache a position.
  EXPECT_EQ(memory.weight_bytes, 2 * Load(kTextModel).info().parameters + 512 * 32 * 4);
  EXPECT_EQ(memory.cache_bytes, 512 * 512);

  const auto within = [](size_t bytes) {
    return TryLoad(kTextModel, {.context = 512, .memory_budget = bytes});
  };
  EXPECT_EQ(Must(within(memory.total_bytes())).info().working_bytes, memory.working_bytes);
  const Result<Model> refused = within(memory.total_bytes() - 1);
  ASSERT_THAT(Refusal(refused), ::testing::ContainsRegex("needs [0-9]+ MB .* budget has [0-9]+"));
  EXPECT_EQ(refused.error().code(), ErrorCode::kOutOfMemory);
}

TEST_P(EngineTest, AModelInMemoryGivesTheBitsOfItsFile) {
  const std::string file = ReadBytes(FixtureModel(kGgufModel));
  std::vector<char> buffer(file.size() + 1);
  std::ranges::copy(file, buffer.begin() + 1);  // Unaligned, and with nothing after it.
  const std::span<const std::byte> bytes = std::as_bytes(std::span(buffer)).subspan(1);
  const LoadOptions options = {.backend = GetParam(), .threads = 1};
  EXPECT_EQ(Sample(Must(Model::LoadFromMemory(bytes, options))), Sample(Load(kGgufModel)));
  EXPECT_THAT(Refusal(Model::LoadFromMemory(bytes.first(bytes.size() - 100), options)),
              HasSubstr("the model in memory: is truncated"));
  EXPECT_THAT(Refusal(Model::LoadFromMemory({}, options)), HasSubstr("not a GGUF file"));
}

TEST_P(EngineTest, LogsWhenAskedAndOtherwiseWritesNothing) {
  std::vector<std::pair<LogLevel, std::string>> lines;
  const auto log = [&](LogLevel level, const std::string& line) {
    lines.emplace_back(level, line);
  };
  Load(kIdModel, {.context = 2000, .on_log = log});
  EXPECT_THAT(lines, Contains(Pair(LogLevel::kInfo, HasSubstr("qwen2 on " + GetParam()))));
  EXPECT_THAT(lines, Contains(Pair(LogLevel::kWarning, HasSubstr("no vocabulary"))));
  EXPECT_THAT(lines, Contains(Pair(LogLevel::kWarning, HasSubstr("trained for 1024"))));

  ::testing::internal::CaptureStdout();
  ::testing::internal::CaptureStderr();
  Sample(Load(kIdModel, {.context = 2000}));
  const bool loaded = TryLoad("absent.gguf").ok() || TryLoad(kIdModel, {.device = 99}).ok();
  for (const std::string& backend : Backends()) static_cast<void>(Devices(backend));
  EXPECT_EQ(::testing::internal::GetCapturedStderr() + ::testing::internal::GetCapturedStdout(),
            "");
  EXPECT_FALSE(loaded);
}

TEST_P(EngineTest, AnIdleModelTakesNoProcessorTime) {
  std::thread([] {}).join();  // ThreadSanitizer starts a thread of its own with the first.
  const size_t threads_before = EntriesIn("/proc/self/task");
  const Model model = Load(kIdModel, {.threads = 3});
  Sample(model);
  if (GetParam() == "cpu") {
    EXPECT_LE(EntriesIn("/proc/self/task"), threads_before + 2);  // The caller is the third.
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
}

TEST_P(EngineTest, SeveralModelsLoadAndRunAtOnce) {
  const std::vector<const char*> names = {kTextModel, kIdModel, kGgufModel, kIdModel};
  std::vector<std::future<std::vector<ScoredToken>>> together;
  together.reserve(names.size());
  for (const char* name : names) {
    together.push_back(std::async(std::launch::async, [name] { return Sample(Load(name)); }));
  }
  for (size_t i = 0; i < names.size(); ++i) EXPECT_EQ(together[i].get(), Sample(Load(names[i])));
}

}  // namespace
}  // namespace isofuse::testing
