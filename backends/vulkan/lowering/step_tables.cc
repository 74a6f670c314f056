#include "backends/vulkan/lowering/step_tables.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "graph/plan/reductions.h"

namespace isofuse::vulkan {
namespace {

static_assert(kPiece == kSquaresPiece && kUnit == kProductUnit);
static_assert(kMaxSegments == kMaxProductSegments && kTileRows == kSquaresPiece);
static_assert(kPageKeys == kPageTokens && kPageKeys == kAttentionPiece);
static_assert(kSpanKeys == kAttentionSpan);

constexpr uint kPagesGrain = 256;

uint EndOf(const TokenRun& run) { return run.first_position + run.tokens.size(); }

template <typename T>
void Append(std::byte*& table, const T& entry) {
  std::memcpy(table, &entry, sizeof(entry));
  table += sizeof(entry);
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
          .log_min_p = std::max(std::log(std::min(sampling.min_p, 1.0f)), -200.0f),
          .seed_low = static_cast<uint>(sampling.seed),
          .seed_high = static_cast<uint>(sampling.seed >> 32)};
}

}  // namespace

StepShape StepShape::Of(const Step& step) {
  StepShape shape = {.rows = static_cast<uint>(step.rows()),
                     .outputs = static_cast<uint>(step.outputs.size()),
                     .fixed_rows = step.fixed_rows};
  for (const TokenRun& run : step.runs) {
    shape.tiles += CeilDiv(run.tokens.size(), kTileQueries);
    shape.pages += CeilDiv(EndOf(run), kPageKeys);
    shape.spans = std::max(shape.spans, CeilDiv(EndOf(run), kSpanKeys));
  }
  shape.pages = RoundUp(shape.pages, kPagesGrain);
  shape.draws = std::ranges::any_of(step.outputs, [](const Output& output) {
    return !output.forced && output.sampling.temperature > 0;
  });
  return shape;
}

StepShape StepShape::Largest(const Plan& plan) {
  const auto [tokens, outputs, pages] = plan.limits;
  const auto context = static_cast<uint>(plan.graph.context);
  // Each run writes to a page of its own.
  const uint runs = std::clamp(pages, 1, tokens);
  return {.rows = static_cast<uint>(tokens),
          .outputs = static_cast<uint>(outputs),
          .tiles = static_cast<uint>(tokens),
          .pages = RoundUp(runs * CeilDiv(context, kPageKeys), kPagesGrain),
          .spans = CeilDiv(context, kSpanKeys),
          .draws = true,
          .fixed_rows = true};
}

Step FixedRowsAsStep(int rows) {
  std::vector<PageId> pages(CeilDiv(rows, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  return {{{0, std::vector<TokenId>(rows), std::move(pages)}}};
}

void WriteTables(const Step& step, const StepShape& shape, std::byte* tables) {
  std::byte* rows = tables;
  std::byte* tiles = tables + shape.tiles_offset();
  std::byte* outputs = tables + shape.outputs_offset();
  std::byte* pages = tables + shape.pages_offset();
  std::vector<uint> positions;
  uint page_table = 0;
  for (const TokenRun& run : step.runs) {
    const auto count = static_cast<uint>(run.tokens.size());
    for (uint i = 0; i < count; ++i) {
      if (i % kTileQueries == 0) {
        Append(tiles,
               QueryTile{static_cast<uint>(positions.size()), std::min(kTileQueries, count - i)});
      }
      const uint position = positions.emplace_back(run.first_position + i);
      Append(rows, TokenRow{run.tokens[i], position, page_table,
                            static_cast<uint>(run.pages[position / kPageKeys])});
    }
    for (uint page = 0; page < CeilDiv(EndOf(run), kPageKeys); ++page, ++page_table) {
      Append(pages, run.pages[page]);
    }
  }
  for (const Output& output : step.outputs)
    Append(outputs, Describe(output, positions[output.row]));
}

}  // namespace isofuse::vulkan
