#include "models/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/numbers.h"
#include "models/text/jinja/error.h"

namespace isofuse::jinja {
namespace {

using Kind = Expression::Kind;
using Parsed = ExpressionParser::Parsed;

struct Precedence {
  Kind kind;
  std::array<std::string_view, 4> operators;
};

// From the loosest to the tightest. `not` and comparisons lie between `and` and `+`.
constexpr auto kLevels = std::to_array<Precedence>({
    {Kind::kOr, {"or"}},
    {Kind::kAnd, {"and"}},
    {Kind::kArithmetic, {"+", "-"}},
    {Kind::kArithmetic, {"~"}},
    {Kind::kArithmetic, {"*", "/", "//", "%"}},
    {Kind::kArithmetic, {"**"}},
});
constexpr size_t kSumLevel = 2;

// A braced list would copy the trees.
template <typename... Expressions>
std::vector<Expression> Operands(Expressions... expressions) {
  std::vector<Expression> operands;
  (operands.push_back(std::move(expressions)), ...);
  return operands;
}

}  // namespace

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::Next() {
  const Token& token = Peek();
  ++position_;
  return token;
}

bool ExpressionParser::At(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol) &&
         token.text == word;
}

bool ExpressionParser::Skip(std::string_view word) {
  if (!At(word)) return false;
  ++position_;
  return true;
}

absl::Status ExpressionParser::Expect(std::string_view word) {
  return Skip(word) ? absl::OkStatus() : Unexpected("'" + std::string(word) + "'");
}

absl::StatusOr<std::string> ExpressionParser::ExpectName() {
  if (Peek().kind != Token::Kind::kName) return Unexpected("a name");
  return Next().text;
}

absl::Status ExpressionParser::Unexpected(std::string_view wanted) const {
  std::string found = "'" + Peek().text + "'";
  if (Peek().kind == Token::Kind::kString) found = "a string";
  if (Peek().kind == Token::Kind::kEnd) found = "the end";
  return Error("expected %s but found %s", std::string(wanted), found);
}

Parsed ExpressionParser::Node(Expression node) const {
  node.line = tokens_[std::min(position_, tokens_.size()) - 1].line;
  for (const Expression& operand : node.operands) {
    node.height = std::max(node.height, operand.height + 1);
  }
  if (node.height > kMaxDepth) return Error("an expression is deeper than %d", kMaxDepth);
  return node;
}

Parsed ExpressionParser::Nested(Parsed (ExpressionParser::*rule)()) {
  if (++nesting_ > kMaxNesting) return Error("an expression nests deeper than %d", kMaxNesting);
  Parsed parsed = (this->*rule)();
  --nesting_;
  return parsed;
}

Parsed ExpressionParser::Sequence(Parsed (ExpressionParser::*item)()) {
  ASSIGN_OR_RETURN(Expression first, (this->*item)());
  if (!At(",")) return first;
  Expression tuple{.kind = Kind::kTuple, .operands = Operands(std::move(first))};
  while (Skip(",") && !At(")") && !At("}}") && !At("%}")) {
    ASSIGN_OR_RETURN(tuple.operands.emplace_back(), (this->*item)());
  }
  return Node(std::move(tuple));
}

Parsed ExpressionParser::Target() {
  if (Skip("(")) {
    if (++nesting_ > kMaxNesting) return Error("a target nests deeper than %d", kMaxNesting);
    ASSIGN_OR_RETURN(Expression inner, Sequence(&ExpressionParser::Target));
    --nesting_;
    RETURN_IF_ERROR(Expect(")"));
    return inner;
  }
  ASSIGN_OR_RETURN(std::string name, ExpectName());
  ASSIGN_OR_RETURN(Expression variable, Node({Kind::kVariable, std::move(name)}));
  if (!Skip(".")) return variable;
  ASSIGN_OR_RETURN(name, ExpectName());
  return Node({Kind::kAttribute, std::move(name), Operands(std::move(variable))});
}

Parsed ExpressionParser::Conditional() { return Nested(&ExpressionParser::Choice); }

Parsed ExpressionParser::Choice() {
  ASSIGN_OR_RETURN(Expression value, Or());
  while (Skip("if")) {
    ASSIGN_OR_RETURN(Expression condition, Or());
    ASSIGN_OR_RETURN(Expression otherwise, Skip("else") ? Conditional() : Node({}));
    auto operands = Operands(std::move(condition), std::move(value), std::move(otherwise));
    ASSIGN_OR_RETURN(value, Node({Kind::kConditional, "", std::move(operands)}));
  }
  return value;
}

Parsed ExpressionParser::Binary(size_t level) {
  const auto operand = [&] {
    if (level + 1 == kLevels.size()) return Filtered();
    return level + 1 == kSumLevel ? Negation() : Binary(level + 1);
  };
  ASSIGN_OR_RETURN(Expression left, operand());
  while (std::ranges::any_of(kLevels[level].operators, [&](auto op) { return At(op); })) {
    const std::string& op = Next().text;
    ASSIGN_OR_RETURN(Expression right, operand());
    auto operands = Operands(std::move(left), std::move(right));
    ASSIGN_OR_RETURN(left, Node({kLevels[level].kind, op, std::move(operands)}));
  }
  return left;
}

Parsed ExpressionParser::Negation() {
  if (!Skip("not")) return Comparison();
  ASSIGN_OR_RETURN(Expression operand, Nested(&ExpressionParser::Negation));
  return Node({Kind::kNot, "", Operands(std::move(operand))});
}

Parsed ExpressionParser::Comparison() {
  static constexpr std::array kOperators = {"==", "!=", "<", "<=", ">", ">=", "in"};
  Expression chain{Kind::kComparison};
  while (true) {
    ASSIGN_OR_RETURN(chain.operands.emplace_back(), Binary(kSumLevel));
    if (At("not") && At("in", 1)) {
      position_ += 2;
      chain.labels.emplace_back("not in");
    } else if (std::ranges::any_of(kOperators, [&](auto op) { return At(op); })) {
      chain.labels.push_back(Next().text);
    } else {
      return chain.labels.empty() ? std::move(chain.operands.front()) : Node(std::move(chain));
    }
  }
}

Parsed ExpressionParser::Filtered() {
  ASSIGN_OR_RETURN(Expression value, Signed());
  while (At("|") || At("is")) {
    const bool filter = Next().text == "|";
    ASSIGN_OR_RETURN(value, filter ? Filter(std::move(value)) : Test(std::move(value)));
  }
  return value;
}

Parsed ExpressionParser::Signed() {
  if (!At("-") && !At("+")) return Postfixed();
  const std::string& sign = Next().text;
  ASSIGN_OR_RETURN(Expression operand, Nested(&ExpressionParser::Signed));
  return Node({Kind::kSign, sign, Operands(std::move(operand))});
}

Parsed ExpressionParser::Postfixed() {
  Parsed value = Primary();
  while (value.ok()) {
    if (Skip(".")) {
      value = Member(*std::move(value));
    } else if (Skip("[")) {
      value = Indexed(*std::move(value));
    } else if (At("(")) {
      value = WithArguments({Kind::kCall, "", Operands(*std::move(value))});
    } else {
      break;
    }
  }
  return value;
}

Parsed ExpressionParser::Primary() {
  if (Skip("(")) return Parenthesized();
  if (Skip("[")) return Collection(Kind::kList, "]");
  if (Skip("{")) return Collection(Kind::kDict, "}");
  if (Skip("true") || Skip("True")) return Node({.literal = Value(true)});
  if (Skip("false") || Skip("False")) return Node({.literal = Value(false)});
  if (Skip("none") || Skip("None")) return Node({.literal = Value(nullptr)});
  if (Peek().kind == Token::Kind::kName) return Node({Kind::kVariable, Next().text});
  return Literal();
}

Parsed ExpressionParser::Literal() {
  if (Peek().kind == Token::Kind::kString) {
    Text text;
    while (Peek().kind == Token::Kind::kString) text.Append(Next().text);
    return Node({.literal = Value(std::move(text))});
  }
  if (Peek().kind == Token::Kind::kInteger) {
    int64_t integer = 0;
    if (absl::SimpleAtoi(Next().text, &integer)) return Node({.literal = Value(integer)});
  } else if (Peek().kind == Token::Kind::kFloat) {
    double number = 0;
    if (absl::SimpleAtod(Next().text, &number) && std::isfinite(number)) {
      return Node({.literal = Value(number)});
    }
  } else {
    return Unexpected("an expression");
  }
  return Error("a number is too large");
}

Parsed ExpressionParser::Parenthesized() {
  if (Skip(")")) return Node({Kind::kTuple});
  ASSIGN_OR_RETURN(Expression inner, Sequence(&ExpressionParser::Conditional));
  RETURN_IF_ERROR(Expect(")"));
  return inner;
}

Parsed ExpressionParser::Collection(Kind kind, std::string_view close) {
  Expression collection{kind};
  while (!Skip(close)) {
    ASSIGN_OR_RETURN(collection.operands.emplace_back(), Conditional());
    if (kind == Kind::kDict) {
      RETURN_IF_ERROR(Expect(":"));
      ASSIGN_OR_RETURN(collection.operands.emplace_back(), Conditional());
    }
    if (!At(close)) RETURN_IF_ERROR(Expect(","));
  }
  return Node(std::move(collection));
}

Parsed ExpressionParser::Member(Expression object) {
  if (Peek().kind == Token::Kind::kInteger) {
    ASSIGN_OR_RETURN(Expression index, Literal());
    return Node({Kind::kSubscript, "", Operands(std::move(object), std::move(index))});
  }
  ASSIGN_OR_RETURN(std::string name, ExpectName());
  return Node({Kind::kAttribute, std::move(name), Operands(std::move(object))});
}

Parsed ExpressionParser::Indexed(Expression object) {
  const auto left_out = [&] { return Node({.literal = Value(nullptr)}); };
  Expression access{Kind::kSubscript, "", Operands(std::move(object))};
  ASSIGN_OR_RETURN(access.operands.emplace_back(), At(":") ? left_out() : Conditional());
  if (At(":")) access.kind = Kind::kSlice;
  while (access.kind == Kind::kSlice && access.operands.size() < 4) {
    const bool given = Skip(":") && !At(":") && !At("]");
    ASSIGN_OR_RETURN(access.operands.emplace_back(), given ? Conditional() : left_out());
  }
  RETURN_IF_ERROR(Expect("]"));
  return Node(std::move(access));
}

Parsed ExpressionParser::Filter(Expression subject) {
  ASSIGN_OR_RETURN(std::string name, ExpectName());
  return WithArguments({Kind::kFilter, std::move(name), Operands(std::move(subject))});
}

Parsed ExpressionParser::Filters(Expression subject) {
  Parsed filtered = Filter(std::move(subject));
  while (filtered.ok() && Skip("|")) filtered = Filter(*std::move(filtered));
  return filtered;
}

Parsed ExpressionParser::Test(Expression subject) {
  const bool negated = Skip("not");
  ASSIGN_OR_RETURN(std::string name, ExpectName());
  Expression test{Kind::kTest, std::move(name), Operands(std::move(subject))};
  // One argument needs no parentheses: `n is divisibleby 3`.
  const bool starts_value = Peek().kind != Token::Kind::kSymbol || At("[") || At("{");
  if (starts_value && !At("else") && !At("or") && !At("and")) {
    ASSIGN_OR_RETURN(test.operands.emplace_back(), Postfixed());
  }
  ASSIGN_OR_RETURN(test, WithArguments(std::move(test)));
  return negated ? Node({Kind::kNot, "", Operands(std::move(test))}) : std::move(test);
}

// Reads the argument list, if there is one.
Parsed ExpressionParser::WithArguments(Expression call) {
  if (!Skip("(")) return Node(std::move(call));
  while (!Skip(")")) {
    if (Peek().kind == Token::Kind::kName && At("=", 1)) {
      call.labels.push_back(Next().text);
      Next();
    } else if (!call.labels.empty()) {
      return Unexpected("a named argument");
    }
    ASSIGN_OR_RETURN(call.operands.emplace_back(), Conditional());
    if (!At(")")) RETURN_IF_ERROR(Expect(","));
  }
  return Node(std::move(call));
}

}  // namespace isofuse::jinja
