// Fused attention. Queries of one sequence that share a cache head form tiles. With many tiles, as
// in prefill, a task walks one tile's spans in turn. With few, each span is a task and the states
// are merged afterwards. Either way pieces, then spans, are merged left to right
// (graph/plan/reductions.h); attention_math.cc has the order inside a piece.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "backends/common/portable.h"
#include "backends/cpu/kernels/attention_math.h"
#include "backends/cpu/lowering/kernels.h"

namespace isofuse::cpu {
namespace {

constexpr int kTilesPerThread = 4;

using States = std::array<SoftmaxState, kTileQueries>;

// The spans in which any of a tile's queries sees a key.
int FirstSpan(const QueryTile& tile) { return tile.FirstVisible(0) / kAttentionSpan; }
int SpansOf(const QueryTile& tile) {
  return tile.positions[tile.count - 1] / kAttentionSpan + 1 - FirstSpan(tile);
}

// One cache head after another, so that threads work on the same keys at the same time.
std::vector<QueryTile> MakeTiles(const ops::Attention& op, Workspace& space) {
  const Matrix queries = space[op.queries];
  const Shape& cache = space.graph()[op.key_cache].shape;
  const int head_size = cache.cache.head_size;
  const int group_columns = queries.columns / cache.columns * head_size;
  std::vector<QueryTile> tiles;
  for (int head = 0; head < cache.columns / head_size; ++head) {
    const Matrix group = queries.ColumnRange(head * group_columns, group_columns);
    const size_t first_tile = tiles.size();
    const TokenRun* run = nullptr;
    for (int row = 0; row < group.rows; ++row) {
      const StepToken token = space.token(op.queries, row);
      for (int column = 0; column < group.columns; column += head_size) {
        if (tiles.size() == first_tile || token.run != run || tiles.back().count == kTileQueries) {
          run = token.run;
          tiles.push_back({space.state().Head(op.key_cache, head, run),
                           space.state().Head(op.value_cache, head, run), op.scale, op.soft_cap,
                           op.window});
        }
        QueryTile& tile = tiles.back();
        tile.queries[tile.count] = &group[row][column];
        const int query_head = (head * group_columns + column) / head_size;
        tile.biases[tile.count] = {
            space.RowOf(op.mask, row).data(), op.slopes ? space.Vector(*op.slopes)[query_head] : 0,
            token.position, op.sinks ? &space.Vector(*op.sinks)[query_head] : nullptr};
        tile.positions[tile.count++] = op.causal ? token.last_seen : cache.rows.fixed - 1;
      }
    }
  }
  return tiles;
}

// Merges states_of(span) for each span of the tile, counted from its first, and writes the results.
template <typename StatesOf>
void Finish(const ops::Attention& op, const QueryTile& tile, Workspace& space, StatesOf states_of) {
  const int size = tile.values.size;
  States total = states_of(0);
  for (int span = 1; span < SpansOf(tile); ++span) {
    const States& later = states_of(span);
    for (int query = 0; query < tile.count; ++query) Merge(later[query], size, total[query]);
  }
  for (int query = 0; query < tile.count; ++query) {
    float* out = space[op.out].data + (tile.queries[query] - space[op.queries].data);
    float weight = total[query].weight;  // 0 if a mask hides every key.
    if (const float* sink = tile.biases[query].sink; sink != nullptr && weight != 0) {
      weight += portable::Exp(*sink - total[query].peak) + 0 * *sink;  // NaN if it is not finite.
    }
    Scale(ConstRow(total[query].values, size), weight == 0 ? 0 : portable::Reciprocal(weight),
          Row(out, size));
  }
}

void AttendByTile(const ops::Attention& op, std::span<const QueryTile> tiles, Workspace& space) {
  space.pool().Run(static_cast<int>(tiles.size()), [&](int index, int /*thread*/) {
    Finish(op, tiles[index], space, [&](int span) {
      States states;
      AttendSpan(tiles[index], FirstSpan(tiles[index]) + span, states.data());
      return states;
    });
  });
}

void AttendBySpan(const ops::Attention& op, std::span<const QueryTile> tiles, int spans,
                  Workspace& space) {
  std::vector<States> partial(tiles.size() * spans);
  space.pool().Run(static_cast<int>(partial.size()), [&](int index, int /*thread*/) {
    const QueryTile& tile = tiles[index / spans];
    AttendSpan(tile, FirstSpan(tile) + index % spans, partial[index].data());
  });
  space.pool().Run(static_cast<int>(tiles.size()), [&](int index, int /*thread*/) {
    Finish(op, tiles[index], space,
           [&](int span) -> const States& { return partial[index * spans + span]; });
  });
}

}  // namespace

void Run(const ops::Attention& op, Workspace& space) {
  const Matrix queries = space[op.queries];
  for (int row = 0; row < queries.rows; ++row) space.Check(op.queries, row, queries[row]);
  const std::vector<QueryTile> tiles = MakeTiles(op, space);
  int spans = 0;
  for (const QueryTile& tile : tiles) spans = std::max(spans, SpansOf(tile));
  if (spans > 1 && std::ssize(tiles) < int64_t{kTilesPerThread} * space.pool().threads()) {
    AttendBySpan(op, tiles, spans, space);
  } else {
    AttendByTile(op, tiles, space);
  }
}

}  // namespace isofuse::cpu
