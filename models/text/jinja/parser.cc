#include "models/text/jinja/parser.h"

#include <algorithm>
#include <utility>

#include "models/text/jinja/error.h"
#include "models/text/jinja/expression_parser.h"

namespace isofuse::jinja {
namespace {

// Each statement's method starts after its keyword and stops before its last %}.
class StatementParser {
 public:
  using Parsed = absl::StatusOr<Statement>;

  explicit StatementParser(std::vector<Token> tokens) : in_(std::move(tokens)) {}

  absl::StatusOr<Block> Template() {
    Block block;
    while (in_.Peek().kind != Token::Kind::kEnd) {
      Parsed statement = AnyStatement();
      if (!statement.ok()) return AtLine(in_.Peek().line, statement.status());
      block.push_back(*std::move(statement));
    }
    return block;
  }

 private:
  // Reads from the end of the opening tag up to the keyword of a tag in `stops`.
  absl::StatusOr<Block> Body(std::initializer_list<std::string_view> stops, bool in_loop) {
    RETURN_IF_ERROR(in_.Expect("%}"));
    if (++nesting_ > kMaxNesting) return Error("blocks nest deeper than %d", kMaxNesting);
    const bool was_in_loop = std::exchange(in_loop_, in_loop);
    Block block;
    while (!in_.At("{%") || std::ranges::none_of(stops, [&](auto s) { return in_.At(s, 1); })) {
      if (in_.Peek().kind == Token::Kind::kEnd) return in_.Unexpected(*stops.begin());
      ASSIGN_OR_RETURN(block.emplace_back(), AnyStatement());
    }
    in_.Next();
    in_loop_ = was_in_loop;
    --nesting_;
    return block;
  }

  absl::StatusOr<Block> LastBody(std::string_view end, bool in_loop) {
    ASSIGN_OR_RETURN(Block block, Body({end}, in_loop));
    in_.Next();
    return block;
  }

  // What may follow the body of an if or a for: an else block, then the end.
  absl::StatusOr<Block> Otherwise(std::string_view end) {
    if (in_.Skip("else")) return LastBody(end, in_loop_);
    in_.Next();
    return Block();
  }

  ExpressionParser::Parsed Values() { return in_.Sequence(&ExpressionParser::Conditional); }

  Parsed AnyStatement() {
    if (in_.Peek().kind == Token::Kind::kData) {
      ASSIGN_OR_RETURN(Tree data, in_.Constant(Value(Text(in_.Next().text))));
      return Statement{Print{std::move(data)}};
    }
    if (in_.Next().text == "{{") {
      ASSIGN_OR_RETURN(Tree value, Values());
      RETURN_IF_ERROR(in_.Expect("}}"));
      return Statement{Print{std::move(value)}};
    }
    ASSIGN_OR_RETURN(Statement statement, Tag());
    RETURN_IF_ERROR(in_.Expect("%}"));
    return statement;
  }

  Parsed Tag() {
    ASSIGN_OR_RETURN(const std::string keyword, in_.ExpectName());
    if (keyword == "if") return IfStatement();
    if (keyword == "for") return ForStatement();
    if (keyword == "set") return SetStatement();
    if (keyword == "macro") return MacroStatement();
    // transformers' generation tag marks the assistant's text for training, and only prints it.
    if (keyword == "filter" || keyword == "generation") {
      ASSIGN_OR_RETURN(Tree text, Capture("end" + keyword, keyword == "filter"));
      return Statement{Print{std::move(text)}};
    }
    if (keyword == "break" || keyword == "continue") {
      if (!in_loop_) return Error("'%s' is outside a loop", keyword);
      return Statement{keyword == "break" ? Flow::kBreak : Flow::kContinue};
    }
    if (keyword.starts_with("end") || keyword == "else" || keyword == "elif") {
      return Error("unexpected '%s'", keyword);
    }
    return Error("the tag '%s' is not supported", keyword);
  }

  Parsed IfStatement() {
    If choice;
    do {
      If::Branch& branch = choice.branches.emplace_back();
      ASSIGN_OR_RETURN(branch.condition, Values());
      ASSIGN_OR_RETURN(branch.body, Body({"endif", "elif", "else"}, in_loop_));
    } while (in_.Skip("elif"));
    ASSIGN_OR_RETURN(choice.otherwise, Otherwise("endif"));
    return Statement{std::move(choice)};
  }

  Parsed ForStatement() {
    For loop;
    ASSIGN_OR_RETURN(loop.target, in_.Sequence(&ExpressionParser::Target));
    RETURN_IF_ERROR(in_.Expect("in"));
    ASSIGN_OR_RETURN(loop.items, in_.Sequence(&ExpressionParser::Or));
    if (in_.Skip("if")) {
      ASSIGN_OR_RETURN(loop.condition, in_.Conditional());
    }
    if (in_.At("recursive")) return Error("recursive loops are not supported");
    ASSIGN_OR_RETURN(loop.body, Body({"endfor", "else"}, true));
    ASSIGN_OR_RETURN(loop.otherwise, Otherwise("endfor"));
    return Statement{std::move(loop)};
  }

  Parsed SetStatement() {
    Set set;
    ASSIGN_OR_RETURN(set.target, in_.Sequence(&ExpressionParser::Target));
    ASSIGN_OR_RETURN(set.value, in_.Skip("=") ? Values() : Capture("endset", in_.Skip("|")));
    return Statement{std::move(set)};
  }

  Parsed MacroStatement() {
    Macro macro;
    ASSIGN_OR_RETURN(macro.name, in_.ExpectName());
    RETURN_IF_ERROR(in_.Expect("("));
    while (!in_.Skip(")")) {
      ASSIGN_OR_RETURN(macro.parameters.emplace_back(), in_.ExpectName());
      ASSIGN_OR_RETURN(macro.defaults.emplace_back(),
                       in_.Skip("=") ? in_.Conditional() : in_.Constant());
      if (!in_.At(")")) RETURN_IF_ERROR(in_.Expect(","));
    }
    ASSIGN_OR_RETURN(macro.body, LastBody("endmacro", false));
    return Statement{std::move(macro)};
  }

  // The text of a block, passed through the filters in its opening tag.
  ExpressionParser::Parsed Capture(const std::string& end, bool filtered) {
    ASSIGN_OR_RETURN(Tree text, in_.Node(Expression::Kind::kCapture));
    if (filtered) {
      ASSIGN_OR_RETURN(text, in_.Filters(std::move(text)));
    }
    // Filters and blocks may alternate, so each filter counts as a level.
    const int levels = text->height - 1;
    Expression* capture = text.get();
    while (capture->kind != Expression::Kind::kCapture) capture = capture->operands[0].get();
    nesting_ += levels;
    ASSIGN_OR_RETURN(capture->body, LastBody(end, false));
    nesting_ -= levels;
    return text;
  }

  ExpressionParser in_;
  int nesting_ = 0;
  bool in_loop_ = false;
};

}  // namespace

absl::StatusOr<Block> Parse(std::string_view source) {
  ASSIGN_OR_RETURN(std::vector<Token> tokens, Tokenize(source));
  return StatementParser(std::move(tokens)).Template();
}

}  // namespace isofuse::jinja
