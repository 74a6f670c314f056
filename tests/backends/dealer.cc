#include "tests/backends/dealer.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "tests/backends/test_graph.h"

namespace isofuse::testing {

Limits LimitsFor(const Graph& graph, const Sequences& sequences, const Schedule& schedule) {
  constexpr int kSpares = 2;
  const int rows = std::ranges::max(schedule.sizes) + 3 + (graph.bidirectional ? graph.context : 0);
  return {rows, rows,
          static_cast<int>(sequences.size()) * CeilDiv(graph.context, kPageTokens) + kSpares};
}

Dealer::Dealer(const Plan& plan, const Sequences& sequences, const Schedule& schedule)
    : plan_(plan),
      sequences_(sequences),
      schedule_(schedule),
      tables_(sequences.size(), std::vector<PageTable>(plan.groups.size())),
      done_(sequences.size()) {
  for (const StateGroup& group : plan.groups) {
    std::deque<PageId>& pages = unused_.emplace_back(group.pages);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, std::mt19937(plan.limits.tokens));
  }
}

std::optional<Deal> Dealer::Next() {
  if (plan_.graph.entries.size() > TestGraph::kFixedEntry && encoded_ < std::ssize(sequences_)) {
    const TokenRun run = {.pages = TablesFor(encoded_, 0, 0)};
    return Deal{.step = {.runs = {run}, .entry = TestGraph::kFixedEntry}, .encoded = encoded_++};
  }
  const std::vector<int> counts = Counts();
  Deal deal;
  for (size_t i = 0; i < counts.size(); ++i) {
    const int sequence = static_cast<int>((i + steps_) % counts.size());
    if (counts[sequence] > 0) AddRun(sequence, counts[sequence], deal);
  }
  return deal.rows.empty() ? std::nullopt : std::optional(deal);
}

int Dealer::Left(size_t sequence) const {
  return static_cast<int>(sequences_[sequence].tokens.size()) - done_[sequence];
}

// How many tokens of each sequence the next step has.
std::vector<int> Dealer::Counts() {
  const int size = schedule_.sizes[steps_++ % schedule_.sizes.size()];
  std::vector<int> counts(sequences_.size());
  for (int dealt = 0, before = -1; dealt != before;) {
    before = dealt;
    for (size_t i = 0; i < counts.size(); ++i) {
      const int left = Left(i) - counts[i];
      const int part = std::clamp(size - dealt, 0, std::min(left, schedule_.ragged ? 1 : size));
      const int more = plan_.graph.bidirectional && part > 0 ? left : part;
      counts[i] += more;
      dealt += more;
    }
  }
  return counts;
}

std::vector<PageTable> Dealer::TablesFor(int sequence, int first, int end) {
  for (size_t index = 0; const StateGroup& group : plan_.groups) {
    std::deque<PageId>& unused = unused_[index];
    PageTable& table = tables_[sequence][index++];
    for (int behind = 0; behind < group.FirstPageFor(first); ++behind) {
      if (table[behind] != kNoPage) unused.push_front(std::exchange(table[behind], kNoPage));
    }
    const size_t wanted = CeilDiv(group.fixed_rows > 0 ? group.fixed_rows : end, kPageTokens);
    while (table.size() < wanted) {
      const bool skipped =
          group.kind == StateGroup::Kind::kCheckpointed && table.size() + 1 < wanted;
      table.push_back(skipped ? kNoPage : unused.at(0));
      if (!skipped) unused.pop_front();
    }
  }
  return tables_[sequence];
}

void Dealer::AddRun(int index, int count, Deal& deal) {
  const reference::Sequence& sequence = sequences_[index];
  const int first = std::exchange(done_[index], done_[index] + count);
  TokenRun run = {.first_position = first, .pages = TablesFor(index, first, first + count)};
  for (int position = first; position < first + count; ++position) {
    if (std::ranges::binary_search(sequence.wanted, position)) {
      deal.step.outputs.push_back({.row = static_cast<int>(deal.rows.size())});
      deal.outputs.push_back({index, position});
    }
    run.tokens.push_back(sequence.tokens[position]);
    deal.rows.push_back({index, position});
  }
  deal.step.runs.push_back(std::move(run));
}

}  // namespace isofuse::testing
