#include "models/adapters/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <new>

namespace isofuse {

std::optional<NamePattern> NamePattern::Compile(const std::string& pattern) {
  int error = 0;
  size_t error_offset = 0;
  std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                    PCRE2_ANCHORED | PCRE2_ENDANCHORED, &error, &error_offset, nullptr),
      pcre2_code_free);
  if (error == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
  return code ? std::optional(NamePattern(std::move(code))) : std::nullopt;
}

bool NamePattern::Matches(std::string_view name) const {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                pcre2_match_data_free);
  if (match == nullptr) throw std::bad_alloc();
  const int outcome = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                  name.size(), 0, 0, match.get(), nullptr);
  if (outcome == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
  return outcome >= 0;
}

}  // namespace isofuse
