#include "models/text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "models/text/utf8.h"

namespace isofuse {
namespace {

constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);
constexpr int kMaxDecomposition = 4;

// Joins nothing before it, but utf8proc 2.8 would let a Hangul syllable swallow it.
constexpr char32_t kHangulVowelOYae = 0x11A7;

int CombiningClass(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own ordering takes quadratic time on a long run of marks.
void OrderMarks(std::vector<int32_t>& codes) {
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::ranges::find_if(run, codes.end(), CombiningClass);
    const auto end = std::ranges::find(run, codes.end(), 0, CombiningClass);
    std::ranges::stable_sort(run, end, {}, CombiningClass);
    run = end;
  }
}

// Moves the decomposed `codes` to the end of `text`, composed.
void Compose(std::vector<int32_t>& codes, std::string& text) {
  if (codes.size() == 1 && codes[0] < 0x80) {
    text += static_cast<char>(codes[0]);
  } else {
    OrderMarks(codes);
    codes.push_back(0);  // It encodes in place, and writes a terminator.
    const auto size = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, kCompose);
    text.append(reinterpret_cast<const char*>(codes.data()), size);
  }
  codes.clear();
}

std::string ToNfc(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  std::vector<int32_t> codes;
  while (!text.empty()) {
    const Utf8Character character = FirstCharacter(text);
    text.remove_prefix(character.size);
    if (character.code < 0x80 || character.code == kHangulVowelOYae) Compose(codes, result);
    std::array<int32_t, kMaxDecomposition> parts{};
    const auto count =
        utf8proc_decompose_char(character.code, parts.data(), parts.size(), kCompose, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  }
  Compose(codes, result);
  return result;
}

std::string MarkSpaces(std::string_view text) {
  std::string result;
  for (const char& byte : text) result += byte == ' ' ? kSpaceMark : std::string_view(&byte, 1);
  return result;
}

}  // namespace

std::string Normalize(const NormalizerSpec& spec, std::string_view text) {
  std::string result = spec.nfc ? ToNfc(text) : std::string(text);
  if (spec.prepends_mark && !result.empty()) result.insert(0, kSpaceMark);
  return spec.marks_spaces ? MarkSpaces(result) : result;
}

}  // namespace isofuse
