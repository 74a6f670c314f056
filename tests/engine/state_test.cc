// Which pages a sequence holds, and where it can go on from. No device is involved.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/state/sequence_state.h"

namespace isofuse::testing {
namespace {

using ::testing::ElementsAre;
using enum StateGroup::Kind;

constexpr int kStep = 128;

class StateTest : public ::testing::Test {
 protected:
  void Use(StateGroup other) {
    store_.emplace(Plan{.limits = {.tokens = kStep}, .groups = {{.pages = 100}, std::move(other)}});
    std::iota(text_.begin(), text_.end(), 0);
  }

  // Takes `state` to `length` as a job would, and returns how many tokens it computed.
  int RunTo(SequenceState& state, int length) {
    const std::span<const TokenId> tokens = std::span(text_).first(length);
    int computed = 0;
    for (state.Share(tokens); state.length() < length; state.Share(tokens)) {
      EXPECT_TRUE(state.Reserve(length));
      const int count = std::min(length - state.length(), kStep);
      last_ = state.Extend(std::vector<TokenId>(count));
      computed += count;
    }
    return computed;
  }

  std::optional<StateStore> store_;
  std::vector<TokenId> text_ = std::vector<TokenId>(2000);
  TokenRun last_;
};

TEST_F(StateTest, AWindowGivesBackThePagesBehindIt) {
  Use({.kind = kWindowed, .window = 64, .pages = 8});
  SequenceState state(*store_, NamedScope("a"));
  EXPECT_EQ(RunTo(state, 1000), 1000);
  EXPECT_EQ(store_->pools[0].held(), 32);
  EXPECT_EQ(store_->pools[1].held(), 3);

  state.CutBack(900);  // The pool still has those.
  EXPECT_EQ(state.length(), 896);
  SequenceState twin(*store_, NamedScope("a"));
  EXPECT_EQ(RunTo(twin, 1000), 8);
  twin.Clear();
  state.CutBack(500);
  EXPECT_EQ(RunTo(state, 500), 500);
}

TEST_F(StateTest, OnlyForksAndSequencesOfOneScopeShare) {
  Use({.pages = 100});
  SequenceState first(*store_, NamedScope("a"));
  RunTo(first, 100);
  for (const auto& [scope, computed] :
       {std::pair(NamedScope("a"), 4), {NamedScope("b"), 100}, {PrivateScope(), 100}}) {
    SequenceState other(*store_, scope);
    EXPECT_EQ(RunTo(other, 100), computed);
  }
  SequenceState fork(*store_, PrivateScope());
  fork.ForkFrom(first);
  EXPECT_EQ(RunTo(fork, 100), 4);
}

TEST_F(StateTest, RecurrentStateReturnsToItsCheckpoints) {
  Use({.kind = kCheckpointed, .pages = 6});
  SequenceState state(*store_, NamedScope("a"));
  state.ExpectReturnTo(70);
  RunTo(state, 110);
  const auto held = ::testing::Ne(kNoPage);
  EXPECT_THAT(last_.pages[1], ElementsAre(kNoPage, held, held, held));
  for (int length = 111; length <= 1000; ++length) RunTo(state, length);
  EXPECT_EQ(store_->pools[1].held(), 2);

  state.CutBack(999);
  EXPECT_EQ(state.length(), 992);
  state.CutBack(300);  // Only the one that was asked for has outlasted all that decoding.
  EXPECT_EQ(state.length(), 64);
}

TEST_F(StateTest, WhereTwoSequencesPartAThirdFindsACheckpoint) {
  Use({.kind = kCheckpointed, .pages = 12});
  std::vector<int> computed;
  for (int i = 0; i < 3; ++i) {
    text_[200] = i;
    SequenceState state(*store_, NamedScope("a"));
    computed.push_back(RunTo(state, 300));
  }
  EXPECT_THAT(computed, ElementsAre(300, 300 - kStep, 300 - 192));
}

}  // namespace
}  // namespace isofuse::testing
