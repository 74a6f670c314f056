#include "backends/vulkan/kernels/startup_cache.h"

#include <unistd.h>
#include <xxhash.h>

#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "backends/vulkan/kernels/kernel.h"
#include "startup_cache_generated.h"

namespace isofuse::vulkan {
namespace {

constexpr size_t kMaxCacheBytes = size_t{256} << 20;

std::filesystem::path CacheFolder() {
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && caches[0] == '/') return std::filesystem::path(caches) / "isofuse";
  const char* home = std::getenv("HOME");
  if (home != nullptr && home[0] == '/') return std::filesystem::path(home) / ".cache/isofuse";
  return {};
}

}  // namespace

StartupCache StartupCache::For(const PhysicalDevice& device) {
  const VkPhysicalDeviceProperties& properties = device.properties;
  uint64_t hash = XXH3_64bits(properties.pipelineCacheUUID, VK_UUID_SIZE);
  for (int shader = 0; shader < static_cast<int>(Shader::kCount); ++shader) {
    const std::span<const uint32_t> code = SpirvOf(static_cast<Shader>(shader));
    hash = XXH3_64bits_withSeed(code.data(), code.size_bytes(), hash);
  }
  const std::filesystem::path folder = CacheFolder();
  const std::string name = absl::StrCat("vulkan-", absl::Hex(properties.vendorID), "-",
                                        absl::Hex(properties.deviceID), ".cache");
  return {folder.empty() ? folder : folder / name,
          absl::StrCat(device.facts.name, ", ", device.facts.driver, ", ", absl::Hex(hash))};
}

CacheContents StartupCache::Read() const {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  uint64_t checksum = 0;
  if (error || size <= sizeof(checksum) || size > kMaxCacheBytes) return {};
  std::vector<uint8_t> buffer(size - sizeof(checksum));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(&checksum), sizeof(checksum));
  file.read(reinterpret_cast<char*>(buffer.data()), std::ssize(buffer));
  // Drivers trust their own data, so a flipped bit must not reach them.
  if (!file || checksum != XXH3_64bits(buffer.data(), buffer.size())) return {};
  flatbuffers::Verifier verifier(buffer.data(), buffer.size());
  if (!stored::VerifyStartupCacheBuffer(verifier)) return {};
  const stored::StartupCache& root = *stored::GetStartupCache(buffer.data());
  if (root.key()->str() != key) return {};

  CacheContents contents = {{root.pipelines()->begin(), root.pipelines()->end()}};
  for (const stored::Tuning* tuning : *root.tunings()) {
    contents.tunings[tuning->model()] = tuning->settings()->str();
  }
  return contents;
}

absl::Status StartupCache::Write(const CacheContents& contents) const {
  if (path.empty()) return absl::FailedPreconditionError("there is no cache to keep settings in");
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<stored::Tuning>> tunings;
  for (const auto& [model, settings] : contents.tunings) {
    tunings.push_back(stored::CreateTuningDirect(builder, model, settings.c_str()));
  }
  const auto stored_key = builder.CreateString(key);
  const auto pipelines = builder.CreateVector(contents.pipelines);
  stored::FinishStartupCacheBuffer(
      builder,
      stored::CreateStartupCache(builder, stored_key, pipelines, builder.CreateVector(tunings)));
  const uint64_t checksum = XXH3_64bits(builder.GetBufferPointer(), builder.GetSize());

  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  const std::string partial = absl::StrCat(path.string(), ".", getpid(), ".", gettid());
  std::ofstream file(partial, std::ios::binary);
  file.write(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  file.write(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize());
  file.close();
  if (file && std::rename(partial.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const absl::Status failure = absl::ErrnoToStatus(errno, "cannot write " + path.string());
  std::filesystem::remove(partial, error);
  return failure;
}

}  // namespace isofuse::vulkan
