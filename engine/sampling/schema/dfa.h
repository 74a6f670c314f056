#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/sampling/schema/budget.h"
#include "engine/sampling/schema/char_set.h"

namespace isofuse::schema {

// A set of texts, as a deterministic automaton over characters. It starts in state 0, and every
// state leads to one that accepts. So the empty set has no states.
class Dfa {
 public:
  static constexpr int kNowhere = -1;
  static constexpr size_t kMaxStates = 50'000;

  struct Edge {
    CharSet::Range characters;
    int next;
  };

  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // In order.
  };

  using Cuts = std::vector<char32_t>;

  // All that a machine reaches from `start`. The machine has
  //   bool Accepts(const S&);
  //   std::optional<S> Step(const S&, char32_t);
  //   void AddCuts(const S&, Cuts&);  the characters for which Step may differ from the one before.
  template <typename S, typename Machine>
  static Dfa Explore(S start, Machine&& machine, Budget& budget);

  // `texts` are valid UTF-8.
  static Dfa OneOf(std::span<const std::string_view> texts, Budget& budget);
  static Dfa Everything();

  Dfa Intersection(const Dfa& other, Budget& budget) const;
  Dfa Complement(Budget& budget) const;

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  int start() const { return empty() ? kNowhere : 0; }
  int Next(int state, char32_t code) const;
  void AddCuts(int state, Cuts& cuts) const;
  bool Matches(std::string_view text) const;

  // For each state, the fewest characters after which it accepts.
  std::vector<int> Distances() const;

 private:
  static std::vector<CharSet::Range> RangesBetween(Cuts cuts);
  static void AddEdge(State& state, Edge edge);
  void Trim();

  std::vector<State> states_;
};

template <typename S, typename Machine>
Dfa Dfa::Explore(S start, Machine&& machine, Budget& budget) {
  std::map<S, int> numbers;
  std::vector<const S*> found = {&numbers.emplace(std::move(start), 0).first->first};
  Dfa dfa;
  for (size_t i = 0; i < found.size(); ++i) {
    if (found.size() > kMaxStates) throw Unenforceable("it needs over 50000 states");
    const S& from = *found[i];
    State& state = dfa.states_.emplace_back(State{machine.Accepts(from)});
    Cuts cuts;
    machine.AddCuts(from, cuts);
    budget.Spend(cuts.size() + 1);
    for (const CharSet::Range& range : RangesBetween(std::move(cuts))) {
      std::optional<S> to = machine.Step(from, range.first);
      if (!to) continue;
      const auto [known, is_new] = numbers.try_emplace(*std::move(to), found.size());
      if (is_new) found.push_back(&known->first);
      AddEdge(state, {range, known->second});
    }
  }
  dfa.Trim();
  return dfa;
}

}  // namespace isofuse::schema
