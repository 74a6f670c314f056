// What the engine's tests share. They run once on each back end that has a device.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <filesystem>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "isofuse/isofuse.h"
#include "tests/support/results.h"

namespace isofuse {

void PrintTo(const ScoredToken& token, std::ostream* out);

namespace testing {

using Tokens = std::vector<TokenId>;

// Tiny models with 320 tokens and a trained context of 1024.
inline constexpr const char* kTextModel = "llama";  // With a ChatML template; 0 and 2 end a reply.
inline constexpr const char* kIdModel = "qwen2";    // Without a vocabulary.

class EngineTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  // `name` is that of a fixture, or an absolute path. Uses one thread unless told otherwise.
  static Result<Model> TryLoad(const std::filesystem::path& name, LoadOptions options = {});
  static Model Load(const std::filesystem::path& name, const LoadOptions& options = {});

  // How often to repeat something: `little` on a GPU that is emulated, whose steps are far slower.
  static int Effort(int usual, int little);
};

Tokens RandomTokens(int count, uint32_t seed = 1);
Tokens IdsOf(std::span<const ScoredToken> tokens);
Tokens Copy(std::span<const TokenId> tokens);

// For comparisons in which not one bit may differ.
std::vector<uint32_t> Bits(std::span<const float> values);

Session SessionWith(const Model& model, std::span<const TokenId> tokens);
Completion Complete(const Model& model, std::span<const TokenId> prompt,
                    const GenerateOptions& options);

// Exactly `count` tokens, drawn at temperature 1.
GenerateOptions Sampled(int count, uint64_t seed = 1);

}  // namespace testing
}  // namespace isofuse
