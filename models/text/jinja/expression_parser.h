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
  using Parsed = absl::StatusOr<Tree>;

  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& Peek(size_t ahead = 0) const;
  const Token& Next();
  // Whether the name or symbol `word` is there.
  bool At(std::string_view word, size_t ahead = 0) const;
  bool Skip(std::string_view word);
  absl::Status Expect(std::string_view word);
  absl::StatusOr<std::string> ExpectName();
  absl::Status Unexpected(std::string_view wanted) const;

  // Gives a node whose operands are all there its line and its height.
  Parsed Finish(Tree node) const;
  Parsed Node(Expression::Kind kind, std::string_view name = "", Tree first = {}, Tree second = {},
              Tree third = {}) const;
  Parsed Constant(Value value = {}) const;

  Parsed Conditional();
  // Without a trailing `if`, which in a for statement belongs to the loop.
  Parsed Or() { return Binary(0); }
  // One expression, or a tuple of several with commas between them.
  Parsed Sequence(Parsed (ExpressionParser::*item)());
  // What a for or set statement assigns to.
  Parsed Target();
  // A filter's name and arguments, then any further filters.
  Parsed Filters(Tree subject);

 private:
  Parsed Nested(Parsed (ExpressionParser::*rule)());
  Parsed Choice();
  Parsed Binary(size_t loosest);
  Parsed RightOperand(size_t level);
  Parsed Negation();
  size_t OperatorLevel() const;
  Parsed Comparisons(Tree first);
  Parsed Filtered();
  Parsed Signed();
  Parsed Postfixed();
  Parsed Primary();
  Parsed Atom();
  Parsed Parenthesized();
  Parsed Collection(Expression::Kind kind, std::string_view close);
  Parsed Member(Tree object);
  Parsed Indexed(Tree object);
  Parsed Filter(Tree subject);
  Parsed Test(Tree subject);
  Parsed WithArguments(Tree call);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int nesting_ = 0;
  int open_operators_ = 0;  // Those that wait for their right operand.
};

}  // namespace isofuse::jinja
