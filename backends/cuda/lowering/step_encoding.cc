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

constexpr int kSpansPerSparePage = 8;

// The number of spans comes first. The lists of pages follow the spans, and count from the block's
// start.
struct Offsets {
  explicit Offsets(const TableShape& shape)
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

// One group's tables, with `first_page` counting within `pages`.
class Tables : public FlatGroup {
 public:
  Tables(const Step& step, const Plan& plan, int group)
      : FlatGroup(Flatten(step, plan, group)), row_spans(rows.size()) {
    for (int row = 0; const TokenRun& run : step.runs) {
      const int count = static_cast<int>(run.tokens.size());
      if (!plan.groups.empty() && count > 0)
        AddRun(plan.groups[StateGroupOf(plan, group)], row, count, MaxKeySpans(plan));
      row += count;
    }
    // Blocks start in this order, and the longest should not be left for the end.
    std::ranges::sort(tiles, std::greater(), &QueryTile::first_position);
    for (const Output& output : step.outputs) {
      outputs.push_back({output.sampling, output.row, rows[output.row].position + output.ahead,
                         output.forced.value_or(-1), output.alternatives});
    }
  }

  std::vector<RowSpans> row_spans;
  std::vector<OutputRow> outputs;
  std::vector<QueryTile> tiles;
  std::vector<KeySpan> spans;

 private:
  // The spans in which a row sees keys.
  struct Reach {
    Reach(const StateGroup& group, int position)
        : keys(group.fixed_rows > 0 ? group.fixed_rows : position + 1),
          first(group.FirstPageFor(position) / kSpanPieces),
          count(CeilDiv(keys, kAttentionSpan) - first) {}

    int keys;
    int first;
    int count;
  };

  void AddRun(const StateGroup& group, int first_row, int count, int max_spans) {
    const auto add_tile = [&](int row, int size) {
      tiles.push_back({row, size, rows[row].position, rows[row].first_page});
    };
    if (group.kind == StateGroup::Kind::kCheckpointed) return add_tile(first_row, count);
    const int end = first_row + count;
    int wanted = 0;
    for (int row = first_row; row < end && count <= kMaxSplitRun; ++row) {
      wanted += Reach(group, rows[row].position).count;
    }
    if (wanted > 0 && std::ssize(spans) + wanted <= max_spans) {
      const int settled_keys = group.fixed_rows > 0 ? 0 : rows[first_row].position;
      for (int row = first_row; row < end; ++row)
        AddSpans(row, {group, rows[row].position}, settled_keys);
      return;
    }
    for (int row = first_row; row < end; row += QueryTile::kMaxRows) {
      add_tile(row, std::min(end - row, QueryTile::kMaxRows));
    }
  }

  void AddSpans(int row, const Reach& reach, int settled_keys) {
    row_spans[row] = {static_cast<int>(spans.size()), reach.count};
    for (int index = reach.first; index < reach.first + reach.count; ++index) {
      const int first_key = index * kAttentionSpan;
      const int keys = reach.keys - first_key;
      const int settled = std::clamp(settled_keys - first_key, 0, kAttentionSpan) / kAttentionPiece;
      KeySpan& span = spans.emplace_back(KeySpan{row, keys, static_cast<int16_t>(reach.count == 1),
                                                 static_cast<int16_t>(settled), first_key});
      std::copy_n(&pages[rows[row].first_page + index * kSpanPieces],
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
  const int outputs = std::max(plan.limits.outputs, 2);
  const TableShape tables = {std::max(rows, MostFlatRows(plan)), outputs, rows, true, true, true};
  return {{StepSize::kEveryEntry, rows, outputs}, std::vector(FlatGroups(plan), tables)};
}

int MaxKeySpans(const Plan& plan) {
  int keys = plan.graph.context;
  for (const StateGroup& group : plan.groups) keys = std::max(keys, group.fixed_rows);
  const int64_t row_spans = CeilDiv(keys, kAttentionSpan);
  // A cache for many sequences has room for each to decode, also where they share most of their
  // pages. A span's scratch is a few thousandths of a page.
  const int64_t spare_pages = plan.limits.pages - CeilDiv(keys, kPageTokens);
  const int64_t decoding =
      std::min(plan.limits.outputs * row_spans, kMaxKeySpans + kSpansPerSparePage * spare_pages);
  return static_cast<int>(
      std::min(plan.limits.tokens * row_spans, std::max<int64_t>(decoding, kMaxKeySpans)));
}

size_t MaxEncodedBytes(const Plan& plan) {
  return RoundUp(Offsets(LargestShape(plan).groups[0]).spans + MaxKeySpans(plan) * sizeof(KeySpan) +
                     MostFlatPages(plan) * sizeof(PageId),
                 kBufferAlignment);
}

EncodedGroup EncodeGroup(const Step& step, const Plan& plan, int group, std::byte* block) {
  Tables tables(step, plan, group);
  const TableShape shape = {
      static_cast<int>(tables.rows.size()),
      static_cast<int>(tables.outputs.size()),
      static_cast<int>(tables.tiles.size()),
      !tables.spans.empty(),
      std::ranges::any_of(tables.row_spans, [](RowSpans row) { return row.count > 1; }),
      std::ranges::any_of(step.runs, [](const TokenRun& run) { return run.tokens.size() > 1; })};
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

StepTables TablesIn(const std::byte* block, const TableShape& shape) {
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
