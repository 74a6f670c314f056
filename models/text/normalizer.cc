#include "models/text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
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

bool IsInvisible(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t category = utf8proc_category(code);
  return code == 0xFFFD || category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO;
}

void AppendLower(char32_t code, std::string& text) {
  AppendCharacter(utf8proc_tolower(static_cast<int32_t>(code)), text);
  if (code == U'İ') text += "\u0307";  // It keeps its dot.
}

// BERT's normaliser.
std::string Clean(const NormalizerSpec& spec, std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (absl::ascii_isprint(text[0])) {
      result += spec.lowers ? absl::ascii_tolower(text[0]) : text[0];
      text.remove_prefix(1);
      continue;
    }
    const auto [code, size, whole] = FirstCharacter(text);
    text.remove_prefix(size);
    if (spec.cleans && IsInvisible(code)) continue;
    std::array<int32_t, kMaxDecomposition> parts = {
        spec.cleans && IsWhiteSpace(code) ? ' ' : static_cast<int32_t>(code)};
    const size_t count =
        spec.strips_accents
            ? utf8proc_decompose_char(parts[0], parts.data(), parts.size(), kCompose, nullptr)
            : 1;
    for (const int32_t part : std::span(parts).first(count)) {
      if (spec.strips_accents && utf8proc_category(part) == UTF8PROC_CATEGORY_MN) continue;
      (spec.lowers ? AppendLower : AppendCharacter)(part, result);
    }
  }
  return result;
}

std::string MarkSpaces(std::string_view text) {
  std::string result;
  for (const char& byte : text) result += byte == ' ' ? kSpaceMark : std::string_view(&byte, 1);
  return result;
}

}  // namespace

std::string Normalize(const NormalizerSpec& spec, std::string_view text) {
  std::string result = spec.character_map ? spec.character_map->Apply(text) : std::string(text);
  if (spec.nfc) result = ToNfc(result);
  if (spec.cleans || spec.lowers) result = Clean(spec, result);
  if (spec.prepends_mark && !result.empty()) result.insert(0, kSpaceMark);
  if (spec.marks_spaces) return MarkSpaces(result);
  return result;
}

std::string TrimSpaces(std::string_view text) {
  std::string result;
  for (bool separated = false; !text.empty();) {
    const auto [code, size, whole] = FirstCharacter(text);
    if (!IsWhiteSpace(code)) {
      if (separated && !result.empty() && !text.starts_with(kSpaceMark)) result += ' ';
      result += text.substr(0, size);
    }
    separated = IsWhiteSpace(code);
    text.remove_prefix(size);
  }
  return result;
}

size_t NormalizedOffsets::Place(size_t offset) {
  // No character joins an ASCII one that follows it, so the text before that is settled.
  size_t cut = offset;
  while (spec_.nfc && cut > settled_ && (cut == text_.size() || (text_[cut] & 0x80) != 0)) --cut;
  settled_size_ += SizeUpTo(cut);
  settled_ = cut;
  return settled_size_ + SizeUpTo(offset);
}

size_t NormalizedOffsets::SizeUpTo(size_t offset) const {
  NormalizerSpec spec = spec_;
  spec.prepends_mark &= settled_ == 0;
  return Normalize(spec, text_.substr(settled_, offset - settled_)).size();
}

}  // namespace isofuse
