#include "engine/sampling/schema/dfa.h"

#include <utility>

#include "models/text/utf8.h"

namespace isofuse::schema {
namespace {

constexpr CharSet::Range kSurrogates = {0xD800, 0xDFFF};

struct Product {
  using Pair = std::pair<int, int>;

  bool Accepts(Pair at) const {
    return a.states()[at.first].accepts && b.states()[at.second].accepts;
  }

  std::optional<Pair> Step(Pair at, char32_t code) const {
    const Pair next = {a.Next(at.first, code), b.Next(at.second, code)};
    if (next.first == Dfa::kNowhere || next.second == Dfa::kNowhere) return std::nullopt;
    return next;
  }

  void AddCuts(Pair at, Dfa::Cuts& cuts) const {
    a.AddCuts(at.first, cuts);
    b.AddCuts(at.second, cuts);
  }

  const Dfa& a;
  const Dfa& b;
};

struct Opposite {
  bool Accepts(int at) const { return at == Dfa::kNowhere || !dfa.states()[at].accepts; }
  std::optional<int> Step(int at, char32_t code) const { return dfa.Next(at, code); }
  void AddCuts(int at, Dfa::Cuts& cuts) const { dfa.AddCuts(at, cuts); }

  const Dfa& dfa;
};

}  // namespace

Dfa Dfa::OneOf(std::span<const std::string_view> texts, Budget& budget) {
  std::vector sorted(texts.begin(), texts.end());
  std::ranges::sort(sorted);
  Dfa trie;
  if (!texts.empty()) trie.states_.emplace_back();
  for (std::string_view text : sorted) {
    budget.Spend(4 * text.size());
    int state = 0;
    while (!text.empty()) {
      const auto [code, size, whole] = FirstCharacter(text);
      text.remove_prefix(size);
      if (trie.Next(state, code) == kNowhere) {
        trie.states_[state].edges.push_back({{code, code}, static_cast<int>(trie.states_.size())});
        trie.states_.emplace_back();
      }
      state = trie.Next(state, code);
    }
    trie.states_[state].accepts = true;
  }
  return trie;
}

Dfa Dfa::Everything() {
  Dfa dfa;
  dfa.states_.push_back({.accepts = true});
  for (const CharSet::Range& range : RangesBetween({})) AddEdge(dfa.states_[0], {range, 0});
  return dfa;
}

Dfa Dfa::Intersection(const Dfa& other, Budget& budget) const {
  if (empty() || other.empty()) return {};
  return Explore(Product::Pair(0, 0), Product{*this, other}, budget);
}

Dfa Dfa::Complement(Budget& budget) const { return Explore(start(), Opposite{*this}, budget); }

int Dfa::Next(int state, char32_t code) const {
  if (state == kNowhere) return kNowhere;
  const std::vector<Edge>& edges = states_[state].edges;
  const auto edge = std::ranges::lower_bound(edges, code, {},
                                             [](const Edge& each) { return each.characters.last; });
  return edge != edges.end() && edge->characters.first <= code ? edge->next : kNowhere;
}

void Dfa::AddCuts(int state, Cuts& cuts) const {
  if (state == kNowhere) return;
  for (const Edge& edge : states_[state].edges) {
    cuts.insert(cuts.end(), {edge.characters.first, edge.characters.last + 1});
  }
}

bool Dfa::Matches(std::string_view text) const {
  int state = start();
  while (!text.empty() && state != kNowhere) {
    const Utf8Character character = FirstCharacter(text);
    state = Next(state, character.code);
    text.remove_prefix(character.size);
  }
  return state != kNowhere && states_[state].accepts;
}

std::vector<int> Dfa::Distances() const {
  std::vector<std::vector<int>> sources(states_.size());
  std::vector<int> distances(states_.size(), kUnbounded);
  std::vector<int> reached;
  for (int state = 0; state < std::ssize(states_); ++state) {
    for (const Edge& edge : states_[state].edges) sources[edge.next].push_back(state);
    if (!states_[state].accepts) continue;
    distances[state] = 0;
    reached.push_back(state);
  }
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const int source : sources[reached[i]]) {
      if (distances[source] != kUnbounded) continue;
      distances[source] = distances[reached[i]] + 1;
      reached.push_back(source);
    }
  }
  return distances;
}

// Surrogates are no characters, so no edge has them.
std::vector<CharSet::Range> Dfa::RangesBetween(Cuts cuts) {
  std::erase_if(cuts,
                [](char32_t cut) { return cut >= kSurrogates.first && cut <= kSurrogates.last; });
  cuts.insert(cuts.end(), {0, kSurrogates.first, kSurrogates.last + 1, kLastCharacter + 1});
  std::ranges::sort(cuts);
  std::vector<CharSet::Range> ranges;
  for (size_t i = 1; i < cuts.size(); ++i) {
    if (cuts[i - 1] != cuts[i] && cuts[i - 1] != kSurrogates.first)
      ranges.push_back({cuts[i - 1], cuts[i] - 1});
  }
  return ranges;
}

void Dfa::AddEdge(State& state, Edge edge) {
  Edge* last = state.edges.empty() ? nullptr : &state.edges.back();
  if (last != nullptr && last->next == edge.next &&
      last->characters.last + 1 == edge.characters.first) {
    last->characters.last = edge.characters.last;
  } else {
    state.edges.push_back(edge);
  }
}

void Dfa::Trim() {
  const std::vector<int> distances = Distances();
  std::vector<int> numbers(states_.size(), kNowhere);
  std::vector<State> kept;
  for (size_t state = 0; state < states_.size(); ++state) {
    if (distances[state] == kUnbounded) continue;
    numbers[state] = static_cast<int>(kept.size());
    kept.push_back(std::move(states_[state]));
  }
  for (State& state : kept) {
    for (Edge& edge : state.edges) edge.next = numbers[edge.next];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.next == kNowhere; });
  }
  states_ = std::move(kept);
}

}  // namespace isofuse::schema
