#include "models/text/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace isofuse {
namespace {

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

absl::Status Pcre2Error(int code) {
  std::array<char, 128> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return absl::InternalError(absl::StrCat("cannot cut text into words: ", message.data()));
}

}  // namespace

absl::StatusOr<WordSplitter> WordSplitter::Create(std::string_view pattern) {
  // PCRE2's \s also takes U+180E, which the reference's does not.
  const std::string exact = absl::StrReplaceAll(
      std::string(pattern), {{R"(\s)", R"(\p{White_Space})"}, {R"(\S)", R"(\P{White_Space})"}});
  int error = 0;
  size_t error_offset = 0;
  WordSplitter splitter;
  splitter.code_.reset(pcre2_compile(Units(exact), exact.size(), PCRE2_UTF | PCRE2_UCP, &error,
                                     &error_offset, nullptr),
                       pcre2_code_free);
  if (splitter.code_ == nullptr) return Pcre2Error(error);
  // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(splitter.code_.get(), PCRE2_JIT_COMPLETE);
  return splitter;
}

absl::StatusOr<std::vector<std::string_view>> WordSplitter::Split(
    const std::vector<std::string_view>& texts) const {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                                     pcre2_match_context_free);
  if (match == nullptr || context == nullptr) return Pcre2Error(PCRE2_ERROR_NOMEMORY);
  // A long word takes many steps, though only a few for each character.
  pcre2_set_match_limit(context.get(), std::numeric_limits<uint32_t>::max());
  const size_t* bounds = pcre2_get_ovector_pointer(match.get());

  std::vector<std::string_view> words;
  for (std::string_view rest : texts) {
    while (!rest.empty()) {
      const int outcome = pcre2_match(code_.get(), Units(rest), rest.size(), 0, PCRE2_NO_UTF_CHECK,
                                      match.get(), context.get());
      if (outcome == PCRE2_ERROR_NOMATCH) break;
      if (outcome < 0) return Pcre2Error(outcome);
      if (bounds[0] > 0) words.push_back(rest.substr(0, bounds[0]));
      words.push_back(rest.substr(bounds[0], bounds[1] - bounds[0]));
      rest.remove_prefix(bounds[1]);
    }
    if (!rest.empty()) words.push_back(rest);
  }
  return words;
}

}  // namespace isofuse
