// A tokenizer as a file describes it, whichever the format. Strings point into the file.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "models/text/character_map.h"
#include "models/text/tokenizer.h"

namespace isofuse {

inline constexpr int kMaxVocabulary = 1 << 21;
inline constexpr size_t kMaxTokenBytes = 1024;

// SentencePiece's stand-in for a space.
inline constexpr std::string_view kSpaceMark = "▁";

// What WordPiece puts before a token that does not start a word.
inline constexpr std::string_view kContinuationMark = "##";

// How the vocabulary spells text.
enum class Alphabet {
  kBytes,       // One printable character for each byte, as in GPT-2.
  kCharacters,  // As it is, but with kSpaceMark for a space and <0xAB> for a lone byte.
  kWordPieces,  // As it is, but with kContinuationMark.
};

// How a word becomes tokens.
enum class WordModel { kBpe, kWordPiece, kUnigram };

// Where a kSpaceMark is put, so that a first word is spelled like any other. A segment is the text
// between two added tokens.
enum class SpacePrefix { kNever, kFirstSegment, kEverySegment };

// A token that is found by its spelling, before the text is cut into words.
struct AddedToken {
  TokenId id = 0;
  std::string_view text;
  bool special = false;
  bool normalized = false;  // Looked for in the normalised text.
  bool strips_left = false;
  bool strips_right = false;
};

// Runs on each segment, in this order.
struct NormalizerSpec {
  std::shared_ptr<const CharacterMap> character_map;
  bool nfc = false;
  bool cleans = false;  // Drops control characters, and makes all white space a plain space.
  bool strips_accents = false;
  bool lowers = false;
  bool prepends_mark = false;
  bool marks_spaces = false;

  bool operator==(const NormalizerSpec&) const = default;
};

using SpelledMerge = std::pair<std::string_view, std::string_view>;

// From the form "left right". Without a space the right side is empty, which no vocabulary has.
inline SpelledMerge SplitMerge(std::string_view merge) {
  const size_t space = merge.find(' ');
  if (space == std::string_view::npos) return {merge, ""};
  return {merge.substr(0, space), merge.substr(space + 1)};
}

struct TokenizerSpec {
  Alphabet alphabet = Alphabet::kBytes;
  std::vector<std::string_view> tokens;  // By id; empty where an id is unused.
  std::vector<AddedToken> added;

  NormalizerSpec normalizer;
  SpacePrefix prefix = SpacePrefix::kNever;  // Applied after the normaliser.
  bool prefixes_a_space = false;             // Even if the segment starts with one.
  bool trims_spaces = false;                 // Whether white space only separates words.
  std::vector<std::string_view> patterns;  // From word_patterns.h; each cuts the last one's words.

  WordModel model = WordModel::kBpe;
  // Which neighbours merge first: the earliest pair in `merges`, or else the two that spell the
  // token with the highest score.
  std::vector<SpelledMerge> merges;
  std::optional<std::vector<float>> scores;
  bool ignore_merges = false;        // A word that is in the vocabulary is one token.
  bool drops_unknown_bytes = false;  // Otherwise every byte must have a token.
  std::optional<TokenId> unknown;    // Set for WordPiece and Unigram.

  TextFrame frame;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
};

}  // namespace isofuse
