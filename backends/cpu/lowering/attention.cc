// Fused attention. Queries of one sequence that share a cache head form tiles. With many tiles, as
// in prefill, a task walks one tile's spans in turn. With few, each span is a task and the states
// are merged afterwards. Either way pieces, then spans, are merged left to right
// (graph/plan/reductions.h); attention_math.cc has the order inside a piece.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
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

// One cache head after another, so that threads work on the same keys at the same time. Each task
// makes its own tile, since one thread would take as long over them as all do over the sums.
class Tiles {
 public:
  Tiles(const ops::Attention& op, Workspace& space)
      : op_(op),
        space_(space),
        queries_(space[op.queries]),
        cache_(space.graph()[op.key_cache].shape),
        group_(queries_.columns / cache_.columns) {
    const TokenRun* run = nullptr;
    for (int row = 0; row < queries_.rows; ++row) {
      const TokenRun* before = std::exchange(run, space.token(op.queries, row).run);
      for (int query = row * group_; query < (row + 1) * group_; ++query, before = run) {
        if (starts_.empty() || run != before || query - starts_.back() == kTileQueries)
          starts_.push_back(query);
      }
    }
    starts_.push_back(queries_.rows * group_);
  }

  int in_head() const { return static_cast<int>(starts_.size()) - 1; }
  int size() const { return cache_.columns / cache_.cache.head_size * in_head(); }

  QueryTile operator[](int index) const {
    const int head = index / in_head();
    const int first = starts_[index % in_head()];
    const TokenRun* run = space_.token(op_.queries, first / group_).run;
    QueryTile tile = {space_.state().Head(op_.key_cache, head, run),
                      space_.state().Head(op_.value_cache, head, run),
                      op_.scale,
                      op_.soft_cap,
                      op_.window,
                      starts_[index % in_head() + 1] - first};
    for (int i = 0; i < tile.count; ++i) {
      const int row = (first + i) / group_;
      const size_t query_head = head * group_ + (first + i) % group_;
      const StepToken token = space_.token(op_.queries, row);
      tile.queries[i] = &queries_[row][query_head * cache_.cache.head_size];
      tile.biases[i] = {space_.RowOf(op_.mask, row).data(),
                        op_.slopes ? space_.Vector(*op_.slopes)[query_head] : 0, token.position,
                        op_.sinks ? &space_.Vector(*op_.sinks)[query_head] : nullptr};
      tile.positions[i] = op_.causal ? token.last_seen : cache_.rows.fixed - 1;
    }
    return tile;
  }

 private:
  const ops::Attention& op_;
  Workspace& space_;
  Matrix queries_;
  const Shape& cache_;
  int group_;                // The query heads that share a cache head.
  std::vector<int> starts_;  // Among one cache head's queries, row after row; and then their end.
};

Row ResultOf(const ops::Attention& op, const QueryTile& tile, int query, Workspace& space) {
  return {space[op.out].data + (tile.queries[query] - space[op.queries].data),
          static_cast<size_t>(tile.values.size)};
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
  const Matrix queries = space[op.queries];
  for (int query = 0; query < tile.count; ++query) {
    const size_t place = tile.queries[query] - queries.data;
    space.Check(op.queries, static_cast<int>(place / queries.stride),
                ConstRow(tile.queries[query], tile.keys.size));
    float weight = total[query].weight;  // 0 if a mask hides every key.
    if (const float* sink = tile.biases[query].sink; sink != nullptr && weight != 0) {
      weight += portable::Exp(*sink - total[query].peak) + 0 * *sink;  // NaN if it is not finite.
    }
    Scale(ConstRow(total[query].values, size), weight == 0 ? 0 : portable::Reciprocal(weight),
          ResultOf(op, tile, query, space));
  }
}

void AttendByTile(const ops::Attention& op, const Tiles& tiles, Workspace& space) {
  space.pool().Run(tiles.size(), [&](int index, int /*thread*/) {
    const QueryTile tile = tiles[index];
    for (int query = 0; query < tile.count; ++query) {
      PrefetchRow(ConstRow(tile.queries[query], tile.keys.size));
      PrefetchOutput(ResultOf(op, tile, query, space));
    }
    Finish(op, tile, space, [&](int span) {
      States states;
      AttendSpan(tile, FirstSpan(tile) + span, states.data());
      return states;
    });
  });
}

void AttendBySpan(const ops::Attention& op, const Tiles& tiles, int spans, Workspace& space) {
  std::vector<States> partial(static_cast<size_t>(tiles.size()) * spans);
  space.pool().Run(static_cast<int>(partial.size()), [&](int index, int /*thread*/) {
    const QueryTile tile = tiles[index / spans];
    AttendSpan(tile, FirstSpan(tile) + index % spans, partial[index].data());
  });
  space.pool().Run(tiles.size(), [&](int index, int /*thread*/) {
    Finish(op, tiles[index], space,
           [&](int span) -> const States& { return partial[index * spans + span]; });
  });
}

}  // namespace

void Run(const ops::Attention& op, Workspace& space) {
  const Tiles tiles(op, space);
  int spans = 0;
  if (tiles.size() < kTilesPerThread * space.pool().threads()) {
    for (int i = 0; i < tiles.in_head(); ++i) spans = std::max(spans, SpansOf(tiles[i]));
  }
  if (spans > 1) {
    AttendBySpan(op, tiles, spans, space);
  } else {
    AttendByTile(op, tiles, space);
  }
}

}  // namespace isofuse::cpu
