#include "models/text/tokenizer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/files/errors.h"
#include "models/text/added_tokens.h"
#include "models/text/alphabet.h"
#include "models/text/bpe.h"
#include "models/text/normalizer.h"
#include "models/text/token_floor.h"
#include "models/text/tokenizer_spec.h"
#include "models/text/unigram.h"
#include "models/text/utf8.h"
#include "models/text/word_pieces.h"
#include "models/text/word_splitter.h"

namespace isofuse {
namespace {

absl::Status CheckId(TokenId id, size_t size) {
  if (id >= 0 && id < size) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("token id ", id, " is outside a vocabulary of ", size));
}

absl::Status CheckLength(std::string_view token) {
  if (token.size() <= kMaxTokenBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the token ", Quoted(token), " is longer than ", kMaxTokenBytes, " bytes"));
}

// One more than the largest id, if the spec's tokens and ids are sound.
absl::StatusOr<size_t> CheckedSize(const TokenizerSpec& spec) {
  size_t size = spec.tokens.size();
  for (const std::string_view token : spec.tokens) RETURN_IF_ERROR(CheckLength(token));
  for (const AddedToken& token : spec.added) {
    RETURN_IF_ERROR(CheckId(token.id, kMaxVocabulary));
    RETURN_IF_ERROR(CheckLength(token.text));
    if (!ValidateUtf8(token.text).ok()) {
      return absl::InvalidArgumentError(absl::StrCat("token ", token.id, " is not valid UTF-8"));
    }
    size = std::max<size_t>(size, token.id + 1);
  }
  for (const auto* ids : {&spec.frame.before, &spec.frame.between, &spec.frame.after}) {
    for (const TokenId id : *ids) RETURN_IF_ERROR(CheckId(id, size));
  }
  RETURN_IF_ERROR(CheckId(spec.bos.value_or(0), size));
  RETURN_IF_ERROR(CheckId(spec.eos.value_or(0), size));
  RETURN_IF_ERROR(CheckId(spec.unknown.value_or(0), size));
  if (spec.model == WordModel::kUnigram && spec.scores->size() != spec.tokens.size()) {
    return absl::InvalidArgumentError(
        absl::StrCat(spec.tokens.size(), " tokens have ", spec.scores->size(), " scores"));
  }
  return size;
}

absl::Status CheckInput(std::string_view text, std::span<const ByteRange> ranges) {
  if (text.size() > kMaxEncodedBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("the text has ", text.size(), " bytes; the limit is ", kMaxEncodedBytes));
  }
  size_t reached = 0;
  for (const auto [begin, end] : ranges) {
    if (begin < reached || end < begin || end > text.size()) {
      return absl::InvalidArgumentError("literal ranges must be in order and within the text");
    }
    reached = end;
  }
  return absl::OkStatus();
}

std::vector<AddedToken> Select(std::vector<AddedToken> tokens, bool normalized) {
  std::erase_if(tokens, [&](const AddedToken& token) { return token.normalized != normalized; });
  return tokens;
}

// Where `ranges` of the whole text lie in `segment` once it is normalised.
std::vector<ByteRange> NormalizeRanges(const NormalizerSpec& normalizer,
                                       const AddedTokens::Segment& segment,
                                       std::span<const ByteRange> ranges) {
  const size_t end = segment.begin + segment.text.size();
  NormalizedOffsets offsets(normalizer, segment.text);
  const auto place = [&](size_t offset) {
    const size_t size = std::clamp(offset, segment.begin, end) - segment.begin;
    return normalizer == NormalizerSpec() ? size : offsets.Place(size);
  };
  std::vector<ByteRange> placed;
  auto range = std::ranges::upper_bound(ranges, segment.begin, {}, &ByteRange::end);
  for (; range != ranges.end() && range->begin < end; ++range) {
    placed.push_back({place(range->begin), place(range->end)});
  }
  return placed;
}

}  // namespace

struct Tokenizer::Stages {
  void SetVocabulary(const TokenizerSpec& spec, size_t size) {
    bytes.resize(size);
    special.resize(size);
    added.resize(size);
    for (size_t id = 0; id < spec.tokens.size(); ++id) {
      bytes[id] = BytesOf(alphabet, spec.tokens[id]);
    }
    for (const AddedToken& token : spec.added) {
      bytes[token.id] =
          alphabet == Alphabet::kCharacters ? BytesOf(alphabet, token.text) : token.text;
      special[token.id] = token.special;
      added[token.id] = true;
      added_ids.emplace(token.text, token.id);
    }
  }

  bool TakesPrefix(std::string_view text, bool is_first) const {
    if (!prefixes_a_space && (text.starts_with(' ') || text.starts_with(kSpaceMark))) return false;
    return prefix == SpacePrefix::kEverySegment ||
           (prefix == SpacePrefix::kFirstSegment && is_first);
  }

  Alphabet alphabet;
  AddedTokens raw_added;
  NormalizerSpec normalizer;
  AddedTokens normalized_added;
  SpacePrefix prefix;
  bool prefixes_a_space;
  bool trims_spaces;
  WordSplitter splitter;
  Bpe bpe;
  std::optional<WordPieces> word_pieces;  // These two take the place of `bpe`.
  std::optional<Unigram> unigram;
  TokenFloor floor;
  TextFrame frame;

  std::vector<std::string> bytes;
  std::vector<bool> special;
  std::vector<bool> added;
  std::map<std::string, TokenId, std::less<>> added_ids;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
};

// Text is cut at added tokens, normalised, cut at the added tokens that are found in normalised
// text, cut into words, and merged. Each piece goes all the way before the next is cut off.
class Tokenizer::Encoding {
 public:
  using Segment = AddedTokens::Segment;

  Encoding(const Stages& stages, const EncodeOptions& options)
      : stages_(stages), options_(options) {}

  absl::StatusOr<std::vector<TokenId>> Run(std::string_view text) {
    if (stages_.floor.RawExceeds(text, options_.max_tokens)) return TooMany();
    RETURN_IF_ERROR(ValidateUtf8(text));
    if (options_.add_special_tokens) tokens_ = stages_.frame.before;
    RETURN_IF_ERROR(stages_.raw_added.Split(text, options_.literal_ranges, options_.guarded_tokens,
                                            [&](const Segment& raw) { return AddRaw(raw); }));
    if (options_.add_special_tokens) {
      for (const TokenId token : stages_.frame.after) RETURN_IF_ERROR(AddToken(token));
    }
    return std::move(tokens_);
  }

 private:
  absl::Status TooMany() const {
    return absl::OutOfRangeError(
        absl::StrCat("the text has more than ", options_.max_tokens, " tokens"));
  }

  absl::Status CheckCount() const {
    return tokens_.size() > options_.max_tokens ? TooMany() : absl::OkStatus();
  }

  absl::Status AddToken(std::optional<TokenId> token) {
    if (token) tokens_.push_back(*token);
    return CheckCount();
  }

  absl::Status AddRaw(const Segment& raw) {
    if (stages_.floor.SegmentExceeds(raw.text, options_.max_tokens)) return TooMany();
    const std::string normalized = Normalize(stages_.normalizer, raw.text);
    std::vector<ByteRange> literal;
    if (!stages_.normalized_added.empty()) {
      literal = NormalizeRanges(stages_.normalizer, raw, options_.literal_ranges);
    }
    RETURN_IF_ERROR(stages_.normalized_added.Split(
        normalized, literal, options_.guarded_tokens, [&](const Segment& segment) {
          RETURN_IF_ERROR(AddWords(segment.text, raw.begin + segment.begin == 0));
          return AddToken(segment.token);
        }));
    return AddToken(raw.token);
  }

  absl::Status AddWords(std::string_view text, bool is_first) {
    std::string trimmed;
    if (stages_.trims_spaces) text = trimmed = TrimSpaces(text);
    if (text.empty()) return absl::OkStatus();
    if (stages_.floor.WordsExceed(text, options_.max_tokens)) return TooMany();
    std::string marked;
    if (stages_.alphabet == Alphabet::kCharacters && !stages_.word_pieces) {
      marked = Normalize(
          {.prepends_mark = stages_.TakesPrefix(text, is_first), .marks_spaces = true}, text);
      text = marked;
    }
    return stages_.splitter.Split(text, [&](std::string_view word) {
      if (stages_.word_pieces) {
        stages_.word_pieces->Encode(word, tokens_);
      } else if (stages_.unigram) {
        stages_.unigram->Encode(word, tokens_);
      } else {
        encoder_.Encode(word, options_.max_tokens);
      }
      return CheckCount();
    });
  }

  const Stages& stages_;
  const EncodeOptions& options_;
  std::vector<TokenId> tokens_;
  Bpe::Encoder encoder_{stages_.bpe, options_.guarded_tokens, tokens_};
};

absl::StatusOr<Tokenizer> Tokenizer::Create(const TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(const size_t size, CheckedSize(spec));
  Stages stages = {
      .alphabet = spec.alphabet,
      .raw_added = AddedTokens(Select(spec.added, /*normalized=*/false), {}),
      .normalizer = spec.normalizer,
      .normalized_added = AddedTokens(Select(spec.added, /*normalized=*/true), spec.normalizer),
      .prefix = spec.prefix,
      .prefixes_a_space = spec.prefixes_a_space,
      .trims_spaces = spec.trims_spaces,
      .frame = spec.frame,
      .bos = spec.bos,
      .eos = spec.eos,
  };
  stages.SetVocabulary(spec, size);
  ASSIGN_OR_RETURN(stages.splitter, WordSplitter::Create(spec.patterns));
  if (spec.model == WordModel::kWordPiece) {
    stages.word_pieces.emplace(spec, stages.special);
  } else if (spec.model == WordModel::kUnigram) {
    stages.unigram.emplace(spec, stages.special);
  } else {
    ASSIGN_OR_RETURN(stages.bpe, Bpe::Create(spec, stages.special));
    stages.floor = TokenFloor(spec, stages.bytes);
  }
  return Tokenizer(std::make_shared<const Stages>(std::move(stages)));
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(std::string_view text,
                                                       const EncodeOptions& options) const {
  RETURN_IF_ERROR(CheckInput(text, options.literal_ranges));
  return Encoding(*stages_, options).Run(text);
}

std::string Tokenizer::Decode(std::span<const TokenId> tokens) const {
  Utf8Stream stream;
  std::string text;
  for (const TokenId token : tokens) text += stream.Push(Bytes(token));
  text += stream.Finish();
  const bool prefixed = stages_->normalizer.prepends_mark || stages_->prefix != SpacePrefix::kNever;
  if (prefixed && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

std::string_view Tokenizer::Bytes(TokenId token) const {
  return token >= 0 && token < size() ? stages_->bytes[token] : std::string_view();
}

bool Tokenizer::IsSpecial(TokenId token) const {
  return token >= 0 && token < size() && stages_->special[token];
}

bool Tokenizer::IsAdded(TokenId token) const {
  return token >= 0 && token < size() && stages_->added[token];
}

std::optional<TokenId> Tokenizer::FindAdded(std::string_view text) const {
  const auto found = stages_->added_ids.find(text);
  if (found == stages_->added_ids.end()) return std::nullopt;
  return found->second;
}

std::vector<TokenId> Tokenizer::AddedIn(std::string_view text) const {
  std::vector<TokenId> tokens;
  for (const auto& [spelling, id] : stages_->added_ids) {
    if (!spelling.empty() && text.find(spelling) != std::string_view::npos) tokens.push_back(id);
  }
  std::ranges::sort(tokens);
  return tokens;
}

const TextFrame& Tokenizer::frame() const { return stages_->frame; }
std::optional<TokenId> Tokenizer::bos() const { return stages_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return stages_->eos; }
int Tokenizer::size() const { return static_cast<int>(stages_->bytes.size()); }

}  // namespace isofuse
