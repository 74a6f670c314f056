#include "models/text/jinja/lexer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "models/text/jinja/bounds.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/text.h"
#include "models/text/utf8.h"

namespace isofuse::jinja {
namespace {

size_t LeadingSpace(std::string_view text) { return Unstripped(text, Ends::kLeft).begin; }

// Whether the tag that `text` begins with holds the one word `name`; if so, where the word and the
// space after it end.
std::optional<size_t> MatchTag(std::string_view text, std::string_view name) {
  size_t at = text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2;
  at += LeadingSpace(text.substr(at));
  if (!text.starts_with("{%") || !text.substr(at).starts_with(name)) return std::nullopt;
  at += name.size();
  at += LeadingSpace(text.substr(at));
  for (const std::string_view end : {"%}", "-%}", "+%}"}) {
    if (text.substr(at).starts_with(end)) return at;
  }
  return std::nullopt;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  absl::StatusOr<std::vector<Token>> Run() && {
    for (size_t tag = NextTag(); tag != kNowhere; tag = NextTag()) {
      ReadData(tag);
      if (const absl::Status status = ReadTag(); !status.ok()) return AtLine(line_, status);
    }
    Emit(Token::Kind::kData, rest_);
    Emit(Token::Kind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  char Peek(size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  bool Skip(std::string_view text) { return rest_.starts_with(text) && !Take(text.size()).empty(); }

  void Emit(Token::Kind kind, std::string_view text) {
    if (kind == Token::Kind::kData && text.empty()) return;
    tokens_.push_back({kind, std::string(text), line_});
  }

  size_t NextTag() const {
    size_t at = rest_.find('{');
    while (at != kNowhere && Peek(at + 1) != '{' && Peek(at + 1) != '%' && Peek(at + 1) != '#') {
      at = rest_.find('{', at + 1);
    }
    return at;
  }

  // Reads the text before the tag at `tag`, less the space that the tag removes.
  void ReadData(size_t tag) {
    const bool began_line = at_line_start_;
    std::string_view data = Take(tag);
    if (Peek(2) == '-') {
      data = data.substr(0, Unstripped(data, Ends::kRight).end);
    } else if (Peek(2) != '+' && Peek(1) != '{') {
      const size_t line = data.rfind('\n') + 1;
      const bool indented = LeadingSpace(data.substr(line)) == data.size() - line;
      if (indented && (line > 0 || began_line)) data = data.substr(0, line);
    }
    Emit(Token::Kind::kData, data);
  }

  // Skips the delimiter `end`, if it is next, and the space that it removes.
  bool SkipEnd(const std::string& end, bool trims_newline) {
    if (Skip("-" + end)) {
      Take(LeadingSpace(rest_));
    } else if (Skip(end)) {
      if (trims_newline) Skip("\n");
    } else {
      return end != "}}" && Skip("+" + end);
    }
    return true;
  }

  absl::Status ReadTag() {
    if (const auto size = MatchTag(rest_, "raw")) return ReadRaw(*size);
    const std::string_view begin = Take(2);
    if (Peek() == '-' || Peek() == '+') Take(1);
    if (begin == "{#") return SkipComment();
    Emit(Token::Kind::kSymbol, begin);
    const std::string end = begin == "{{" ? "}}" : "%}";
    open_braces_ = 0;
    while (true) {
      Take(LeadingSpace(rest_));
      if (rest_.empty()) return Error("a tag is not closed by %s", end);
      if (open_braces_ == 0 && SkipEnd(end, end == "%}")) break;
      RETURN_IF_ERROR(ReadToken());
    }
    Emit(Token::Kind::kSymbol, end);
    return absl::OkStatus();
  }

  absl::Status SkipComment() {
    const size_t end = rest_.find("#}");
    if (end == kNowhere) return Error("a comment is not closed");
    Take(end > 0 && (Peek(end - 1) == '-' || Peek(end - 1) == '+') ? end - 1 : end);
    SkipEnd("#}", true);
    return absl::OkStatus();
  }

  absl::Status ReadRaw(size_t opening_size) {
    Take(opening_size);
    SkipEnd("%}", false);
    for (size_t at = rest_.find("{%"); at != kNowhere; at = rest_.find("{%", at + 1)) {
      if (const auto size = MatchTag(rest_.substr(at), "endraw")) {
        ReadData(at);
        Take(*size);
        SkipEnd("%}", true);
        return absl::OkStatus();
      }
    }
    return Error("a raw block is not closed");
  }

  absl::Status ReadToken() {
    if (Peek() == '"' || Peek() == '\'') return ReadString();
    if (absl::ascii_isdigit(Peek())) {
      ReadNumber();
      return absl::OkStatus();
    }
    size_t size = 0;
    while (absl::ascii_isalnum(Peek(size)) || Peek(size) == '_') ++size;
    if (size == 0) return ReadSymbol();
    if (size > kMaxNameBytes) return Error("a name is longer than %d bytes", kMaxNameBytes);
    Emit(Token::Kind::kName, Take(size));
    return absl::OkStatus();
  }

  absl::Status ReadSymbol() {
    static constexpr std::array<std::string_view, 6> kPairs = {"//", "**", "==", "!=", "<=", ">="};
    const bool pair = std::ranges::find(kPairs, rest_.substr(0, 2)) != kPairs.end();
    if (!pair && std::string_view("+-*/%~<>=.,:|()[]{}").find(Peek()) == kNowhere) {
      return Error("unexpected character U+%04X", FirstCharacter(rest_).code);
    }
    if (Peek() == '{') ++open_braces_;
    if (Peek() == '}' && --open_braces_ < 0) return Error("unexpected '}'");
    Emit(Token::Kind::kSymbol, Take(pair ? 2 : 1));
    return absl::OkStatus();
  }

  size_t DigitsEnd(size_t at) const {
    while (absl::ascii_isdigit(Peek(at)) ||
           (Peek(at) == '_' && absl::ascii_isdigit(Peek(at + 1)))) {
      ++at;
    }
    return at;
  }

  void ReadNumber() {
    const size_t whole = DigitsEnd(0);
    size_t size = whole;
    const bool is_index = tokens_.back().kind == Token::Kind::kSymbol && tokens_.back().text == ".";
    if (!is_index && Peek(size) == '.' && absl::ascii_isdigit(Peek(size + 1))) {
      size = DigitsEnd(size + 1);
    }
    const size_t exponent = size + (Peek(size + 1) == '+' || Peek(size + 1) == '-' ? 2 : 1);
    if (absl::ascii_tolower(Peek(size)) == 'e' && absl::ascii_isdigit(Peek(exponent))) {
      size = DigitsEnd(exponent);
    }
    std::string digits(Take(size));
    std::erase(digits, '_');
    Emit(size == whole ? Token::Kind::kInteger : Token::Kind::kFloat, digits);
  }

  absl::Status ReadString() {
    const std::string_view quote = Take(1);
    std::string text;
    while (!Skip(quote)) {
      if (rest_.empty()) return Error("a string is not closed");
      if (Skip("\\")) {
        ASSIGN_OR_RETURN(const std::string escaped, ReadEscape());
        text += escaped;
      } else {
        text += Take(1);
      }
    }
    Emit(Token::Kind::kString, text);
    return absl::OkStatus();
  }

  // What follows a backslash, as in a Python string.
  absl::StatusOr<std::string> ReadEscape() {
    static constexpr std::string_view kLetters = "abfnrtv\\'\"";
    static constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (const size_t known = kLetters.find(Peek()); known != kNowhere) {
      Take(1);
      return std::string(1, kMeanings[known]);
    }
    if (Skip("\n")) return "";
    if (Skip("x")) return ReadCode(2, 16);
    if (Skip("u")) return ReadCode(4, 16);
    if (Skip("U")) return ReadCode(8, 16);
    if (Peek() == 'N') return Error("the escape \\N is not supported");
    const size_t octal = std::min(rest_.substr(0, 3).find_first_not_of("01234567"), size_t{3});
    if (octal > 0) return ReadCode(octal, 8);
    return "\\";
  }

  absl::StatusOr<std::string> ReadCode(size_t size, int base) {
    const std::string_view digits = Take(size);
    const char* end = digits.data() + digits.size();
    int32_t code = -1;
    if (std::from_chars(digits.data(), end, code, base).ptr != end || code < 0 ||
        !utf8proc_codepoint_valid(code)) {
      return Error("an escape in a string names no character");
    }
    return EncodeCharacter(code);
  }

  std::string_view rest_;
  int line_ = 1;
  bool at_line_start_ = true;
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    return Error("the chat template is longer than %d bytes", kMaxSourceBytes);
  }
  if (const absl::Status valid = ValidateUtf8(source); !valid.ok()) {
    return Error("chat template: %s", valid.message());
  }
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string text = absl::StrReplaceAll(std::string(source), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).Run();
}

}  // namespace isofuse::jinja
