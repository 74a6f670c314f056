// The regular expressions that cut text into words, as their models' publishers wrote them. Only
// these are run: another might mean something else to PCRE2, or take more than linear time.
#pragma once

#include <array>
#include <string_view>

// The parts that most patterns share.
#define CONTRACTION R"((?i:'s|'t|'re|'ve|'m|'ll|'d))"
#define LEAD R"([^\r\n\p{L}\p{N}]?)"
#define UPPER R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])"
#define LOWER R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])"
#define CASED_WORD(END) LEAD UPPER "*" LOWER "+" END "|" LEAD UPPER "+" LOWER "*" END
#define SIGNS R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)"
#define SIGNS_AND_SLASHES R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)"
#define SPACES R"(|\s*[\r\n]+|\s+(?!\S)|\s+)"

namespace isofuse::patterns {

using Pattern = std::string_view;

// These match every character of a text.
inline constexpr Pattern kGpt2 =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr Pattern kLlama3 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}{1,3})" SIGNS SPACES;
inline constexpr Pattern kQwen2 = CONTRACTION "|" LEAD R"(\p{L}+|\p{N})" SIGNS SPACES;
inline constexpr Pattern kQwen35 =
    CONTRACTION "|" LEAD R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" SPACES;
inline constexpr Pattern kMiniCpm = CONTRACTION "|" LEAD R"(\p{L}+|\p{N}+)" SIGNS SPACES;
inline constexpr Pattern kSeed =
    CONTRACTION "|" LEAD R"(\p{L}+|\p{N}| ?[^\s\p{L}\p{N}\r\n]+)" SPACES;
inline constexpr Pattern kUfakzeka = LEAD R"(\p{L}+|\p{N})" SIGNS SPACES;
inline constexpr Pattern kK2 =
    CONTRACTION "|" LEAD R"([\p{L}\p{M}\x{200C}\x{200D}]+|\p{N}{1,3})" SIGNS SPACES;
inline constexpr Pattern kTekken = CASED_WORD("") R"(|\p{N})" SIGNS_AND_SLASHES SPACES;
inline constexpr Pattern kTekkenThousands =
    CASED_WORD("") R"(|\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2})" SIGNS_AND_SLASHES SPACES;
inline constexpr Pattern kO200k =
    CASED_WORD(CONTRACTION "?") R"(|\p{N}{1,3})" SIGNS_AND_SLASHES SPACES;
inline constexpr Pattern kYoutu = CASED_WORD(CONTRACTION "?") R"(|\p{N})" SIGNS_AND_SLASHES SPACES;

inline constexpr std::array kExhaustive = {kGpt2,  kLlama3, kQwen2,    kQwen35, kMiniCpm,
                                           kSeed,  kK2,     kUfakzeka, kTekken, kTekkenThousands,
                                           kO200k, kYoutu};

// These leave stretches between their matches.
inline constexpr Pattern kDigit = R"(\p{N})";
inline constexpr Pattern kDigits = R"(\p{N}+)";
inline constexpr Pattern kUpToThreeDigits = R"(\p{N}{1,3})";
inline constexpr Pattern kThreeAsciiDigits = "[0-9][0-9][0-9]";
inline constexpr Pattern kLineBreak = R"([\r\n])";
inline constexpr Pattern kNewLines = R"(\n+)";
inline constexpr Pattern kLetters = R"(\s?\p{L}+)";
inline constexpr Pattern kPunctuation = R"(\s?\p{P}+)";
inline constexpr Pattern kOperators = R"([\p{P}$+<=>^~|]+)";
inline constexpr Pattern kFalconOperators = R"([\p{P}$+<=>^~|`]+)";
inline constexpr Pattern kLastSpaces = R"((?<!\s)\s+\z)";
inline constexpr Pattern kBloom = R"( ?[^(\s|.,!?…。，、।۔،)]+)";
inline constexpr Pattern kHanAndKana = "[一-龥぀-ゟ゠-ヿ]+";
inline constexpr Pattern kYoutuScripts =
    R"([가-힣ㄱ-ㆎ]+|[！…“”‘’—：；，、-〿︰-﹏]+|[ㄅ-ㄯ]+|[)"
    R"(一-龥぀-ゟ゠-ヿ]+)";
inline constexpr Pattern kDeepSeekScripts = "[一-龥ࠀ-一가-퟿]+";
inline constexpr Pattern kDeepSeekSigns = R"(\s?[!-/:-~！-／：-～‘-‟　-。]+)";
inline constexpr Pattern kDeepSeekLetters =
    R"(\s?[)"
    R"(A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷͻ-ͽͿΆΈ-ΊΌΎ-ΡΣ-ϵϷ-ҁҊ-ԯ)"
    R"(Ա-ՖႠ-ჅᎠ-Ᏽᏸ-ᏽᲐ-ᲺᲽ-Ჿᴀ-ᴫᵫ-ᵷᵹ-ᶚḀ-ἕἘ-Ἕἠ-ὅ)"
    R"(Ὀ-Ὅὐ-ὗὙὛὝὟ-ώᾀ-ᾴᾶ-ᾼιῂ-ῄῆ-ῌῐ-ΐῖ-Ίῠ-Ῥ)"
    R"(ῲ-ῴῶ-ῼℂℇℊ-ℓℕℙ-ℝℤΩℨK-ℭℯ-ℴℹℼ-ℿⅅ-ⅉⅎↃ)"
    R"(ↄⰀ-ⱻⱾ-ⳤⳫ-ⳮⳲⳳꙀ-ꙭꚀ-ꚛꜢ-ꝯꝱ-ꞇꞋ-ꞎꭰ-ꮿﬀ-ﬆ)"
    R"(ﬓ-ﬗＡ-Ｚａ-ｚ𐐀-𐑏𐒰-𐓓𐓘-𐓻𐲀-𐲲𐳀-𐳲𑢠-𑣟𞤀-𞥃)"
    R"(]+)";
inline constexpr Pattern kDeepSeek3 =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
    R"(| ?[\p{P}\p{S}]+[\r\n]*)" SPACES;

// A word of SentencePiece's, from one space mark to the next.
inline constexpr Pattern kMarkedWord = "▁[^▁]*+";

// BERT cuts around white space, punctuation and each Chinese character.
inline constexpr Pattern kBert =
    R"([\s\p{P}!-/:-@\[-`{-~\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF})"
    R"(\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

inline constexpr std::array kPartial = {
    kDigit,       kDigits, kUpToThreeDigits, kThreeAsciiDigits, kLineBreak,       kLetters,
    kPunctuation, kBloom,  kHanAndKana,      kYoutuScripts,     kDeepSeekScripts, kDeepSeek3};

}  // namespace isofuse::patterns

#undef CONTRACTION
#undef LEAD
#undef UPPER
#undef LOWER
#undef CASED_WORD
#undef SIGNS
#undef SIGNS_AND_SLASHES
#undef SPACES
