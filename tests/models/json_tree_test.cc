#include "models/files/json_tree.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <new>

namespace {
int allocations_left = -1;  // Negative for no limit.
}

void* operator new(size_t size) {
  if (allocations_left == 0) throw std::bad_alloc();
  if (allocations_left > 0) --allocations_left;
  return std::malloc(size);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }

namespace isofuse::testing {
namespace {

template <typename Json>
void ExpectToSurviveEveryFailure() {
  const std::string text =
      R"({"z": [[1, -2.5], {"a key that is not short": [null]}], "twice": [[1]],
      "b": {"c": [true, "a string that is not short"]}, "twice": {"d": [-3]}, "a": []})";
  int failures = 0;
  for (bool parsed = false; !parsed;) {
    allocations_left = failures;
    try {
      const auto tree = ParseJsonTree<Json>(text);
      allocations_left = 0;
      parsed = IsText(MemberOf(*tree, "b")["c"][1], "a string that is not short");
    } catch (const std::bad_alloc&) {
      ++failures;
    }
    allocations_left = -1;
  }
  EXPECT_GT(failures, 20);
  EXPECT_EQ(ParseJsonTree<Json>(text)->dump(), Json::parse(text).dump());
}

TEST(JsonTree, IsParsedAndFreedWhicheverAllocationFails) {
  ExpectToSurviveEveryFailure<nlohmann::json>();
  ExpectToSurviveEveryFailure<nlohmann::ordered_json>();
}

}  // namespace
}  // namespace isofuse::testing
