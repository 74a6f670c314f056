#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "engine/sampling/schema/compile.h"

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

  State Next(State state, uint8_t byte) {
    const Row* row = rows_[state].get();
    return row != nullptr && (*row)[byte] != kUnknown ? (*row)[byte] : Discover(state, byte);
  }

  // Whether the text may end here, and whether it has to.
  bool MayEnd(State state) const { return states_[state]->front() == kEmpty; }
  bool MustEnd(State state) const { return states_[state]->back() == kEmpty; }

  // Frees the transitions, which is most of the memory. States stay valid.
  void Forget();

 private:
  using Stack = int32_t;  // Its top frame. Equal stacks have the same number.
  using Row = std::array<State, 256>;

  struct Frame {
    RuleId rule;
    int progress;  // Parts or repetitions begun.
    Stack below;
  };

  static constexpr State kUnknown = -1;
  static constexpr Stack kEmpty = -1;

  Stack Push(Stack below, RuleId rule, int progress = 0);
  void Expand(Frame top, std::vector<Stack>& into);
  State Settle(std::vector<Stack> unsettled);
  State Discover(State state, uint8_t byte);

  Grammar grammar_;
  std::vector<Frame> frames_;
  absl::flat_hash_map<std::tuple<RuleId, int, Stack>, Stack> stacks_;
  std::map<std::vector<Stack>, State>
      known_states_;  // Sorted; each stack is empty or wants a byte.
  std::vector<const std::vector<Stack>*> states_;
  std::vector<std::unique_ptr<Row>> rows_;
};

}  // namespace isofuse::schema
