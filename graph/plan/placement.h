// Where weights live when a GPU cannot hold them all. It still does all the arithmetic, on the same
// packed bytes, so no placement changes a bit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace isofuse {

// Consecutive fetches take turns, so that one arrives while the other is read.
inline constexpr int kFetchWindows = 2;

struct Home {
  enum class Kind : uint8_t {
    kDevice,
    kHost,     // Kernels read it across the link.
    kFetched,  // On the host, and copied to a window on the device ahead of its op.
    kSwapped,  // An expert that starts on the host. See Heat.
  };

  int window() const { return fetch % kFetchWindows; }

  Kind kind = Kind::kDevice;
  int fetch = 0;  // For kFetched: counts the ops that fetch, in order.
};

// The experts of one matrix each have one slot, on the device or on the host. Those on the host
// that a step uses are copied to a window just before their product. The hottest of them trade
// slots with the coldest on the device, so no expert is kept twice.
struct Heat {
  // An expert's heat follows the share of about so many recent tokens that used it.
  static constexpr float kTokens = 64;
  // A trade also sends an expert back, so it takes a lead of a few uses.
  static constexpr float kLead = 3 / kTokens;

  // How far one step moves the heat toward the share of its own tokens.
  static constexpr float Pull(int tokens) { return std::min(tokens / kTokens, 0.5f); }
};

struct Placement {
  Home operator[](WeightId id) const {
    return homes.empty() ? Home() : homes[static_cast<size_t>(id)];
  }

  std::vector<Home> homes;  // By weight. Empty if all are on the device.
  std::string summary;      // What is on the host, in words.
};

// A graph's placements, each with more on the host than the one before. First to go is what costs a
// step least: embedding tables, then the last experts of every matrix alike, then other products.
class Placements {
 public:
  explicit Placements(const Graph& graph);

  int last() const;
  Placement operator[](int level) const;  // Level 0 leaves all on the device.

 private:
  struct Dense {
    size_t op;
    size_t bytes;
    bool in_place;
  };

  const ops::Product& ProductAt(size_t op) const { return std::get<ops::Product>(graph_.ops[op]); }
  void SortDense();
  void MoveExperts(int count, Placement& placement) const;
  void MoveDense(int count, Placement& placement) const;

  const Graph& graph_;
  std::vector<WeightId> tables_;
  std::vector<size_t> mixtures_;  // Ops.
  int experts_ = 0;               // Of all those.
  std::vector<Dense> dense_;
};

}  // namespace isofuse
