#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "absl/hash/hash.h"
#include "engine/sampling/schema/language.h"

namespace isofuse::schema {

// Matches a language byte by byte. A state is the set of parser stacks that the bytes so far may
// have left. States and transitions are made as they are first needed, so that after that a byte
// costs one look-up.
class Automaton {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;
  static constexpr State kStart = 1;

  explicit Automaton(Language language);

  // An automaton that starts where `other` is in `state`, without the memory that it has gathered.
  Automaton(const Automaton& other, State state);

  State Next(State state, uint8_t byte) {
    const Row* row = rows_[state].get();
    return row != nullptr && (*row)[byte] != kUnknown ? (*row)[byte] : Discover(state, byte);
  }

  // For a byte of a special token, which only Grammar::Literal takes.
  State NextInMarker(State state, uint8_t byte);

  // The tokens that Grammar::Token lets come next, and where one of them leads.
  std::vector<int32_t> ExpectedTokens(State state) const;
  State AfterToken(State state, int32_t token);

  State Either(State a, State b);

  // A state that takes the same texts of up to `characters`, and that most places in a string of
  // limited length have in common.
  State Alike(State state, int characters);

  // Whether the text may end here, and whether it has to.
  bool MayEnd(State state) const { return state != kDead && states_[state]->front() == kEmpty; }
  bool MustEnd(State state) const { return state != kDead && states_[state]->back() == kEmpty; }

  // Roughly, in bytes.
  size_t memory() const {
    return 100 * frames_.size() + 1500 * states_.size() + 4 * stacks_in_states_;
  }

 private:
  using Stack = int32_t;  // Its top frame. Equal stacks have the same number.
  using Row = std::array<State, 256>;

  struct Frame {
    RuleId rule;
    int progress;  // Parts, repetitions or characters begun.
    Stack below;
    uint32_t visit = 0;  // The last call of Settle that met it.
  };

  template <typename Key>
  using Numbers = std::unordered_map<Key, int32_t, absl::Hash<Key>>;

  static constexpr State kUnknown = -1;
  static constexpr Stack kEmpty = -1;

  const Rule& RuleOf(Stack stack) const { return (*grammar_)[frames_[stack].rule]; }
  Stack Push(Stack below, RuleId rule, int progress = 0);
  Stack Recounted(Stack stack, int characters, int levels);
  void Expand(Stack stack, std::vector<Stack>& into);
  void ExpandState(Frame top, std::vector<Stack>& into);
  void ExpandDistinct(Stack stack, std::vector<Stack>& into);
  State Settle(std::vector<Stack> unsettled);
  State Discover(State state, uint8_t byte);

  template <typename Takes>
  State Advance(State state, Takes takes);

  std::shared_ptr<const Grammar> grammar_;
  std::vector<Frame> frames_;
  Numbers<std::tuple<RuleId, int, Stack>> stacks_;
  Numbers<std::vector<Stack>> known_states_;  // Sorted; each is empty or wants a byte or token.
  std::vector<const std::vector<Stack>*> states_;
  std::vector<std::unique_ptr<Row>> rows_;
  uint32_t visits_ = 0;
  size_t stacks_in_states_ = 0;
};

}  // namespace isofuse::schema
