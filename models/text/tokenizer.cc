#include "models/text/tokenizer.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "models/files/errors.h"
#include "models/text/added_tokens.h"
#include "models/text/alphabet.h"
#include "models/text/bpe.h"
#include "models/text/normalizer.h"
#include "models/text/tokenizer_spec.h"
#include "models/text/utf8.h"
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
  for (const TokenId id : spec.before_text) RETURN_IF_ERROR(CheckId(id, size));
  for (const TokenId id : spec.after_text) RETURN_IF_ERROR(CheckId(id, size));
  RETURN_IF_ERROR(CheckId(spec.bos.value_or(0), size));
  RETURN_IF_ERROR(CheckId(spec.eos.value_or(0), size));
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
  return ValidateUtf8(text);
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
  const bool moves = normalizer.nfc || normalizer.prepends_mark || normalizer.marks_spaces;
  const auto place = [&](size_t offset) {
    const size_t size = std::clamp(offset, segment.begin, end) - segment.begin;
    return moves ? Normalize(normalizer, segment.text.substr(0, size)).size() : size;
  };
  std::vector<ByteRange> placed;
  auto range = std::ranges::upper_bound(ranges, segment.begin, {}, &ByteRange::end);
  for (; range != ranges.end() && range->begin < end; ++range) {
    placed.push_back({place(range->begin), place(range->end)});
  }
  return placed;
}

}  // namespace

// Text is cut at added tokens, normalised, cut at the added tokens that are found in normalised
// text, cut into words, and merged.
struct Tokenizer::Stages {
  void SetVocabulary(const TokenizerSpec& spec, size_t size) {
    bytes.resize(size);
    special.resize(size);
    for (size_t id = 0; id < spec.tokens.size(); ++id) {
      bytes[id] = BytesOf(alphabet, spec.tokens[id]);
    }
    for (const AddedToken& token : spec.added) {
      // A byte-level vocabulary does not respell its added tokens.
      bytes[token.id] = alphabet == Alphabet::kBytes ? token.text : BytesOf(alphabet, token.text);
      special[token.id] = token.special;
      added_ids.emplace(token.text, token.id);
    }
  }

  absl::Status EncodeText(std::string_view text, std::span<const ByteRange> literal,
                          std::vector<TokenId>& tokens) const {
    for (const AddedTokens::Segment& raw : raw_added.Split(text, literal)) {
      const std::string normalized = Normalize(normalizer, raw.text);
      std::vector<ByteRange> placed;
      if (normalized_added.has_special()) placed = NormalizeRanges(normalizer, raw, literal);
      for (const AddedTokens::Segment& segment : normalized_added.Split(normalized, placed)) {
        RETURN_IF_ERROR(EncodeSegment(segment.text, raw.begin + segment.begin == 0, tokens));
        if (segment.token) tokens.push_back(*segment.token);
      }
      if (raw.token) tokens.push_back(*raw.token);
    }
    return absl::OkStatus();
  }

  absl::Status EncodeSegment(std::string_view text, bool is_first,
                             std::vector<TokenId>& tokens) const {
    if (text.empty()) return absl::OkStatus();
    std::string marked;
    if (alphabet == Alphabet::kCharacters) {
      marked =
          Normalize({.prepends_mark = TakesPrefix(text, is_first), .marks_spaces = true}, text);
      text = marked;
    }
    std::vector<std::string_view> words = {text};
    for (const WordSplitter& splitter : splitters) {
      ASSIGN_OR_RETURN(words, splitter.Split(words));
    }
    bpe.Encode(words, tokens);
    return absl::OkStatus();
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
  std::vector<WordSplitter> splitters;
  Bpe bpe;
  std::vector<TokenId> before_text;
  std::vector<TokenId> after_text;

  std::vector<std::string> bytes;
  std::vector<bool> special;
  absl::flat_hash_map<std::string, TokenId> added_ids;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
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
      .before_text = spec.before_text,
      .after_text = spec.after_text,
      .bos = spec.bos,
      .eos = spec.eos,
  };
  stages.SetVocabulary(spec, size);
  for (const std::string_view pattern : spec.patterns) {
    ASSIGN_OR_RETURN(stages.splitters.emplace_back(), WordSplitter::Create(pattern));
  }
  ASSIGN_OR_RETURN(stages.bpe, Bpe::Create(spec, stages.special));
  return Tokenizer(std::make_shared<const Stages>(std::move(stages)));
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(std::string_view text,
                                                       const EncodeOptions& options) const {
  RETURN_IF_ERROR(CheckInput(text, options.literal_ranges));
  std::vector<TokenId> tokens;
  if (options.add_special_tokens) tokens = stages_->before_text;
  RETURN_IF_ERROR(stages_->EncodeText(text, options.literal_ranges, tokens));
  if (options.add_special_tokens) {
    tokens.insert(tokens.end(), stages_->after_text.begin(), stages_->after_text.end());
  }
  return tokens;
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

std::optional<TokenId> Tokenizer::FindAdded(std::string_view text) const {
  const auto found = stages_->added_ids.find(std::string(text));
  if (found == stages_->added_ids.end()) return std::nullopt;
  return found->second;
}

std::optional<TokenId> Tokenizer::bos() const { return stages_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return stages_->eos; }
int Tokenizer::size() const { return static_cast<int>(stages_->bytes.size()); }

}  // namespace isofuse
