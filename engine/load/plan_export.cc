#include "engine/load/plan_export.h"

#include <array>
#include <vector>

#include "graph/dump.h"
#include "plan_generated.h"

namespace isofuse {
namespace {

constexpr uint32_t kPlanVersion = 1;

template <typename Id>
std::vector<int32_t> Indexes(const std::vector<Id>& ids) {
  std::vector<int32_t> indexes;
  for (const Id id : ids) indexes.push_back(static_cast<int32_t>(id));
  return indexes;
}

}  // namespace

std::string ExportPlan(const Plan& plan) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<stored::PlanValue>> values;
  for (const Value& value : plan.graph.values) {
    const Buffer& buffer = plan.buffers[values.size()];
    values.push_back(stored::CreatePlanValueDirect(
        builder, value.name.c_str(), ToText(value.shape).c_str(), buffer.offset, buffer.bytes));
  }
  std::vector<flatbuffers::Offset<stored::PlanWeight>> weights;
  for (const Weight& weight : plan.graph.weights) {
    const std::string format(Info(weight.format).name);
    weights.push_back(stored::CreatePlanWeightDirect(builder, weight.name.c_str(), format.c_str(),
                                                     weight.rows, weight.columns));
  }
  std::vector<flatbuffers::Offset<stored::PlanOp>> ops;
  for (const Op& op : plan.graph.ops) {
    const Operands operands = OperandsOf(op);
    const std::vector<int32_t> inputs = Indexes(operands.inputs);
    const std::vector<int32_t> outputs = Indexes(operands.outputs);
    const std::vector<int32_t> read = Indexes(operands.weights);
    ops.push_back(
        stored::CreatePlanOpDirect(builder, NameOf(op).c_str(), &inputs, &outputs, &read));
  }
  constexpr std::array kKinds = {"full", "windowed", "checkpointed"};
  std::vector<flatbuffers::Offset<stored::PlanGroup>> groups;
  size_t page_bytes = 0;
  for (const StateGroup& group : plan.groups) {
    const std::vector<int32_t> members = Indexes(group.values);
    groups.push_back(stored::CreatePlanGroupDirect(builder, kKinds[static_cast<size_t>(group.kind)],
                                                   group.window, group.fixed_rows, group.pages,
                                                   group.page_bytes, &members));
    page_bytes += group.page_bytes;
  }
  const Limits& limits = plan.limits;
  stored::FinishPlanBuffer(
      builder, stored::CreatePlanDirect(builder, kPlanVersion, plan.graph.context, limits.tokens,
                                        limits.outputs, limits.pages, page_bytes, plan.arena_bytes,
                                        &values, &weights, &ops, &groups));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

}  // namespace isofuse
