// The bits themselves. fixtures/digests has a file for each arithmetic, with a line for each model
// and graph; every portable device has the CPU's. A change that means to alter them runs this with
// ISOFUSE_PIN=1, which prints the new lines. ISOFUSE_DIGESTS=N checks only every Nth, and N+K those
// that are K further on.
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <numeric>
#include <optional>
#include <random>
#include <sstream>

#include "tests/support/devices.h"
#include "tests/support/paths.h"
#include "tests/support/results.h"

namespace isofuse::testing {
namespace {

constexpr int kTokens = 270;  // More than a span of attention, and than any fixture's window.
constexpr int kDecoded = 3;

// Of the logits of a prompt and of a few tokens, one at a time, after it.
uint64_t DigestOf(const Model& model) {
  std::mt19937 random(1);
  std::vector<TokenId> tokens(kTokens + kDecoded);
  for (TokenId& token : tokens) token = random() % model.info().vocabulary_size;
  uint64_t digest = 0;
  const auto mix = [&](std::span<const float> logits) {
    digest = XXH3_64bits_withSeed(logits.data(), logits.size_bytes(), digest);
  };
  Session session = Must(model.StartSession());
  for (size_t done = 0, count = kTokens; done < tokens.size(); done += count, count = 1) {
    Must(session.Score(std::span(tokens).subspan(done, count), {.on_logits = mix}));
  }
  return digest;
}

void ExpectPinned(const std::string& kind, LoadOptions options) {
  std::ifstream pinned(Fixtures() / "digests" / (kind + ".txt"));
  std::string name;
  std::string graph;  // "fused", "plain", or "q8_0" for a fused one with that cache.
  uint64_t expected = 0;
  const char* sparse = std::getenv("ISOFUSE_DIGESTS");
  int every = 1;
  int first = 0;
  if (sparse != nullptr) std::istringstream(sparse) >> every >> first;
  std::optional<Model> model;  // The last one keeps the device open for the next.
  for (int line = 0; pinned >> name >> graph >> std::hex >> expected; ++line) {
    if (line % std::max(every, 1) != first) continue;
    options.threads = 1;
    options.context = 320;
    options.fusion = graph != "plain";
    options.kv_cache = graph == "q8_0" ? graph : "f16";
    options.long_rope = name.starts_with("phi3");
    model = Must(Model::Load(Fixtures() / "models" / name, options));
    const uint64_t digest = DigestOf(*model);
    if (std::getenv("ISOFUSE_PIN") != nullptr) {
      std::cout << kind << ": " << name << ' ' << graph << ' ' << std::hex << digest << std::endl;
    }
    EXPECT_EQ(digest, expected) << name << ", " << graph;
  }
  EXPECT_TRUE(pinned.eof() && !name.empty());
}

// The tokens of a sampled reply, with their log-probabilities, which hang on every logit.
uint64_t DigestOfReply(const std::string& backend, const std::filesystem::path& path, int tokens) {
  const Model model =
      Must(Model::Load(path, {.backend = backend, .threads = 1, .context = 128, .portable = true}));
  std::vector<TokenId> prompt(20);
  std::iota(prompt.begin(), prompt.end(), 100);
  Session session = Must(model.StartSession());
  Must(session.Append(prompt));
  Reply reply = session.Generate({.max_tokens = tokens,
                                  .temperature = 0.9f,
                                  .top_p = 0.95f,
                                  .seed = 7,
                                  .ignore_end_tokens = true,
                                  .ignore_model_settings = true});
  uint64_t digest = 0;
  const Completion completion = Must(reply.Collect());
  for (const auto& token : completion.tokens)
    digest = XXH3_64bits_withSeed(&token.logprob, sizeof(float), digest + token.id);
  return digest;
}

class DigestTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const auto devices = Devices(GetParam()); !devices)
      LackDevice(GetParam(), devices.error().message());
  }
};

using PortableDigest = DigestTest;

TEST_P(DigestTest, TheFixturesLogitsAreThePinnedOnes) {
  const Device device = Devices(GetParam())->front();
  if (!device.name.starts_with("NVIDIA H100") || device.details.starts_with("portable"))
    GTEST_SKIP() << device.name << " has no digests of its own";
  ExpectPinned("h100-" + GetParam(), {.backend = GetParam()});
}

TEST_P(PortableDigest, OfTheFixturesLogits) {
  ExpectPinned("cpu", {.backend = GetParam(), .portable = true});
}

TEST_P(PortableDigest, OfASampledReply) {
  EXPECT_EQ(DigestOfReply(GetParam(), Fixtures() / "models" / "llama-q4_k_m.gguf", 40),
            0xbaeb95ac41e4e3ea);
}

TEST_P(PortableDigest, OfASampledReplyOfTheRealModel) {
  const char* folder = std::getenv("ISOFUSE_REAL_MODEL");
  if (folder == nullptr) GTEST_SKIP() << "needs SmolLM2-135M-Instruct in $ISOFUSE_REAL_MODEL";
  EXPECT_EQ(DigestOfReply(GetParam(), folder, 6), 0x77608d8c9f73ba01);
}

const auto kNamed = [](const auto& backend) { return backend.param; };
INSTANTIATE_TEST_SUITE_P(On, DigestTest, ::testing::Values("cuda", "vulkan"), kNamed);
INSTANTIATE_TEST_SUITE_P(On, PortableDigest, ::testing::Values("vulkan", "cpu"), kNamed);

}  // namespace
}  // namespace isofuse::testing
