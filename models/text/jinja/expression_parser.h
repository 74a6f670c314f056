#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/text/jinja/lexer.h"
#include "models/text/jinja/syntax.h"

namespace isofuse::jinja {

// A cursor over the tokens that reads expressions by recursive descent.
class ExpressionParser {
 public:
  using Parsed = absl::StatusOr<Expression>;

  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  // Whether the name or symbol `word` is there.
  bool At(std::string_view word, size_t ahead = 0) const;
  bool Skip(std::string_view word);
  absl::Status Expect(std::string_view word);
  absl::StatusOr<std::string> ExpectName();
  absl::Status Unexpected(std::string_view wanted) const;

  Parsed Node(Expression node) const;

  Parsed Conditional();
  // Without a trailing `if`, which in a for statement belongs to the loop.
  Parsed Or() { return Binary(0); }
  // One expression, or a tuple of several with commas between them.
  Parsed Sequence(Parsed (ExpressionParser::*item)());
  // What a for or set statement assigns to.
  Parsed Target();
  // A filter's name and arguments, then any further filters.
  Parsed Filters(Expression subject);

 private:
  Parsed Nested(Parsed (ExpressionParser::*rule)());
  Parsed Choice();
  Parsed Binary(size_t level);
  Parsed Negation();
  Parsed Comparison();
  Parsed Filtered();
  Parsed Signed();
  Parsed Postfixed();
  Parsed Primary();
  Parsed Literal();
  Parsed Parenthesized();
  Parsed Collection(Expression::Kind kind, std::string_view close);
  Parsed Member(Expression object);
  Parsed Indexed(Expression object);
  Parsed Filter(Expression subject);
  Parsed Test(Expression subject);
  Parsed WithArguments(Expression call);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int nesting_ = 0;
};

}  // namespace isofuse::jinja
