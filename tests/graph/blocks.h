// Graph pieces whose weights are all zero: these tests look only at structure.
#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"

namespace isofuse::testing {

inline constexpr int kContext = 64;
inline constexpr int kWidth = 32;
inline constexpr int kHeadSize = 8;
inline constexpr CacheLayout kKeys = {CacheRole::kKeys, kHeadSize};
inline constexpr CacheLayout kValues = {CacheRole::kValues, kHeadSize};

inline WeightId Zeros(GraphBuilder& b, int rows, int columns, std::string name = "w") {
  const std::vector<float> zeros(static_cast<size_t>(rows) * columns);
  return b.Constant(Weight::FromFloats(std::move(name), rows, zeros));
}

inline ValueId Norm(GraphBuilder& b, ValueId x, int group = kWidth) {
  return b.RmsNorm(x, Zeros(b, 1, group), 1e-5f);
}

inline ValueId Project(GraphBuilder& b, ValueId x, int rows = kWidth) {
  return b.Product(x, Zeros(b, rows, b.graph().columns(x)));
}

// Has everything that a rule looks for: biases, head norms and grouped queries.
inline Graph Decoder(int layers) {
  GraphBuilder b(kContext);
  const ops::Rotation rotation{Zeros(b, kContext, kHeadSize), ops::Pairing::kHalves};
  ValueId x = b.Embed(Zeros(b, 100, kWidth));
  for (int layer = 0; layer < layers; ++layer) {
    const ValueId normed = Norm(b, x);
    const auto biased = [&](int rows) {
      return b.AddBias(Project(b, normed, rows), Zeros(b, 1, rows));
    };
    const ValueId q = b.Rope(Norm(b, biased(kWidth), kHeadSize), rotation);
    const ValueId keys = b.CacheWrite(b.Rope(Norm(b, biased(16), kHeadSize), rotation), kKeys);
    const ValueId values = b.CacheWrite(biased(16), kValues);
    const ValueId scores = b.CausalMask(b.Scale(b.AttentionScores(q, keys), 0.5f));
    x = b.Add(x, Project(b, b.AttentionValues(b.Softmax(scores, kContext), values)));
    const ValueId hidden = Norm(b, x);
    x = b.Add(x, Project(b, b.Multiply(b.Silu(Project(b, hidden, 48)), Project(b, hidden, 48))));
  }
  const ValueId logits = Project(b, b.SelectOutputs(Norm(b, x)), 100);
  b.Output(logits);
  b.Sample(logits);
  return std::move(b).Finish().value();
}

// A layer with GPT-2's beginning, Gemma's attention and four experts.
inline Graph OtherBlocks() {
  GraphBuilder b(kContext);
  const ValueId tokens = b.Embed(Zeros(b, 100, kWidth));
  ValueId x = b.Add(tokens, b.EmbedPositions(Zeros(b, kContext, kWidth)));
  const ValueId centred = b.LayerNorm(x, Zeros(b, 1, kWidth), Zeros(b, 1, kWidth), 1e-5f);
  const ValueId q = Project(b, centred);
  const ValueId keys = b.CacheWrite(Project(b, centred), kKeys);
  const ValueId values = b.CacheWrite(Project(b, centred), kValues);
  const ValueId scores = b.CausalMask(b.SoftCap(b.Scale(b.AttentionScores(q, keys), 0.5f), 50), 9);
  x = b.Add(x, Norm(b, Project(b, b.AttentionValues(b.Softmax(scores, kContext), values))));

  const ValueId hidden = Norm(b, x);
  const ops::Route route = b.Route(Project(b, hidden, 4), 2, false);
  const auto experts = [&](ValueId input, int rows, int depth) {
    return b.ExpertProduct(input, std::vector(4, Zeros(b, rows, depth)), route.experts);
  };
  const ValueId gated =
      b.Multiply(b.Gelu(experts(hidden, 24, kWidth)), experts(hidden, 24, kWidth));
  x = b.Add(x, b.MixExperts(experts(gated, kWidth, 24), route.shares));
  b.Output(Project(b, Norm(b, x)));
  return std::move(b).Finish().value();
}

}  // namespace isofuse::testing
