// One function for each op. It returns when the op is done.
#pragma once

#include "backends/cpu/lowering/workspace.h"
#include "graph/ops.h"

namespace isofuse::cpu {

static_assert(kOpFields<> == 123, "honour the new field here, or refuse it in cpu_backend.cc");

// row_ops.cc
void Run(const ops::Embed& op, Workspace& space);
void Run(const ops::EmbedPositions& op, Workspace& space);
void Run(const ops::SelectOutputs& op, Workspace& space);
void Run(const ops::Columns& op, Workspace& space);
void Run(const ops::Add& op, Workspace& space);
void Run(const ops::AddBias& op, Workspace& space);
void Run(const ops::Multiply& op, Workspace& space);
void Run(const ops::Scale& op, Workspace& space);
void Run(const ops::Activate& op, Workspace& space);
void Run(const ops::Im2col& op, Workspace& space);
void Run(const ops::SoftCap& op, Workspace& space);
void Run(const ops::LayerNorm& op, Workspace& space);
void Run(const ops::RmsNorm& op, Workspace& space);
void Run(const ops::Rope& op, Workspace& space);
void Run(const ops::CacheWrite& op, Workspace& space);
void Run(const ops::Sample& op, Workspace& space);

// Turns every head of `x` in place.
void Rotate(const Graph& graph, const ops::Rotation& rotation, int position, Row x);

// products.cc
void Run(const ops::Product& op, Workspace& space);

// The weights with which each thread starts, when there are few tokens. Not for experts.
std::vector<Reads> FirstReads(const ops::Product& op, const Graph& graph, const ThreadPool& pool);

// stages.cc

// Some columns of one row of a product's result, or of one slot of it.
struct Stretch {
  Row values;
  int row;
  int first_column;
  Row out;  // Where they go, if anywhere. Until then it holds their gate.
  int expert = 0;
};

// Stretches lie too far apart for the processor to see the next ones coming.
inline constexpr int kRowsAhead = 4;

// Takes `stretch` through `stages`, none of which is a Mix, and stores it.
void FinishStretch(std::span<const ops::Stage> stages, const Stretch& stretch, ValueId domain,
                   Workspace& space);

// experts.cc
void Run(const ops::Route& op, Workspace& space);
void MultiplyByExperts(const ops::Product& op, Workspace& space);
void Run(const ops::ExpertRows& op, Workspace& space);
void Run(const ops::MixExperts& op, Workspace& space);

// recurrent.cc
void Run(const ops::ShortConvolution& op, Workspace& space);
void Run(const ops::DeltaRule& op, Workspace& space);

// plain_attention.cc
void Run(const ops::AttentionScores& op, Workspace& space);
void Run(const ops::Alibi& op, Workspace& space);
void Run(const ops::AddMask& op, Workspace& space);
void Run(const ops::CausalMask& op, Workspace& space);
void Run(const ops::Softmax& op, Workspace& space);
void Run(const ops::AttentionValues& op, Workspace& space);

// attention.cc
void Run(const ops::Attention& op, Workspace& space);

}  // namespace isofuse::cpu
