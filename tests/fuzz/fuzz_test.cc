// A short, seeded pass over the fuzz targets that needs no libFuzzer.
#include <random>

#include "tests/fuzz/targets.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

void Mutate(std::string& input, std::mt19937& random) {
  const auto place = [&] { return random() % (input.size() + 1); };
  const size_t at = place();
  const size_t count = 1 + random() % 8;
  switch (random() % 5) {
    case 0:
      input.erase(at, count);
      break;
    case 1:
      input.insert(at, input.substr(place(), count));
      break;
    case 2:
      input.replace(at, count, count, random() % 2 == 0 ? '\xff' : '9');
      break;
    default:
      input.replace(at, 1, 1, static_cast<char>(input[at] ^ 1 << random() % 8));
  }
}

using Fuzz = ::testing::TestWithParam<FuzzTarget>;
INSTANTIATE_TEST_SUITE_P(, Fuzz, ::testing::ValuesIn(FuzzTargets().begin(), FuzzTargets().end()),
                         [](const auto& target) { return target.param.name; });

TEST_P(Fuzz, AlteredSeedsAreReadOrRefusedInOneLine) {
  const std::vector<std::string> seeds = GetParam().seeds();
  for (const std::string& seed : seeds) ASSERT_OK(GetParam().read(seed));
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string input = seeds[trial % seeds.size()];
    for (int change = 0; change <= trial % 3; ++change) Mutate(input, random);
    const absl::Status status = GetParam().read(input);
    refused += status.ok() ? 0 : 1;
    ASSERT_EQ(status.message().find('\n'), std::string::npos) << status;
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace isofuse::testing
