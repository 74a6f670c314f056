#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace isofuse {

// Passes text on until it spells a stop text, holding back only what may yet become one. The stop
// text that ends first wins, so the result does not depend on how the text is cut into pieces.
class StopMatcher {
 public:
  // Empty stop texts never match.
  explicit StopMatcher(std::vector<std::string> stops);

  std::string Push(std::string_view text);
  std::string Finish();  // What was held back.
  bool stopped() const { return stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace isofuse
