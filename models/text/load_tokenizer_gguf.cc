#include <algorithm>
#include <array>
#include <string>

#include "models/files/errors.h"
#include "models/files/gguf.h"
#include "models/text/load_tokenizer.h"
#include "models/text/tokenizer_spec.h"
#include "models/text/word_patterns.h"

namespace isofuse {
namespace {

using Strings = std::vector<std::string_view>;

enum class TokenType { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

// A GGUF names its pre-tokenizer, and the name stands for all of this.
struct PreTokenizer {
  std::string_view name;
  std::string_view pattern;
  bool splits_digits = false;
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;  // Unless the file says otherwise.
};

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {.name = "gpt-2", .pattern = patterns::kGpt2},
    {.name = "smollm", .pattern = patterns::kGpt2, .splits_digits = true},
    {.name = "llama-bpe", .pattern = patterns::kLlama3, .ignore_merges = true, .adds_bos = true},
    {.name = "llama3", .pattern = patterns::kLlama3, .ignore_merges = true, .adds_bos = true},
    {.name = "qwen2", .pattern = patterns::kQwen2, .nfc = true},
    {.name = "deepseek-r1-qwen", .pattern = patterns::kQwen2, .nfc = true},
    {.name = "tekken", .pattern = patterns::kMistralNemo, .ignore_merges = true, .adds_bos = true},
});

absl::Status ReadTokens(const Gguf& file, TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(spec.tokens, file.Get<Strings>("tokenizer.ggml.tokens"));
  ASSIGN_OR_RETURN(const auto types, file.Get<std::vector<int>>("tokenizer.ggml.token_type"));
  if (types.size() != spec.tokens.size()) {
    return FileError(file.path(), spec.tokens.size(), " tokens have ", types.size(), " types");
  }
  for (TokenId id = 0; id < types.size(); ++id) {
    const auto type = static_cast<TokenType>(types[id]);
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
  const std::string key = "tokenizer.ggml." + name + "_token_id";
  if (!file.Has(key)) return absl::OkStatus();
  ASSIGN_OR_RETURN(id, file.Get<int>(key));
  ASSIGN_OR_RETURN(const bool added,
                   file.GetOr("tokenizer.ggml.add_" + name + "_token", added_by_default));
  if (added) around_text = {*id};
  return absl::OkStatus();
}

absl::Status ReadByteLevel(const Gguf& file, TokenizerSpec& spec) {
  ASSIGN_OR_RETURN(const auto name, file.Get<std::string_view>("tokenizer.ggml.pre"));
  const auto* pre = std::ranges::find(kPreTokenizers, name, &PreTokenizer::name);
  if (pre == kPreTokenizers.end()) {
    return FileError(file.path(), "unsupported pre-tokenizer ", Quoted(name));
  }
  if (pre->splits_digits) spec.patterns.push_back(patterns::kDigit);
  spec.patterns.push_back(pre->pattern);
  spec.normalizer.nfc = pre->nfc;
  spec.ignore_merges = pre->ignore_merges;
  spec.drops_unknown_bytes = true;

  ASSIGN_OR_RETURN(const auto merges, file.Get<Strings>("tokenizer.ggml.merges"));
  for (const std::string_view merge : merges) spec.merges.push_back(SplitMerge(merge));
  return ReadMarker(file, "bos", pre->adds_bos, spec.bos, spec.before_text);
}

// Phi-3's turn markers take the white space after them, and every segment gets a space. A GGUF has
// no place for either fact.
void ApplyPhi3Rules(TokenizerSpec& spec) {
  spec.prefix = SpacePrefix::kEverySegment;
  for (AddedToken& token : spec.added) {
    token.strips_right =
        token.text != "<unk>" && token.text != "<s>" && token.text != "<|endoftext|>";
  }
}

absl::Status ReadSentencePiece(const Gguf& file, TokenizerSpec& spec) {
  spec.alphabet = Alphabet::kCharacters;
  ASSIGN_OR_RETURN(spec.scores, file.Get<std::vector<float>>("tokenizer.ggml.scores"));
  ASSIGN_OR_RETURN(spec.prefixes_a_space, file.GetOr("tokenizer.ggml.add_space_prefix", true));
  if (spec.prefixes_a_space) spec.prefix = SpacePrefix::kFirstSegment;
  ASSIGN_OR_RETURN(const auto family, file.GetOr<std::string_view>("general.architecture", ""));
  if (family == "phi3") ApplyPhi3Rules(spec);
  return ReadMarker(file, "bos", /*added_by_default=*/true, spec.bos, spec.before_text);
}

}  // namespace

absl::StatusOr<Tokenizer> LoadTokenizer(const Gguf& file) {
  ASSIGN_OR_RETURN(const auto model, file.Get<std::string_view>("tokenizer.ggml.model"));
  if (model != "gpt2" && model != "llama") {
    return FileError(file.path(), "unsupported tokenizer model ", Quoted(model));
  }
  TokenizerSpec spec;
  RETURN_IF_ERROR(ReadTokens(file, spec));
  RETURN_IF_ERROR(model == "gpt2" ? ReadByteLevel(file, spec) : ReadSentencePiece(file, spec));
  RETURN_IF_ERROR(ReadMarker(file, "eos", /*added_by_default=*/false, spec.eos, spec.after_text));
  absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Create(spec);
  if (!tokenizer.ok()) return FileError(file.path(), tokenizer.status().message());
  return tokenizer;
}

}  // namespace isofuse
