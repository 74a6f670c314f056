#include "engine/sampling/penalties.h"

#include <limits>

#include "gmock/gmock.h"

namespace isofuse::testing {
namespace {

std::vector<LogitEdit> EditsOf(const Penalties& penalties) {
  std::vector<LogitEdit> edits;
  penalties.Edit(edits);
  return edits;
}

TEST(PenaltiesTest, FollowTheWindowAndTakeGuessesBack) {
  using ::testing::ElementsAre;
  using ::testing::FieldsAre;
  constexpr float kBanned = -std::numeric_limits<float>::infinity();
  const LogitRules rules = {.penalty_window = 2, .biases = {{{4, 1}, 3}}, .min_new_tokens = 1};
  const GenerateOptions options = {
      .logit_bias = {{7, 1}}, .repetition_penalty = 2, .presence_penalty = 0.25};
  Penalties penalties(options, rules, {5, 7, 3}, {0}, 10);
  const auto at_first = ElementsAre(FieldsAre(0, 0, 1, 1, kBanned), FieldsAre(3, 0, 0.5, 2, 0),
                                    FieldsAre(7, 0, 0.5, 2, 1));
  EXPECT_THAT(EditsOf(penalties), at_first);

  for (const TokenId token : {9, 4, 4}) penalties.Push(token);
  EXPECT_THAT(EditsOf(penalties),
              ElementsAre(FieldsAre(1, 3, 1, 1, 0), FieldsAre(4, 0, 0.5, 2, -0.25),
                          FieldsAre(7, 0, 1, 1, 1), FieldsAre(9, 0, 1, 1, -0.25)));

  for (int i = 0; i < 3; ++i) penalties.Pop();
  EXPECT_THAT(EditsOf(penalties), at_first);
}

}  // namespace
}  // namespace isofuse::testing
