#include "backends/common/flat_step.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace isofuse {

int FlatGroupFor(const Plan& plan, const Op& op, ValueId value) {
  const bool attends = std::holds_alternative<ops::Attention>(op) ||
                       std::holds_alternative<ops::AttentionScores>(op) ||
                       std::holds_alternative<ops::CausalMask>(op) ||
                       std::holds_alternative<ops::AttentionValues>(op);
  if (plan.graph.bidirectional && attends) return kWholeRunsGroup;
  return std::max(plan.buffer(value).group, 0);
}

FlatGroup Flatten(const Step& step, const Plan& plan, int group) {
  const bool whole_runs = plan.graph.bidirectional && group == kWholeRunsGroup;
  group = StateGroupOf(plan, group);
  const PageTable no_pages;
  const int fixed_rows = plan.groups.empty() ? 0 : plan.groups[group].fixed_rows;
  const bool checkpointed =
      !plan.groups.empty() && plan.groups[group].kind == StateGroup::Kind::kCheckpointed;
  FlatGroup flat;
  for (const TokenRun& run : step.runs) {
    const PageTable& pages = plan.groups.empty() ? no_pages : run.pages[group];
    const auto add_row = [&](TokenId token, int position) {
      const size_t index = position / kPageTokens;
      const PageId page = index < pages.size() ? pages[index] : kNoPage;
      const int slot =
          checkpointed ? run.TrailAt(position) : page * kPageTokens + position % kPageTokens;
      flat.rows.push_back({token, position, slot, static_cast<int>(flat.pages.size())});
    };
    int position = run.first_position;
    const int last = position + static_cast<int>(run.tokens.size()) - 1;
    for (const TokenId token : run.tokens) {
      add_row(token, whole_runs ? last : position);
      ++position;
    }
    while (run.tokens.empty() && position < fixed_rows) add_row(0, position++);
    const size_t wanted = CeilDiv(fixed_rows > 0 ? fixed_rows : position, kPageTokens);
    flat.pages.insert(flat.pages.end(), pages.begin(),
                      pages.begin() + std::min(wanted, pages.size()));
  }
  return flat;
}

int MostFlatRows(const Plan& plan) {
  int rows = plan.limits.tokens;
  for (const StateGroup& group : plan.groups) rows = std::max(rows, group.fixed_rows);
  return rows;
}

size_t MostFlatPages(const Plan& plan) {
  int positions = plan.graph.context;
  for (const StateGroup& group : plan.groups) positions = std::max(positions, group.fixed_rows);
  // Each run writes to a page of its own.
  const size_t runs = std::clamp(plan.limits.pages, 1, plan.most_runs());
  return runs * CeilDiv(positions, kPageTokens);
}

std::vector<TokenRow> FixedRowTable(int rows) {
  std::vector<TokenRow> table(rows);
  for (int i = 0; i < rows; ++i) table[i] = {.position = i, .slot = i};
  return table;
}

int MostRows(const Plan& plan) {
  int rows = std::max(plan.limits.tokens, plan.limits.outputs);
  for (const Value& value : plan.graph.values) rows = std::max(rows, value.shape.rows.fixed);
  return rows;
}

std::vector<int> TakeFaults(std::span<uint32_t> flags) {
  std::vector<int> rows;
  for (int row = 0; row < std::ssize(flags); ++row) {
    if (flags[row] == 0) continue;
    rows.push_back(row);
    flags[row] = 0;
  }
  return rows;
}

}  // namespace isofuse
