#include "backends/cuda/lowering/step_encoding.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <vector>

namespace isofuse::cuda {
namespace {

// Longer runs make better use of the tiled attention kernel, which reads the keys once for all
// rows.
constexpr int kMaxSplitRun = 16;

// The number of spans comes first. The lists of pages follow the spans, and count from the block's
// start.
struct Offsets {
  explicit Offsets(const StepShape& shape)
      : row_spans(rows + shape.rows * sizeof(TokenRow)),
        outputs(row_spans + shape.rows * sizeof(RowSpans)),
        tiles(RoundUp(outputs + shape.outputs * sizeof(OutputRow), alignof(QueryTile))),
        spans(tiles + shape.tiles * sizeof(QueryTile)) {}

  size_t rows = alignof(TokenRow);
  size_t row_spans;
  size_t outputs;
  size_t tiles;
  size_t spans;
};

int SpansUpTo(int position) { return position / kAttentionSpan + 1; }

// A step's tables, with `first_page` counting within `pages`.
class Tables {
 public:
  Tables(const Step& step, int max_spans) : row_spans(step.rows()) {
    for (const TokenRun& run : step.runs) {
      const int count = static_cast<int>(run.tokens.size());
      const int last = run.first_position + count - 1;
      if (count <= kMaxSplitRun && std::ssize(spans) + count * SpansUpTo(last) <= max_spans) {
        for (int i = 0; i < count; ++i) AddSpans(run, i);
      } else {
        for (int i = 0; i < count; i += QueryTile::kMaxRows) {
          tiles.push_back({row(i), std::min(count - i, QueryTile::kMaxRows), run.first_position + i,
                           first_page()});
        }
      }
      for (int position = run.first_position; const TokenId token : run.tokens) {
        const int slot = run.pages[position / kPageTokens] * kPageTokens + position % kPageTokens;
        rows.push_back({token, position++, slot, first_page()});
      }
      pages.insert(pages.end(), run.pages.begin(), run.pages.begin() + last / kPageTokens + 1);
    }
    // Blocks start in this order, and the longest should not be left for the end.
    std::ranges::sort(tiles, std::greater(), &QueryTile::first_position);
    for (const Output& output : step.outputs) {
      outputs.push_back(
          {output.sampling, output.row, rows[output.row].position, output.forced.value_or(-1)});
    }
  }

  std::vector<TokenRow> rows;
  std::vector<RowSpans> row_spans;
  std::vector<OutputRow> outputs;
  std::vector<QueryTile> tiles;
  std::vector<KeySpan> spans;
  std::vector<PageId> pages;

 private:
  int row(int in_run) const { return static_cast<int>(rows.size()) + in_run; }
  int first_page() const { return static_cast<int>(pages.size()); }

  void AddSpans(const TokenRun& run, int in_run) {
    const int position = run.first_position + in_run;
    const int count = SpansUpTo(position);
    row_spans[row(in_run)] = {static_cast<int>(spans.size()), count};
    for (int index = 0; index < count; ++index) {
      const int keys = position + 1 - index * kAttentionSpan;
      KeySpan& span = spans.emplace_back(KeySpan{row(in_run), keys, count == 1 ? 1 : 0});
      std::copy_n(&run.pages[static_cast<size_t>(index) * kSpanPieces],
                  std::min(CeilDiv(keys, kAttentionPiece), kSpanPieces), span.pages);
    }
  }
};

template <typename T>
void CopyTo(std::byte* to, const std::vector<T>& table) {
  std::ranges::copy(std::as_bytes(std::span(table)), to);
}

}  // namespace

StepShape LargestShape(const Plan& plan) {
  // A lone token may need no staging, so it is not the measure even when it is the limit.
  const int rows = std::max(plan.limits.tokens, 2);
  return {rows, std::max(plan.limits.outputs, 2), rows, true, true, true};
}

int MaxKeySpans(const Plan& plan) {
  const int64_t spans = int64_t{plan.limits.tokens} * SpansUpTo(plan.graph.context - 1);
  return static_cast<int>(std::min<int64_t>(spans, kMaxKeySpans));
}

size_t MaxEncodedBytes(const Plan& plan) {
  const size_t pages =
      static_cast<size_t>(plan.limits.tokens) * CeilDiv(plan.graph.context, kPageTokens);
  return Offsets(LargestShape(plan)).spans + MaxKeySpans(plan) * sizeof(KeySpan) +
         pages * sizeof(PageId);
}

EncodedStep EncodeStep(const Step& step, const Plan& plan, std::byte* block) {
  Tables tables(step, MaxKeySpans(plan));
  const StepShape shape = {
      static_cast<int>(tables.rows.size()),
      static_cast<int>(tables.outputs.size()),
      static_cast<int>(tables.tiles.size()),
      !tables.spans.empty(),
      std::ranges::any_of(tables.row_spans, [](RowSpans row) { return row.count > 1; }),
      step.fixed_rows};
  const Offsets offsets(shape);
  const size_t pages = offsets.spans + tables.spans.size() * sizeof(KeySpan);
  for (TokenRow& row : tables.rows) row.first_page += static_cast<int>(pages / sizeof(PageId));
  for (QueryTile& tile : tables.tiles) tile.first_page += static_cast<int>(pages / sizeof(PageId));

  const auto span_count = static_cast<int>(tables.spans.size());
  std::memcpy(block, &span_count, sizeof(span_count));
  CopyTo(block + offsets.rows, tables.rows);
  CopyTo(block + offsets.row_spans, tables.row_spans);
  CopyTo(block + offsets.outputs, tables.outputs);
  CopyTo(block + offsets.tiles, tables.tiles);
  CopyTo(block + offsets.spans, tables.spans);
  CopyTo(block + pages, tables.pages);
  return {shape, pages + tables.pages.size() * sizeof(PageId)};
}

std::vector<TokenRow> FixedRowTable(const Graph& graph) {
  int most = 0;
  for (const Value& value : graph.values) most = std::max(most, value.shape.rows.fixed);
  std::vector<TokenRow> rows(most);
  for (int i = 0; i < most; ++i) rows[i] = {.position = i, .slot = i};
  return rows;
}

StepTables TablesIn(const std::byte* block, const StepShape& shape) {
  const Offsets offsets(shape);
  return {.span_count = reinterpret_cast<const int*>(block),
          .rows = reinterpret_cast<const TokenRow*>(block + offsets.rows),
          .row_spans = reinterpret_cast<const RowSpans*>(block + offsets.row_spans),
          .outputs = reinterpret_cast<const OutputRow*>(block + offsets.outputs),
          .tiles = reinterpret_cast<const QueryTile*>(block + offsets.tiles),
          .spans = reinterpret_cast<const KeySpan*>(block + offsets.spans),
          .pages = reinterpret_cast<const PageId*>(block)};
}

}  // namespace isofuse::cuda
