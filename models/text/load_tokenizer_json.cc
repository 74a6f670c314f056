// nlohmann::json throws on a missing key or a wrong type; Checked turns that into a status.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "models/files/errors.h"
#include "models/files/json.h"
#include "models/files/json_tree.h"
#include "models/text/load_tokenizer.h"
#include "models/text/tokenizer_spec.h"
#include "models/text/word_patterns.h"
#include "models/text/word_pieces.h"

namespace isofuse {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxPreTokenizers = 8;
constexpr size_t kMaxTokensAroundText = 64;

template <typename Read>
absl::Status Checked(const std::filesystem::path& path, Read read) {
  try {
    const absl::Status status = read();
    return status.ok() ? status : FileError(path, status.message());
  } catch (const Json::exception& error) {
    const std::string message = error.what();  // "[json.exception.kind.number] problem"
    return FileError(path, "malformed: ", Quoted(message.substr(message.find(' ') + 1)));
  }
}

std::string_view Text(const Json& value) { return value.get_ref<const std::string&>(); }

bool Flag(const Json& object, const char* key) { return MemberOf(object, key) == true; }

absl::Status Unsupported(const char* what, std::string_view name) {
  return absl::UnimplementedError(absl::StrCat("unsupported ", what, " ", Quoted(name)));
}

absl::StatusOr<TokenId> ReadId(const Json& value) {
  if (value.is_number_unsigned() && value.get<uint64_t>() < kMaxVocabulary) {
    return value.get<TokenId>();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("token id ", Quoted(value.dump()), " is not from 0 to ", kMaxVocabulary - 1));
}

// The steps of a stage, which is null, one step, or a Sequence that lists them under `key`.
std::vector<const Json*> Steps(const Json& stage, const char* key) {
  if (stage.is_null()) return {};
  if (!IsText(stage.at("type"), "Sequence")) return {&stage};
  std::vector<const Json*> steps;
  for (const Json& part : stage.at(key)) {
    for (const Json* step : Steps(part, key)) steps.push_back(step);
  }
  return steps;
}

absl::Status ReadNormalizer(const Json& step, NormalizerSpec& spec) {
  const std::string_view type = Text(step.at("type"));
  if (type == "NFC") {
    spec.nfc = true;
  } else if (type == "Prepend" && Text(step.at("prepend")) == kSpaceMark && !spec.prepends_mark) {
    spec.prepends_mark = true;
  } else if (type == "Replace" && IsText(MemberOf(step.at("pattern"), "String"), " ") &&
             Text(step.at("content")) == kSpaceMark) {
    spec.marks_spaces = true;
  } else {
    return Unsupported("normaliser", type);
  }
  return absl::OkStatus();
}

// Publishers spell the same few patterns in many ways.
std::string UsualSpelling(std::string_view pattern) {
  std::string text = absl::StrReplaceAll(std::string(pattern),
                                         {{"\r", R"(\r)"},
                                          {"\n", R"(\n)"},
                                          {"'(?i:[sdmt]|ll|ve|re)", "(?i:'s|'t|'re|'ve|'m|'ll|'d)"},
                                          {"]?+", "]?"},
                                          {"++", "+"},
                                          {"{1}", ""}});
  if (text.ends_with(R"(|\s)")) text += '+';
  return absl::StrReplaceAll(text, {{R"(|\s*[\r\n]|)", R"(|\s*[\r\n]+|)"}});
}

absl::Status ReadSplit(const Json& step, TokenizerSpec& spec) {
  const Json& pattern = step.at("pattern");
  // Gemma splits at spaces, of which its normaliser leaves none.
  if (IsText(MemberOf(pattern, "String"), " ") && spec.normalizer.marks_spaces &&
      !Flag(step, "invert")) {
    return absl::OkStatus();
  }
  const std::string_view text =
      Text(pattern.contains("Regex") ? pattern["Regex"] : pattern.at("String"));
  const std::string usual = UsualSpelling(text);
  const auto* exhaustive = std::ranges::find(patterns::kExhaustive, usual);
  const auto* partial = std::ranges::find(patterns::kPartial, usual);
  const bool is_exhaustive = exhaustive != patterns::kExhaustive.end();
  if ((!is_exhaustive && partial == patterns::kPartial.end()) || !pattern.contains("Regex")) {
    return Unsupported("pre-tokenizer pattern", text);
  }
  // Phi-4 removes what lies between the matches, which is nothing.
  const std::string_view behavior = Text(step.at("behavior"));
  if (behavior != "Isolated" && !(behavior == "Removed" && Flag(step, "invert") && is_exhaustive)) {
    return Unsupported("pre-tokenizer behaviour", behavior);
  }
  spec.patterns.push_back(is_exhaustive ? *exhaustive : *partial);
  return absl::OkStatus();
}

absl::Status ReadMetaspace(const Json& step, TokenizerSpec& spec) {
  if (Text(step.at("replacement")) != kSpaceMark || MemberOf(step, "split") != false) {
    return Unsupported("pre-tokenizer", "Metaspace that splits or has another mark");
  }
  const std::string_view scheme = Text(step.at("prepend_scheme"));
  if (scheme == "first") {
    spec.prefix = SpacePrefix::kFirstSegment;
  } else if (scheme == "always") {
    spec.prefix = SpacePrefix::kEverySegment;
  } else if (scheme != "never") {
    return Unsupported("prepend_scheme", scheme);
  }
  return absl::OkStatus();
}

// Also settles the alphabet, which is that of the step that respells the text.
absl::Status ReadPreTokenizer(const Json& stage, TokenizerSpec& spec) {
  const std::vector<const Json*> steps = Steps(stage, "pretokenizers");
  if (steps.size() > kMaxPreTokenizers) {
    return absl::InvalidArgumentError(
        absl::StrCat("more than ", kMaxPreTokenizers, " pre-tokenizers"));
  }
  std::optional<Alphabet> alphabet;
  if (spec.normalizer.marks_spaces) alphabet = Alphabet::kCharacters;
  for (const Json* step : steps) {
    const std::string_view type = Text(step->at("type"));
    if (type == "Split") {
      RETURN_IF_ERROR(ReadSplit(*step, spec));
    } else if (type == "Digits" && Flag(*step, "individual_digits")) {
      spec.patterns.push_back(patterns::kDigit);
    } else if (type == "Metaspace" && steps.size() == 1) {
      RETURN_IF_ERROR(ReadMetaspace(*step, spec));
      alphabet = Alphabet::kCharacters;
    } else if (type == "ByteLevel" && step == steps.back() && !Flag(*step, "add_prefix_space")) {
      if (MemberOf(*step, "use_regex") != false) spec.patterns.push_back(patterns::kGpt2);
      alphabet = Alphabet::kBytes;
    } else {
      return Unsupported("pre-tokenizer", Flag(*step, "add_prefix_space")
                                              ? std::string(type) + " with add_prefix_space"
                                              : type);
    }
  }
  if (!alphabet) return absl::UnimplementedError("neither byte-level nor SentencePiece-style BPE");
  spec.alphabet = *alphabet;
  return absl::OkStatus();
}

absl::Status CheckBpeOptions(const Json& model) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = MemberOf(model, option);
    const bool unset = value.is_null() || value == 0 || (value.is_string() && Text(value).empty());
    if (!unset) return Unsupported("BPE option", option);
  }
  return absl::OkStatus();
}

absl::Status ReadVocabulary(const Json& model, TokenizerSpec& spec) {
  for (const auto& [spelling, value] : model.at("vocab").get_ref<const Json::object_t&>()) {
    ASSIGN_OR_RETURN(const TokenId id, ReadId(value));
    if (id >= spec.tokens.size()) spec.tokens.resize(id + 1);
    spec.tokens[id] = spelling;
  }
  return absl::OkStatus();
}

absl::Status ReadBpe(const Json& root, TokenizerSpec& spec) {
  const Json& model = root.at("model");
  RETURN_IF_ERROR(CheckBpeOptions(model));
  for (const Json* step : Steps(MemberOf(root, "normalizer"), "normalizers")) {
    RETURN_IF_ERROR(ReadNormalizer(*step, spec.normalizer));
  }
  RETURN_IF_ERROR(ReadPreTokenizer(MemberOf(root, "pre_tokenizer"), spec));
  if (spec.alphabet == Alphabet::kCharacters && !Flag(model, "byte_fallback")) {
    return Unsupported("tokenizer model", "BPE without byte_fallback");
  }
  RETURN_IF_ERROR(ReadVocabulary(model, spec));
  for (const Json& merge : model.at("merges")) {
    spec.merges.push_back(merge.is_string() ? SplitMerge(Text(merge))
                                            : SpelledMerge(Text(merge.at(0)), Text(merge.at(1))));
  }
  spec.ignore_merges = Flag(model, "ignore_merges");
  spec.drops_unknown_bytes =
      spec.alphabet == Alphabet::kBytes && MemberOf(model, "unk_token").is_null();
  return absl::OkStatus();
}

absl::Status ReadWordPiece(const Json& root, TokenizerSpec& spec) {
  const Json& model = root.at("model");
  const Json& normalizer = MemberOf(root, "normalizer");
  if (!IsText(MemberOf(normalizer, "type"), "BertNormalizer") || !Flag(normalizer, "clean_text") ||
      !Flag(normalizer, "handle_chinese_chars") ||
      !IsText(MemberOf(MemberOf(root, "pre_tokenizer"), "type"), "BertPreTokenizer") ||
      !IsText(model.at("continuing_subword_prefix"), kContinuationMark) ||
      model.at("max_input_chars_per_word") != WordPieces::kMaxWordCharacters) {
    return Unsupported("tokenizer model", "WordPiece with other stages or settings than BERT's");
  }
  spec.model = WordModel::kWordPiece;
  spec.alphabet = Alphabet::kWordPieces;
  spec.prefix = SpacePrefix::kEverySegment;
  spec.patterns = {patterns::kBert};
  spec.normalizer.cleans = true;
  spec.normalizer.lowers = Flag(normalizer, "lowercase");
  const Json& strips = MemberOf(normalizer, "strip_accents");
  spec.normalizer.strips_accents = strips.is_null() ? spec.normalizer.lowers : strips == true;
  ASSIGN_OR_RETURN(spec.unknown, ReadId(model.at("vocab").at(Text(model.at("unk_token")))));
  return ReadVocabulary(model, spec);
}

// Converters have spelled SentencePiece's trimming of white space in several ways, some inexact.
absl::Status ReadUnigramNormalizer(const Json& step, TokenizerSpec& spec) {
  const std::string_view type = Text(step.at("type"));
  if (type == "Precompiled" && !spec.normalizer.character_map) {
    std::string bytes;
    if (!absl::Base64Unescape(step.at("precompiled_charsmap").get_ref<const std::string&>(),
                              &bytes))
      return absl::InvalidArgumentError("the character map is not base64");
    ASSIGN_OR_RETURN(CharacterMap map, CharacterMap::Parse(bytes));
    spec.normalizer.character_map = std::make_shared<CharacterMap>(std::move(map));
  } else if (type == "Strip" ||
             (type == "Replace" && IsText(MemberOf(step.at("pattern"), "Regex"), " {2,}"))) {
    spec.trims_spaces = true;
  } else {
    return Unsupported("normaliser", type);
  }
  return absl::OkStatus();
}

absl::Status ReadUnigramPreTokenizer(const Json& stage, TokenizerSpec& spec) {
  for (const Json* step : Steps(stage, "pretokenizers")) {
    const std::string_view type = Text(step->at("type"));
    const Json& scheme = MemberOf(*step, "prepend_scheme");
    if (type == "WhitespaceSplit") {
      spec.trims_spaces = true;
    } else if (type == "Metaspace" && Text(step->at("replacement")) == kSpaceMark &&
               MemberOf(*step, "split") != false &&
               (scheme.is_null() ? Flag(*step, "add_prefix_space") : IsText(scheme, "always"))) {
      spec.prefix = SpacePrefix::kEverySegment;
      spec.patterns = {patterns::kMarkedWord};
    } else {
      return Unsupported("pre-tokenizer for Unigram", step->dump());
    }
  }
  if (spec.patterns.empty()) return Unsupported("tokenizer model", "Unigram without Metaspace");
  return absl::OkStatus();
}

absl::Status ReadUnigram(const Json& root, TokenizerSpec& spec) {
  const Json& model = root.at("model");
  if (Flag(model, "byte_fallback")) return Unsupported("Unigram option", "byte_fallback");
  spec.model = WordModel::kUnigram;
  spec.alphabet = Alphabet::kCharacters;
  for (const Json* step : Steps(MemberOf(root, "normalizer"), "normalizers")) {
    RETURN_IF_ERROR(ReadUnigramNormalizer(*step, spec));
  }
  RETURN_IF_ERROR(ReadUnigramPreTokenizer(MemberOf(root, "pre_tokenizer"), spec));
  ASSIGN_OR_RETURN(spec.unknown, ReadId(model.at("unk_id")));
  spec.scores.emplace();
  for (const Json& entry : model.at("vocab")) {
    spec.tokens.push_back(Text(entry.at(0)));
    spec.scores->push_back(entry.at(1).get<float>());
  }
  return absl::OkStatus();
}

absl::Status ReadModel(const Json& root, TokenizerSpec& spec) {
  const Json& model = root.at("model");
  // The oldest files leave the type out.
  const Json& named = MemberOf(model, "type");
  const std::string_view type = !named.is_null()                             ? Text(named)
                                : model.contains("unk_id")                   ? "Unigram"
                                : model.contains("max_input_chars_per_word") ? "WordPiece"
                                                                             : "BPE";
  if (type == "BPE") return ReadBpe(root, spec);
  if (type == "WordPiece") return ReadWordPiece(root, spec);
  if (type == "Unigram") return ReadUnigram(root, spec);
  return Unsupported("tokenizer model", type);
}

absl::StatusOr<AddedToken> ReadAddedToken(const Json& token, const Json& id_value) {
  const std::string_view text = Text(token.at("content"));
  if (Flag(token, "single_word")) return Unsupported("single_word token", text);
  ASSIGN_OR_RETURN(const TokenId id, ReadId(id_value));
  return AddedToken{.id = id,
                    .text = text,
                    .special = Flag(token, "special"),
                    .normalized = Flag(token, "normalized"),
                    .strips_left = Flag(token, "lstrip"),
                    .strips_right = Flag(token, "rstrip")};
}

// Adds the template's special tokens to `gaps`: those before its first text, after it, and so on.
absl::Status ReadGaps(const Json& step, const Json& pieces,
                      std::span<std::vector<TokenId>* const> gaps) {
  for (const Json& piece : pieces) {
    if (piece.contains("Sequence")) {
      if (gaps.size() > 1) gaps = gaps.subspan(1);
      continue;
    }
    const std::string name(Text(piece.at("SpecialToken").at("id")));
    for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
      ASSIGN_OR_RETURN(gaps[0]->emplace_back(), ReadId(id));
    }
    if (gaps[0]->size() > kMaxTokensAroundText) {
      return absl::InvalidArgumentError(
          absl::StrCat("the post-processor adds more than ", kMaxTokensAroundText, " tokens"));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadFrameTemplate(const Json& step, TextFrame& frame) {
  RETURN_IF_ERROR(ReadGaps(step, step.at("single"), std::array{&frame.before, &frame.after}));
  TextFrame pair;
  const Json& pieces = MemberOf(step, "pair");
  RETURN_IF_ERROR(ReadGaps(step, pieces, std::array{&pair.before, &pair.between, &pair.after}));
  if (pair.before != frame.before || pair.after != frame.after) return absl::OkStatus();
  frame.between = pair.between;
  frame.marks_second = std::ranges::any_of(pieces, [](const Json& piece) {
    return MemberOf(MemberOf(piece, "Sequence"), "type_id") == 1;
  });
  return absl::OkStatus();
}

absl::Status ReadPostProcessor(const Json& step, TokenizerSpec& spec) {
  const std::string_view type = Text(step.at("type"));
  if (type == "ByteLevel") return absl::OkStatus();  // It only adjusts offsets.
  if (type == "TemplateProcessing") return ReadFrameTemplate(step, spec.frame);
  const bool bert = type == "BertProcessing";
  if (!bert && type != "RobertaProcessing") return Unsupported("post-processor", type);
  ASSIGN_OR_RETURN(const TokenId first, ReadId(step.at("cls").at(1)));
  ASSIGN_OR_RETURN(const TokenId last, ReadId(step.at("sep").at(1)));
  spec.frame = {.before = {first}, .after = {last}, .marks_second = bert};
  spec.frame.between.assign(bert ? 1 : 2, last);
  return absl::OkStatus();
}

absl::Status ReadTokenizer(const Json& root, TokenizerSpec& spec) {
  RETURN_IF_ERROR(ReadModel(root, spec));
  for (const Json& token : MemberOf(root, "added_tokens")) {
    ASSIGN_OR_RETURN(spec.added.emplace_back(), ReadAddedToken(token, token.at("id")));
  }
  for (const Json* step : Steps(MemberOf(root, "post_processor"), "processors")) {
    RETURN_IF_ERROR(ReadPostProcessor(*step, spec));
  }
  return absl::OkStatus();
}

// `token` is null, a spelling, or an object that holds one.
std::optional<TokenId> FindNamed(const Json& token, const TokenizerSpec& spec) {
  if (token.is_null()) return std::nullopt;
  const std::string_view text = Text(token.is_object() ? token.at("content") : token);
  const auto added = std::ranges::find(spec.added, text, &AddedToken::text);
  if (added != spec.added.end()) return added->id;
  const auto listed = std::ranges::find(spec.tokens, text);
  if (listed == spec.tokens.end()) return std::nullopt;
  return static_cast<TokenId>(listed - spec.tokens.begin());
}

// Fine-tuned models may list added tokens here alone.
absl::Status ReadConfig(const Json& config, TokenizerSpec& spec) {
  std::vector<bool> known(kMaxVocabulary);
  for (const AddedToken& token : spec.added) known[token.id] = true;
  for (const auto& entry : MemberOf(config, "added_tokens_decoder").items()) {
    uint64_t number = 0;
    const Json id = absl::SimpleAtoi(entry.key(), &number) ? Json(number) : Json(entry.key());
    ASSIGN_OR_RETURN(const AddedToken token, ReadAddedToken(entry.value(), id));
    if (!known[token.id]) spec.added.push_back(token);
  }
  spec.bos = FindNamed(MemberOf(config, "bos_token"), spec);
  spec.eos = FindNamed(MemberOf(config, "eos_token"), spec);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tokenizer> LoadTokenizer(const std::filesystem::path& folder) {
  TokenizerSpec spec;
  const std::filesystem::path path = folder / "tokenizer.json";
  ASSIGN_OR_RETURN(const JsonTree root, ReadJsonFile(path));
  RETURN_IF_ERROR(Checked(path, [&] { return ReadTokenizer(*root, spec); }));

  const std::filesystem::path config_path = folder / "tokenizer_config.json";
  JsonTree config = std::make_shared<Json>();
  if (std::error_code error; std::filesystem::exists(config_path, error)) {
    ASSIGN_OR_RETURN(config, ReadJsonFile(config_path, kMaxSettingsBytes));
  }
  RETURN_IF_ERROR(Checked(config_path, [&] { return ReadConfig(*config, spec); }));

  absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Create(spec);
  if (!tokenizer.ok()) return FileError(path, tokenizer.status().message());
  return tokenizer;
}

}  // namespace isofuse
