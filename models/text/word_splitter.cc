#include "models/text/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cstdint>
#include <limits>
#include <new>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace isofuse {
namespace {

PCRE2_SPTR Units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

absl::Status Pcre2Error(int code) {
  if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) throw std::bad_alloc();
  std::array<char, 128> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return absl::InternalError(absl::StrCat("cannot cut text into words: ", message.data()));
}

std::string InPcre2Terms(std::string_view pattern) {
  return absl::StrReplaceAll(
      std::string(pattern),
      {// PCRE2's \s also takes U+180E, which the reference's does not.
       {R"(\s)", R"(\p{White_Space})"},
       {R"(\S)", R"(\P{White_Space})"},
       // Only a number's first group needs to count the rest, which keeps the time linear.
       {R"(\p{N}{1,3}(?=(?:\p{N}{3})*)", R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+)"}});
}

}  // namespace

class WordSplitter::Matcher {
 public:
  explicit Matcher(Take take) : take_(take) {
    if (match_ == nullptr || context_ == nullptr) throw std::bad_alloc();
    // A long word takes many steps, though only a few for each character.
    pcre2_set_match_limit(context_.get(), std::numeric_limits<uint32_t>::max());
  }

  absl::Status Split(std::string_view text, std::span<const std::shared_ptr<pcre2_code>> codes) {
    if (text.empty()) return absl::OkStatus();
    if (codes.empty()) return take_(text);
    size_t done = 0;
    while (done < text.size()) {
      const int outcome = pcre2_match(codes[0].get(), Units(text), text.size(), done,
                                      PCRE2_NO_UTF_CHECK, match_.get(), context_.get());
      if (outcome == PCRE2_ERROR_NOMATCH) break;
      if (outcome < 0) return Pcre2Error(outcome);
      const size_t* bounds = pcre2_get_ovector_pointer(match_.get());
      const auto [begin, end] = std::pair(bounds[0], bounds[1]);
      RETURN_IF_ERROR(Split(text.substr(done, begin - done), codes.subspan(1)));
      RETURN_IF_ERROR(Split(text.substr(begin, end - begin), codes.subspan(1)));
      done = end;
    }
    return Split(text.substr(done), codes.subspan(1));
  }

 private:
  Take take_;
  std::shared_ptr<pcre2_match_data> match_{pcre2_match_data_create(1, nullptr),
                                           pcre2_match_data_free};
  std::shared_ptr<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                                pcre2_match_context_free};
};

absl::StatusOr<WordSplitter> WordSplitter::Create(std::span<const std::string_view> patterns) {
  WordSplitter splitter;
  for (const std::string_view pattern : patterns) {
    const std::string exact = InPcre2Terms(pattern);
    int error = 0;
    size_t error_offset = 0;
    const std::shared_ptr<pcre2_code> code(
        pcre2_compile(Units(exact), exact.size(), PCRE2_UTF | PCRE2_UCP, &error, &error_offset,
                      nullptr),
        pcre2_code_free);
    if (code == nullptr) return Pcre2Error(error);
    // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
    pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);
    splitter.codes_.push_back(code);
  }
  return splitter;
}

absl::Status WordSplitter::Split(std::string_view text, Take take) const {
  return Matcher(take).Split(text, codes_);
}

}  // namespace isofuse
