#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <optional>

namespace isofuse {

// The recorded commands of the shapes of step that were last used. Recording takes about as long
// as a short step, and decoding repeats one shape.
template <typename Shape, typename Recording>
class ReplayCache {
 public:
  struct Entry {
    Shape shape;
    int uses = 0;  // This one included.
    std::optional<Recording> recording;
  };

  // Valid until the next call, which may drop its recording.
  Entry& Use(const Shape& shape) {
    const auto found = std::ranges::find(entries_, shape, &Entry::shape);
    if (found != entries_.end()) {
      entries_.splice(entries_.end(), entries_, found);
    } else {
      if (entries_.size() == kCapacity) entries_.pop_front();
      entries_.push_back({shape});
    }
    Entry& entry = entries_.back();
    entry.uses = std::min(entry.uses + 1, kManyUses);
    return entry;
  }

  void Clear() { entries_.clear(); }

 private:
  static constexpr size_t kCapacity = 32;
  static constexpr int kManyUses = 1 << 20;

  std::list<Entry> entries_;  // The most recently used is last.
};

}  // namespace isofuse
