#include "backends/vulkan/tuning.h"

#include <fstream>

#include "backends/vulkan/driver/device_table.h"
#include "isofuse/isofuse.h"
#include "tests/backends/vulkan/vulkan_test.h"
#include "tests/support/paths.h"
#include "tests/support/results.h"

namespace isofuse::vulkan {
namespace {

absl::StatusOr<Tuning> SearchRadeon(const std::string& overrides,
                                    Timing (*measure)(const Settings&)) {
  return Search(Radeon6800(), ConsultTable(Radeon6800()).settings, overrides, measure);
}

// Wide products help decoding much and hurt prefill a little; the rows' subgroup is within noise.
Timing Imagined(const Settings& s) {
  const bool wide = s.product_subgroup == 64;
  return {
      {wide ? 1.1 : 1.0, (wide ? 0.5 : 1.0) / s.split_tiles * (s.row_subgroup == 64 ? 0.995 : 1)}};
}

TEST(Search, KeepsWhatIsClearlyFaster) {
  ASSERT_OK_AND_ASSIGN(const Tuning tuning, SearchRadeon("", Imagined));
  EXPECT_EQ(tuning.trials.front().settings, "");
  ASSERT_EQ(std::ranges::count(tuning.trials, true, &Trial::kept), 1);
  EXPECT_EQ(std::ranges::find(tuning.trials, true, &Trial::kept)->settings,
            "product_subgroup=64,split_tiles=4");
  EXPECT_EQ(tuning.best.split_tiles, 4);
}

TEST(Search, LeavesOverridesAlone) {
  ASSERT_OK_AND_ASSIGN(const Tuning tuning, SearchRadeon("product_subgroup=32", Imagined));
  EXPECT_EQ(tuning.best.product_subgroup, 32);
  EXPECT_EQ(tuning.best.split_tiles, 4);
}

TEST(Search, FailsIfABitChanges) {
  const auto faulty = [](const Settings& s) { return Timing{{1}, s.walked_tokens == 4}; };
  EXPECT_THAT(SearchRadeon("", faulty), FailsWith("other bits with walked_tokens=4"));
}

class TuneTest : public OnVulkan {
 protected:
  static Model Load(const std::string& backend = "vulkan") {
    return *Model::Load(testing::Fixtures() / "models/qwen3-f16.gguf",
                        {.backend = backend, .context = 20});
  }

  static std::vector<float> Logits(const Model& model) {
    return testing::AllLogits(model, std::vector<TokenId>{5, 6, 7});
  }
};

TEST_F(TuneTest, ChangesNoLogitAndIsKept) {
  const Model model = Load();
  const std::vector<float> before = Logits(model);
  const auto trials = model.Tune();
  ASSERT_TRUE(trials) << trials.error().message();
  EXPECT_GT(trials->size(), 3);
  EXPECT_EQ(Logits(Load()), before);

  const StartupCache cache = StartupCache::For(FindDevices(*LoadApi())->front());
  ASSERT_TRUE(cache.path.string().starts_with(caches_.path().string()));
  EXPECT_THAT(cache.Read().tunings,
              ::testing::ElementsAre(::testing::Pair(
                  ::testing::_, std::ranges::find(*trials, true, &TuningTrial::kept)->settings)));
}

TEST_F(TuneTest, ADamagedOrUnwritableCacheChangesNothing) {
  const std::vector<float> expected = Logits(Load());
  const std::filesystem::path path = StartupCache::For(FindDevices(*LoadApi())->front()).path;
  ASSERT_TRUE(std::filesystem::exists(path));
  std::ofstream(path) << "<html>not a cache at all</html>";
  EXPECT_EQ(Logits(Load()), expected);
  std::filesystem::remove_all(path.parent_path());
  std::ofstream(path.parent_path()) << "a file where the folder should be";
  EXPECT_EQ(Logits(Load()), expected);
}

TEST_F(TuneTest, TheCpuHasNothingToTune) {
  const Model model = Load("cpu");
  EXPECT_THAT(model.Tune().error().message(), ::testing::HasSubstr("only the vulkan back end"));
  EXPECT_FALSE(Logits(model).empty());
}

}  // namespace
}  // namespace isofuse::vulkan
