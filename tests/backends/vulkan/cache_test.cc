#include <fstream>

#include "backends/vulkan/kernels/startup_cache.h"
#include "tests/backends/vulkan/vulkan_test.h"
#include "tests/support/paths.h"

namespace isofuse::vulkan {
namespace {

class StartupCacheTest : public ::testing::Test {
 protected:
  static bool IsEmpty(const CacheContents& read) {
    return read.pipelines.empty() && read.tunings.empty();
  }

  const testing::ScratchFolder folder_;
  const StartupCache cache_ = {folder_.path() / "new" / "device.cache", "driver 1"};
  const CacheContents contents_ = {{1, 2, 3}, {{7, "row_subgroup=32"}, {9, ""}}};
};

TEST_F(StartupCacheTest, ReadsWhatWasWrittenAndLeavesOneFile) {
  EXPECT_TRUE(IsEmpty(cache_.Read()));
  ASSERT_OK(cache_.Write({{9}}));
  ASSERT_OK(cache_.Write(contents_));
  EXPECT_EQ(cache_.Read().pipelines, contents_.pipelines);
  EXPECT_EQ(cache_.Read().tunings, contents_.tunings);
  EXPECT_EQ(std::ranges::distance(std::filesystem::directory_iterator(cache_.path.parent_path())),
            1);
}

TEST_F(StartupCacheTest, AnotherDriverOrDeviceStartsEmpty) {
  PhysicalDevice device = {.facts = {.name = "GPU", .driver = "1.0"}};
  const std::string key = StartupCache::For(device).key;
  ASSERT_OK((StartupCache{cache_.path, key}.Write(contents_)));
  device.facts.driver = "1.1";
  EXPECT_TRUE(IsEmpty(StartupCache{cache_.path, StartupCache::For(device).key}.Read()));
  device.facts.driver = "1.0";
  EXPECT_FALSE(IsEmpty(StartupCache{cache_.path, StartupCache::For(device).key}.Read()));
  device.properties.pipelineCacheUUID[3] = 1;
  EXPECT_NE(StartupCache::For(device).key, key);
}

TEST_F(StartupCacheTest, AnyFlippedBitOrCutIsNoticed) {
  ASSERT_OK(cache_.Write(contents_));
  const std::string whole = testing::ReadBytes(cache_.path);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1 << at % 8;
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      std::ofstream(cache_.path, std::ios::binary) << damaged;
      ASSERT_TRUE(IsEmpty(cache_.Read())) << "byte " << at;
    }
  }
}

TEST_F(StartupCacheTest, AnUnwritablePlaceIsNamed) {
  std::ofstream(cache_.path.parent_path()) << "a file where the folder should be";
  EXPECT_THAT(cache_.Write(contents_), FailsWith("cannot write " + cache_.path.string()));
  EXPECT_TRUE(IsEmpty(cache_.Read()));
}

}  // namespace
}  // namespace isofuse::vulkan
