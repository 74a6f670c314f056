#include <algorithm>
#include <iterator>
#include <string>

#include "models/files/errors.h"
#include "models/files/gguf.h"
#include "models/text/load_tokenizer.h"
#include "models/text/markers.h"
#include "models/text/pre_tokenizers.h"
#include "models/text/tokenizer_spec.h"
#include "models/text/word_patterns.h"

namespace isofuse {
namespace {

using Strings = std::vector<std::string_view>;

enum class TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

std::string KeyOfId(const std::string& name) { return "tokenizer.ggml." + name + "_token_id"; }

// Converters have often called a marker an ordinary token, so that text never became it.
void MendTypes(const Gguf& file, const Strings& tokens, std::vector<TokenType>& types) {
  for (size_t id = 0; id < types.size(); ++id) {
    if ((types[id] == TokenType::kNormal && SpellsMarker(tokens[id])) ||
        (types[id] == TokenType::kUserDefined && SpellsEndMarker(tokens[id]))) {
      types[id] = TokenType::kControl;
    }
  }
  for (const char* name : {"bos", "eos", "eot", "eom"}) {
    const absl::StatusOr<int> id = file.GetOr(KeyOfId(name), -1);
    if (!id.ok() || *id < 0 || *id >= types.size() || types[*id] != TokenType::kNormal) continue;
    // It may also be real text, such as a line break.
    const std::string_view text = tokens[*id];
    if ((text.starts_with('<') && text.ends_with('>')) ||
        (text.starts_with('[') && text.ends_with(']'))) {
      types[*id] = TokenType::kControl;
    }
  }
}

absl::Status ReadTokens(const Gguf& file, TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(spec.tokens, file.Get<Strings>("tokenizer.ggml.tokens"));
  const std::vector<int> all_normal(spec.tokens.size(), static_cast<int>(TokenType::kNormal));
  ASSIGN_OR_RETURN(const auto codes, file.GetOr("tokenizer.ggml.token_type", all_normal));
  if (codes.size() != spec.tokens.size()) {
    return FileError(file.path(), spec.tokens.size(), " tokens have ", codes.size(), " types");
  }
  std::vector<TokenType> types;
  for (const int code : codes) types.push_back(static_cast<TokenType>(code));
  MendTypes(file, spec.tokens, types);
  for (TokenId id = 0; id < types.size(); ++id) {
    const TokenType type = types[id];
    const bool special = type == TokenType::kControl || type == TokenType::kUnknown;
    if (special || type == TokenType::kUserDefined) {
      spec.added.push_back({.id = id, .text = spec.tokens[id], .special = special});
    }
    if (type == TokenType::kUnused) spec.tokens[id] = "";  // Padding, up to the embedding's rows.
  }
  return absl::OkStatus();
}

// Reads the id of "bos" or "eos", and whether it goes into `around_text`.
absl::Status ReadMarker(const Gguf& file, const std::string& name, bool added_by_default,
                        std::optional<TokenId>& id, std::vector<TokenId>& around_text) {
  const std::string key = KeyOfId(name);
  if (!file.Has(key)) return absl::OkStatus();
  ASSIGN_OR_RETURN(id, file.Get<int>(key));
  ASSIGN_OR_RETURN(const bool added,
                   file.GetOr("tokenizer.ggml.add_" + name + "_token", added_by_default));
  if (added) around_text = {*id};
  return absl::OkStatus();
}

absl::Status ReadMerges(const Gguf& file, std::string_view name, TokenizerSpec& spec) {
  const PreTokenizer* pre = FindPreTokenizer(name.empty() ? "default" : name);
  if (pre == nullptr) return FileError(file.path(), "unsupported pre-tokenizer ", Quoted(name));
  std::ranges::remove_copy(pre->patterns, std::back_inserter(spec.patterns), "");
  // The name "qwen35" stands for no normaliser, but that family was trained with one.
  ASSIGN_OR_RETURN(const auto family, file.GetOr<std::string_view>("general.architecture", ""));
  ASSIGN_OR_RETURN(spec.normalizer.nfc, file.GetOr("tokenizer.ggml.normalizer.nfc",
                                                   pre->nfc || family.starts_with("qwen35")));
  spec.ignore_merges = pre->ignore_merges;
  spec.alphabet = pre->spells_characters ? Alphabet::kCharacters : Alphabet::kBytes;
  spec.drops_unknown_bytes = !pre->spells_characters;
  ASSIGN_OR_RETURN(const auto scheme,
                   file.GetOr<std::string_view>("tokenizer.ggml.metaspace.prepend_scheme", ""));
  if (scheme == "first" && pre->spells_characters) spec.prefix = SpacePrefix::kFirstSegment;

  ASSIGN_OR_RETURN(const auto merges, file.Get<Strings>("tokenizer.ggml.merges"));
  for (const std::string_view merge : merges) spec.merges.push_back(SplitMerge(merge));
  return ReadMarker(file, "bos", pre->adds_bos, spec.bos, spec.frame.before);
}

// Phi-3's turn markers take the white space after them, for which a GGUF has no place.
void StripAfterPhi3Markers(TokenizerSpec& spec) {
  for (AddedToken& token : spec.added) {
    token.strips_right =
        token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
  }
}

// In training, SentencePiece saw the text between two markers alone, and gave it a leading space.
// Mistral's templates write that space themselves, and it must not be doubled.
bool TemplateWritesPrefix(const Gguf& file, const TokenizerSpec& spec) {
  const auto source = file.GetOr<std::string_view>("tokenizer.chat_template", "");
  return std::ranges::count(spec.added, "[INST]", &AddedToken::text) > 0 ||
         (source.ok() && source->find("' [INST] ") != std::string_view::npos);
}

absl::Status ReadSentencePiece(const Gguf& file, TokenizerSpec& spec) {
  spec.alphabet = Alphabet::kCharacters;
  ASSIGN_OR_RETURN(spec.scores, file.Get<std::vector<float>>("tokenizer.ggml.scores"));
  ASSIGN_OR_RETURN(spec.prefixes_a_space, file.GetOr("tokenizer.ggml.add_space_prefix", true));
  if (spec.prefixes_a_space) {
    spec.prefix =
        TemplateWritesPrefix(file, spec) ? SpacePrefix::kFirstSegment : SpacePrefix::kEverySegment;
  }
  ASSIGN_OR_RETURN(const auto family, file.GetOr<std::string_view>("general.architecture", ""));
  if (family == "phi3") StripAfterPhi3Markers(spec);
  return ReadMarker(file, "bos", /*added_by_default=*/true, spec.bos, spec.frame.before);
}

// The ids that a file leaves out are those of the first BERT.
absl::Status ReadWordPieces(const Gguf& file, TokenizerSpec& spec) {
  spec.alphabet = Alphabet::kCharacters;
  spec.prefix = SpacePrefix::kEverySegment;
  spec.patterns = {patterns::kBert};
  spec.model = WordModel::kWordPiece;
  NormalizerSpec& normalizer = spec.normalizer;
  normalizer.cleans = true;
  ASSIGN_OR_RETURN(normalizer.lowers, file.GetOr("tokenizer.ggml.normalizer.lowercase", true));
  ASSIGN_OR_RETURN(normalizer.strips_accents,
                   file.GetOr("tokenizer.ggml.normalizer.strip_accents", normalizer.lowers));
  ASSIGN_OR_RETURN(spec.unknown, file.GetOr(KeyOfId("unknown"), 100));
  ASSIGN_OR_RETURN(spec.bos, file.GetOr(KeyOfId("bos"), 101));
  ASSIGN_OR_RETURN(spec.eos, file.GetOr(KeyOfId("seperator"), 102));  // Spelled so in the format.
  spec.frame = {
      .before = {*spec.bos}, .after = {*spec.eos}, .between = {*spec.eos}, .marks_second = true};
  return absl::OkStatus();
}

// The ids that a file leaves out, and the frame, are XLM-RoBERTa's.
absl::Status ReadScoredPieces(const Gguf& file, TokenizerSpec& spec) {
  spec.alphabet = Alphabet::kCharacters;
  spec.patterns = {patterns::kMarkedWord};
  spec.model = WordModel::kUnigram;
  // The converter takes "remove_extra_whitespaces" from a setting that is about decoding.
  spec.trims_spaces = true;
  ASSIGN_OR_RETURN(const bool prefixed, file.GetOr("tokenizer.ggml.add_space_prefix", true));
  if (!prefixed) return FileError(file.path(), "Unigram without add_space_prefix is unsupported");
  spec.prefix = SpacePrefix::kEverySegment;
  ASSIGN_OR_RETURN(spec.scores, file.Get<std::vector<float>>("tokenizer.ggml.scores"));
  ASSIGN_OR_RETURN(const auto bytes,
                   file.GetOr("tokenizer.ggml.precompiled_charsmap", std::vector<int>()));
  if (!bytes.empty()) {
    absl::StatusOr<CharacterMap> map = CharacterMap::Parse(std::string(bytes.begin(), bytes.end()));
    if (!map.ok()) return FileError(file.path(), map.status().message());
    spec.normalizer.character_map = std::make_shared<CharacterMap>(*std::move(map));
  }
  ASSIGN_OR_RETURN(spec.unknown, file.GetOr(KeyOfId("unknown"), 3));
  ASSIGN_OR_RETURN(spec.bos, file.GetOr(KeyOfId("bos"), 0));
  ASSIGN_OR_RETURN(spec.eos, file.GetOr(KeyOfId("eos"), 2));
  spec.frame = {.before = {*spec.bos}, .after = {*spec.eos}, .between = {*spec.eos, *spec.eos}};
  return absl::OkStatus();
}

absl::Status ReadSpec(const Gguf& file, TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(const auto model, file.Get<std::string_view>("tokenizer.ggml.model"));
  ASSIGN_OR_RETURN(const auto family, file.GetOr<std::string_view>("general.architecture", ""));
  const bool unigram = model == "t5" && family == "bert";
  if (model != "gpt2" && model != "gemma4" && model != "llama" && model != "bert" && !unigram) {
    return FileError(file.path(), "unsupported tokenizer model ", Quoted(model));
  }
  RETURN_IF_ERROR(ReadTokens(file, spec));
  if (model == "bert") return ReadWordPieces(file, spec);
  if (unigram) return ReadScoredPieces(file, spec);
  ASSIGN_OR_RETURN(const auto pre, file.GetOr<std::string_view>("tokenizer.ggml.pre", ""));
  RETURN_IF_ERROR(model == "llama" ? ReadSentencePiece(file, spec)
                                   : ReadMerges(file, model == "gemma4" ? model : pre, spec));
  // Gemma 4 needs its BOS, although its first files say otherwise.
  if (model == "gemma4" && spec.bos) spec.frame.before = {*spec.bos};
  return ReadMarker(file, "eos", /*added_by_default=*/false, spec.eos, spec.frame.after);
}

}  // namespace

absl::StatusOr<Tokenizer> LoadTokenizer(const Gguf& file) {
  TokenizerSpec spec;
  RETURN_IF_ERROR(ReadSpec(file, spec));
  absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Create(spec);
  if (!tokenizer.ok()) return FileError(file.path(), tokenizer.status().message());
  return tokenizer;
}

}  // namespace isofuse
