#pragma once

#include <compare>
#include <cstddef>
#include <limits>
#include <stdexcept>

namespace isofuse::schema {

inline constexpr int kUnbounded = std::numeric_limits<int>::max();

// How many of something there may be.
struct Count {
  auto operator<=>(const Count&) const = default;

  bool Allows(size_t count) const { return count >= least && count <= most; }

  int least = 0;
  int most = kUnbounded;
};

// Thrown where a sound schema or pattern cannot be enforced. It never leaves this room.
struct Unenforceable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A short schema can stand for an automaton of any size, so all that builds one pays from here.
class Budget {
 public:
  struct Spent {};

  static constexpr size_t kSteps = 10'000'000;

  void Spend(size_t steps) {
    if (steps > left_) throw Spent();
    left_ -= steps;
  }

 private:
  size_t left_ = kSteps;
};

}  // namespace isofuse::schema
