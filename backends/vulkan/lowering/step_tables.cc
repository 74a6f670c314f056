#include "backends/vulkan/lowering/step_tables.h"

#include <algorithm>
#include <span>

#include "backends/common/portable.h"
#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

static_assert(kPiece == kSquaresPiece && kUnit == kProductUnit);
static_assert(kMaxSegments == kMaxProductSegments && kTileRows == kSquaresPiece);
static_assert(kPageKeys == kPageTokens && kPageKeys == kAttentionPiece);
static_assert(kSpanKeys == kAttentionSpan);

constexpr uint kPagesGrain = 256;

static_assert(sizeof(TokenRow) == sizeof(isofuse::TokenRow));

template <typename T>
void CopyTo(std::byte* to, const std::vector<T>& table) {
  std::ranges::copy(std::as_bytes(std::span(table)), to);
}

OutputRow Describe(const Output& output, uint position) {
  constexpr float kMostInverse = 1e30f;
  const Sampling& sampling = output.sampling;
  return {.row = static_cast<uint>(output.row),
          .position = position,
          .forced = output.forced.value_or(-1),
          .inverse_temperature =
              sampling.temperature > 0 ? std::min(1 / sampling.temperature, kMostInverse) : 0,
          .top_k = static_cast<uint>(sampling.top_k),
          .top_p = sampling.top_p,
          .log_min_p = portable::Log(std::clamp(sampling.min_p, portable::kTiny, 1.0f)),
          .seed_low = static_cast<uint>(sampling.seed),
          .seed_high = static_cast<uint>(sampling.seed >> 32),
          .alternatives = static_cast<uint>(output.alternatives)};
}

}  // namespace

StepShape StepShape::Largest(const Plan& plan) {
  const auto tokens = static_cast<uint>(plan.limits.tokens);
  const auto groups = static_cast<uint>(FlatGroups(plan));
  return {.size = {StepSize::kEveryEntry, plan.limits.tokens, plan.limits.outputs},
          .groups = groups,
          .table_rows = static_cast<uint>(MostFlatRows(plan)),
          .tiles = tokens,
          .runs = tokens,
          .pages = RoundUp<uint>(groups * MostFlatPages(plan), kPagesGrain),
          .spans = CeilDiv<uint>(plan.graph.context, kSpanKeys),
          .sampling = {kMaxSpreadRounds, true, true}};
}

EncodedStep::EncodedStep(const Step& step, const Plan& plan)
    : shape_{.size = StepSize::Of(step), .groups = static_cast<uint>(FlatGroups(plan))} {
  for (uint group = 0; group < shape_.groups; ++group) {
    FlatGroup& flat = groups_.emplace_back(Flatten(step, plan, static_cast<int>(group)));
    for (isofuse::TokenRow& row : flat.rows) row.first_page += static_cast<int>(shape_.pages);
    shape_.pages += flat.pages.size();
    shape_.table_rows = std::max<uint>(shape_.table_rows, flat.rows.size());
  }
  shape_.pages = RoundUp(shape_.pages, kPagesGrain);
  for (uint row = 0; const TokenRun& run : step.runs) {
    const auto count = static_cast<uint>(run.tokens.size());
    AddRun(row, count);
    row += count;
    shape_.spans = std::max(shape_.spans, CeilDiv(run.first_position + count, kSpanKeys));
  }
  for (const Output& output : step.outputs) {
    outputs_.push_back(Describe(output, groups_[0].rows[output.row].position + output.ahead));
  }
  shape_.sampling = SamplingShape::Of(step);
}

EncodedStep::EncodedStep(int fixed_rows)
    : shape_{.size = {.rows = fixed_rows}, .table_rows = static_cast<uint>(fixed_rows)},
      groups_{{FixedRowTable(fixed_rows)}} {
  AddRun(0, fixed_rows);
}

void EncodedStep::AddRun(uint first_row, uint rows) {
  runs_.push_back({first_row, rows});
  for (uint i = 0; i < rows; i += kTileQueries) {
    tiles_.push_back({first_row + i, std::min(kTileQueries, rows - i)});
  }
  shape_.runs = runs_.size();
  shape_.tiles = tiles_.size();
}

void EncodedStep::WriteTo(std::byte* tables) const {
  std::byte* pages = tables + shape_.pages_offset();
  for (uint group = 0; group < shape_.groups; ++group) {
    CopyTo(tables + shape_.rows_offset(group), groups_[group].rows);
    CopyTo(pages, groups_[group].pages);
    pages += groups_[group].pages.size() * sizeof(PageId);
  }
  CopyTo(tables + shape_.tiles_offset(), tiles_);
  CopyTo(tables + shape_.runs_offset(), runs_);
  CopyTo(tables + shape_.outputs_offset(), outputs_);
}

}  // namespace isofuse::vulkan
