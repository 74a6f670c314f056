#include "tests/engine/engine_test.h"

#include <cstring>
#include <random>

#include "tests/support/paths.h"
#include "tests/support/use_backend.h"

namespace isofuse {

void PrintTo(const ScoredToken& token, std::ostream* out) {
  *out << token.id << " at " << std::hexfloat << token.logprob << std::defaultfloat;
}

namespace testing {

INSTANTIATE_TEST_SUITE_P(On, EngineTest, ::testing::ValuesIn(Backends()),
                         [](const auto& backend) { return backend.param; });

void EngineTest::SetUp() { UseBackend(GetParam()); }

Result<Model> EngineTest::TryLoad(const std::filesystem::path& name, LoadOptions options) {
  options.backend = GetParam();
  if (options.threads == 0) options.threads = 1;
  return Model::Load(Fixtures() / "models" / name, options);
}

Model EngineTest::Load(const std::filesystem::path& name, const LoadOptions& options) {
  return Must(TryLoad(name, options));
}

int EngineTest::Effort(int usual, int little) {
  return Must(Devices(GetParam())).front().name.starts_with("llvmpipe") ? little : usual;
}

Tokens RandomTokens(int count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (TokenId& token : tokens)
    token = static_cast<TokenId>(random() % 96);  // Any fixture has these.
  return tokens;
}

Tokens IdsOf(std::span<const ScoredToken> tokens) {
  Tokens ids;
  for (const ScoredToken& token : tokens) ids.push_back(token.id);
  return ids;
}

Tokens Copy(std::span<const TokenId> tokens) { return {tokens.begin(), tokens.end()}; }

std::vector<uint32_t> Bits(std::span<const float> values) {
  std::vector<uint32_t> bits(values.size());
  std::memcpy(bits.data(), values.data(), values.size_bytes());
  return bits;
}

Session SessionWith(const Model& model, std::span<const TokenId> tokens) {
  Session session = Must(model.StartSession());
  Must(session.Append(tokens));
  return session;
}

Completion Complete(const Model& model, std::span<const TokenId> prompt,
                    const GenerateOptions& options) {
  return Must(SessionWith(model, prompt).Generate(options).Collect());
}

GenerateOptions Sampled(int count, uint64_t seed) {
  return {.max_tokens = count, .temperature = 1, .seed = seed, .ignore_end_tokens = true};
}

}  // namespace testing
}  // namespace isofuse
