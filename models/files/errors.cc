#include "models/files/errors.h"

#include "absl/strings/escaping.h"

namespace isofuse {

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  return absl::StrCat("\"", absl::CHexEscape(std::string(text.substr(0, kMaxBytes))),
                      text.size() > kMaxBytes ? "...\"" : "\"");
}

}  // namespace isofuse
