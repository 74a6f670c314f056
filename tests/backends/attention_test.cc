#include "tests/backends/backend_test.h"

namespace isofuse::testing {
namespace {

using enum Format;

enum AttentionInput { kQueries, kKeys, kValues };

class AttentionTest : public BackendTest {
 protected:
  void ExpectQkv(int depth, const QkvOptions& options, int length = 66) const {
    TestGraph g(length);
    const ValueId a = g.Input(depth);
    Expect(g, g.SelfAttention(g.Norm(g.Add(a, g.Input(depth))), options),
           {.rules = {"qkv_rope_cache", "norm_product", "attention"}, .lengths = {length, 1, 9}});
  }
};

ISOFUSE_ON_EVERY_BACKEND(AttentionTest);

TEST_P(AttentionTest, PlainOps) {
  TestGraph g(263);
  const ValueId queries = g.Input(4 * 32);
  g.Output(g.AttentionScores(queries, g.CacheWrite(g.Input(2 * 32), {CacheRole::kKeys, 32})));
  const ValueId weights = g.Input(4 * 263);
  Expect(g, g.AttentionValues(weights, g.CacheWrite(g.Input(2 * 32), {CacheRole::kValues, 32})));
}

TEST_P(AttentionTest, EveryHeadSizeAndGroup) {
  for (const int size : {32, 64, 128}) {
    for (const int group : {1, 3, 4, 7, 16}) {
      ExpectAttention({size, group, 2}, {}, {.lengths = {size * group > 256 ? 70 : 262, 1, 37}});
    }
  }
}

TEST_P(AttentionTest, ManySpans) {
  ExpectAttention({32, 7, 1}, {}, {.lengths = {530, 257}});
  ExpectAttention({64, 3, 1}, {}, {.lengths = {1061, 300}});
  ExpectAttention({128, 1, 1}, {}, {.lengths = {1283, 33}});
}

TEST_P(AttentionTest, ManyShortSequences) {
  std::vector<int> lengths;
  for (int length = 1; length <= 36; ++length) lengths.push_back(length);
  ExpectAttention({64, 2, 3}, {}, {.lengths = lengths});
}

TEST_P(AttentionTest, BothWaysOverWholeSequences) {
  for (const Heads heads : {Heads{32, 1, 2}, {64, 2, 1}}) {
    TestGraph g(263);
    g.MakeBidirectional();
    const ValueId queries = g.Input(heads.size * heads.group * heads.cached);
    const ValueId keys = g.Input(heads.size * heads.cached);
    Expect(g, g.Attend(queries, keys, g.Input(heads.size * heads.cached), heads.size),
           {.rules = {"attention"}, .lengths = {heads.size == 32 ? 262 : 70, 1, 37, 5, 32}});
  }
}

TEST_P(AttentionTest, QueriesAndKeysOf32) {
  const auto fill = [](const InputCell& cell) { return cell.input == kValues ? cell.normal : 32; };
  ExpectAttention({128, 2, 1}, {}, {.fill = fill});
}

// Each key outscores all before it by far, so one that leaked from the future would take over.
TEST_P(AttentionTest, MaskedKeysWithHugeScores) {
  const auto fill = [](const InputCell& cell) {
    if (cell.input == kValues) return cell.normal;
    return cell.input == kKeys ? static_cast<float>(cell.position) : 16;
  };
  ExpectAttention({64, 3, 1}, {}, {.fill = fill});
}

// Some pieces outscore those before them by little and some by much, at different places for each
// query.
TEST_P(AttentionTest, ScoresThatRiseSlowly) {
  const auto fill = [](const InputCell& cell) {
    if (cell.input == kValues || cell.column % 64 != 0) return cell.normal;
    return static_cast<float>(cell.input == kKeys ? cell.position : cell.position % 5) / 2;
  };
  for (const Format cache : {kF16, kQ8_0})
    ExpectAttention({64, 2, 1}, {.cache = cache}, {.lengths = {330}, .fill = fill});
}

// Prefill multiplies later values by zero where decoding has none, and that must change no bit.
TEST_P(AttentionTest, HiddenValuesFarAboveTheSeenOnes) {
  const auto fill = [](const InputCell& cell) {
    return cell.normal * (cell.input != kValues ? 1 : cell.position < 45 ? 1e-4f : 1e4f);
  };
  ExpectAttention({128, 1, 1}, {}, {.lengths = {100}, .fill = fill});
}

// Every later piece and span weighs nothing beside the first key.
TEST_P(AttentionTest, OneKeyFarAboveTheRest) {
  const auto fill = [](const InputCell& cell) {
    if (cell.input == kQueries) return 2.0f;
    return cell.input == kKeys && cell.position == 0 ? 20 : cell.normal;
  };
  ExpectAttention({64, 1, 2}, {}, {.fill = fill});
}

TEST_P(AttentionTest, CacheClampsToTheRangeOfF16) {
  const auto fill = [](const InputCell& cell) {
    return cell.normal * (cell.input == kValues ? 1e5f : 1);
  };
  ExpectAttention({32, 2, 1}, {}, {.fill = fill});
}

TEST_P(AttentionTest, QkvInEveryFormat) {
  for (const FormatInfo& info : BasicFormats()) {
    ExpectQkv(256, {{64, 3, 1}, info.format, info.format, info.format});
  }
}

TEST_P(AttentionTest, QkvInMixedFormats) {
  ExpectQkv(576, {{64, 3, 3}, kQ5_0, kQ5_0, kQ8_0, ops::Pairing::kAdjacent});
  ExpectQkv(2304, {{128, 2, 1}, kQ4_K, kQ4_K, kQ6_K});
  ExpectQkv(96, {{32, 4, 2}, kBF16, kQ4_0, kF32}, 290);
  ExpectQkv(33, {{32, 1, 1}, kF16, kF32, kBF16});
}

TEST_P(AttentionTest, QkvWithPairingsBiasesAndHeadNorms) {
  for (const int size : {32, 64, 128}) {
    for (const ops::Pairing pairing : {ops::Pairing::kHalves, ops::Pairing::kAdjacent}) {
      for (const auto& [biases, norms] : {std::pair(true, false), {false, true}, {true, true}}) {
        ExpectQkv(96, {{size, 2, 2}, kQ8_0, kQ8_0, kQ8_0, pairing, biases, norms});
      }
    }
  }
}

// Decoding may leave the norms to attention, whose own key then lies in any piece of any span.
TEST_P(AttentionTest, QkvWithHeadNormsOverSeveralSpans) {
  ExpectQkv(32, {.heads = {128, 8, 1}, .head_norms = true}, 330);
  ExpectQkv(32, {.heads = {64, 1, 3}, .head_norms = true}, 530);
}

// With more spans of heads than a GPU has multiprocessors, a block takes several in turn.
TEST_P(AttentionTest, QkvOfThousandsOfColumnsWithHeadNormsOverTwoSpans) {
  ExpectQkv(32, {.heads = {64, 1, 70}, .head_norms = true}, 320);
}

TEST_P(AttentionTest, QkvOfThousandsOfColumns) {
  ExpectQkv(256, {.heads = {128, 4, 8}, .q = kQ4_K, .k = kQ4_K, .v = kQ6_K, .head_norms = true},
            60);
}

TEST_P(AttentionTest, QkvWithoutANorm) {
  TestGraph g;
  Expect(g, g.SelfAttention(g.Input(96), {{64, 2, 1}}), {.rules = {"qkv_rope_cache"}});
}

}  // namespace
}  // namespace isofuse::testing
