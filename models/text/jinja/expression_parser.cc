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
  std::array<std::string_view, 7> operators;
};

// From the loosest to the tightest. `not` lies between `and` and the comparisons.
constexpr auto kLevels = std::to_array<Precedence>({
    {Kind::kOr, {"or"}},
    {Kind::kAnd, {"and"}},
    {Kind::kComparison, {"==", "!=", "<", "<=", ">", ">=", "in"}},
    {Kind::kArithmetic, {"+", "-"}},
    {Kind::kArithmetic, {"~"}},
    {Kind::kArithmetic, {"*", "/", "//", "%"}},
    {Kind::kArithmetic, {"**"}},
});
constexpr size_t kComparisonLevel = 2;

// Out of line, so that its temporaries take no room in the recursion.
[[gnu::noinline]] Tree Begin(Kind kind, std::string_view name = "", Tree first = {}) {
  Tree node = std::make_unique<Expression>(Expression{kind, std::string(name)});
  if (first) node->operands.push_back(std::move(first));
  return node;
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

Parsed ExpressionParser::Finish(Tree node) const {
  node->line = tokens_[std::min(position_, tokens_.size()) - 1].line;
  for (const Tree& operand : node->operands) {
    node->height = std::max(node->height, operand->height + 1);
  }
  if (node->height > kMaxDepth) return Error("an expression is deeper than %d", kMaxDepth);
  return node;
}

Parsed ExpressionParser::Node(Kind kind, std::string_view name, Tree first, Tree second,
                              Tree third) const {
  Tree node = Begin(kind, name, std::move(first));
  if (second) node->operands.push_back(std::move(second));
  if (third) node->operands.push_back(std::move(third));
  return Finish(std::move(node));
}

Parsed ExpressionParser::Constant(Value value) const {
  Tree node = Begin(Kind::kLiteral);
  node->literal = std::move(value);
  return Finish(std::move(node));
}

Parsed ExpressionParser::Nested(Parsed (ExpressionParser::*rule)()) {
  if (++nesting_ > kMaxNesting) return Error("an expression nests deeper than %d", kMaxNesting);
  Parsed parsed = (this->*rule)();
  --nesting_;
  return parsed;
}

Parsed ExpressionParser::Sequence(Parsed (ExpressionParser::*item)()) {
  ASSIGN_OR_RETURN(Tree first, (this->*item)());
  if (!At(",")) return first;
  Tree tuple = Begin(Kind::kTuple, "", std::move(first));
  while (Skip(",") && !At(")") && !At("}}") && !At("%}")) {
    ASSIGN_OR_RETURN(tuple->operands.emplace_back(), (this->*item)());
  }
  return Finish(std::move(tuple));
}

Parsed ExpressionParser::Target() {
  if (Skip("(")) {
    if (++nesting_ > kMaxNesting) return Error("a target nests deeper than %d", kMaxNesting);
    ASSIGN_OR_RETURN(Tree inner, Sequence(&ExpressionParser::Target));
    --nesting_;
    RETURN_IF_ERROR(Expect(")"));
    return inner;
  }
  ASSIGN_OR_RETURN(std::string name, ExpectName());
  ASSIGN_OR_RETURN(Tree variable, Node(Kind::kVariable, name));
  if (!Skip(".")) return variable;
  ASSIGN_OR_RETURN(name, ExpectName());
  return Node(Kind::kAttribute, name, std::move(variable));
}

Parsed ExpressionParser::Conditional() { return Nested(&ExpressionParser::Choice); }

Parsed ExpressionParser::Choice() {
  ASSIGN_OR_RETURN(Tree value, Or());
  while (Skip("if")) {
    ASSIGN_OR_RETURN(Tree condition, Or());
    ASSIGN_OR_RETURN(Tree otherwise, Skip("else") ? Conditional() : Constant());
    ASSIGN_OR_RETURN(value, Node(Kind::kConditional, "", std::move(condition), std::move(value),
                                 std::move(otherwise)));
  }
  return value;
}

// The level of the operator that comes next, or the number of levels if none does.
size_t ExpressionParser::OperatorLevel() const {
  if (At("not") && At("in", 1)) return kComparisonLevel;
  const auto is_next = [&](const Precedence& level) {
    return std::ranges::any_of(level.operators, [&](std::string_view op) { return At(op); });
  };
  return std::ranges::find_if(kLevels, is_next) - kLevels.begin();
}

// Precedence climbing: a level that has no operator here takes no frame.
Parsed ExpressionParser::Binary(size_t loosest) {
  const bool negated = loosest <= kComparisonLevel && Skip("not");
  Parsed left = negated ? Nested(&ExpressionParser::Negation) : Filtered();
  while (left.ok()) {
    const size_t level = OperatorLevel();
    if (level < loosest || level == kLevels.size()) break;
    if (level == kComparisonLevel) {
      left = Comparisons(*std::move(left));
      continue;
    }
    const std::string& op = Next().text;
    ASSIGN_OR_RETURN(Tree right, RightOperand(level));
    left = Node(kLevels[level].kind, op, *std::move(left), std::move(right));
  }
  return left;
}

Parsed ExpressionParser::RightOperand(size_t level) {
  if (++open_operators_ > kMaxDepth) return Error("an expression is deeper than %d", kMaxDepth);
  Parsed operand = Binary(level + 1);
  --open_operators_;
  return operand;
}

Parsed ExpressionParser::Negation() {
  ASSIGN_OR_RETURN(Tree operand, Binary(kComparisonLevel));
  return Node(Kind::kNot, "", std::move(operand));
}

Parsed ExpressionParser::Comparisons(Tree first) {
  Tree chain = Begin(Kind::kComparison, "", std::move(first));
  while (OperatorLevel() == kComparisonLevel) {
    std::string& label = chain->labels.emplace_back(Skip("not") ? "not " : "");
    label += Next().text;
    ASSIGN_OR_RETURN(chain->operands.emplace_back(), RightOperand(kComparisonLevel));
  }
  return Finish(std::move(chain));
}

Parsed ExpressionParser::Filtered() {
  ASSIGN_OR_RETURN(Tree value, Signed());
  while (At("|") || At("is")) {
    const bool filter = Next().text == "|";
    ASSIGN_OR_RETURN(value, filter ? Filter(std::move(value)) : Test(std::move(value)));
  }
  return value;
}

Parsed ExpressionParser::Signed() {
  if (!At("-") && !At("+")) return Postfixed();
  const std::string& sign = Next().text;
  ASSIGN_OR_RETURN(Tree operand, Nested(&ExpressionParser::Signed));
  return Node(Kind::kSign, sign, std::move(operand));
}

Parsed ExpressionParser::Postfixed() {
  Parsed value = Primary();
  while (value.ok()) {
    if (Skip(".")) {
      value = Member(*std::move(value));
    } else if (Skip("[")) {
      value = Indexed(*std::move(value));
    } else if (At("(")) {
      value = WithArguments(Begin(Kind::kCall, "", *std::move(value)));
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
  return Atom();
}

Parsed ExpressionParser::Atom() {
  if (Skip("true") || Skip("True")) return Constant(Value(true));
  if (Skip("false") || Skip("False")) return Constant(Value(false));
  if (Skip("none") || Skip("None")) return Constant(Value(nullptr));
  if (Peek().kind == Token::Kind::kName) return Node(Kind::kVariable, Next().text);
  if (Peek().kind == Token::Kind::kString) {
    Text text;
    while (Peek().kind == Token::Kind::kString) text.Append(Next().text);
    return Constant(Value(std::move(text)));
  }
  if (Peek().kind == Token::Kind::kInteger) {
    int64_t integer = 0;
    if (absl::SimpleAtoi(Next().text, &integer)) return Constant(Value(integer));
  } else if (Peek().kind == Token::Kind::kFloat) {
    double number = 0;
    if (absl::SimpleAtod(Next().text, &number) && std::isfinite(number)) {
      return Constant(Value(number));
    }
  } else {
    return Unexpected("an expression");
  }
  return Error("a number is too large");
}

Parsed ExpressionParser::Parenthesized() {
  if (Skip(")")) return Node(Kind::kTuple);
  ASSIGN_OR_RETURN(Tree inner, Sequence(&ExpressionParser::Conditional));
  RETURN_IF_ERROR(Expect(")"));
  return inner;
}

Parsed ExpressionParser::Collection(Kind kind, std::string_view close) {
  Tree collection = Begin(kind);
  while (!Skip(close)) {
    ASSIGN_OR_RETURN(collection->operands.emplace_back(), Conditional());
    if (kind == Kind::kDict) {
      RETURN_IF_ERROR(Expect(":"));
      ASSIGN_OR_RETURN(collection->operands.emplace_back(), Conditional());
    }
    if (!At(close)) RETURN_IF_ERROR(Expect(","));
  }
  return Finish(std::move(collection));
}

Parsed ExpressionParser::Member(Tree object) {
  if (Peek().kind == Token::Kind::kInteger) {
    ASSIGN_OR_RETURN(Tree index, Atom());
    return Node(Kind::kSubscript, "", std::move(object), std::move(index));
  }
  ASSIGN_OR_RETURN(const std::string name, ExpectName());
  return Node(Kind::kAttribute, name, std::move(object));
}

Parsed ExpressionParser::Indexed(Tree object) {
  const auto left_out = [&] { return Constant(Value(nullptr)); };
  Tree access = Begin(Kind::kSubscript, "", std::move(object));
  ASSIGN_OR_RETURN(access->operands.emplace_back(), At(":") ? left_out() : Conditional());
  if (At(":")) access->kind = Kind::kSlice;
  while (access->kind == Kind::kSlice && access->operands.size() < 4) {
    const bool given = Skip(":") && !At(":") && !At("]");
    ASSIGN_OR_RETURN(access->operands.emplace_back(), given ? Conditional() : left_out());
  }
  RETURN_IF_ERROR(Expect("]"));
  return Finish(std::move(access));
}

Parsed ExpressionParser::Filter(Tree subject) {
  ASSIGN_OR_RETURN(const std::string name, ExpectName());
  return WithArguments(Begin(Kind::kFilter, name, std::move(subject)));
}

Parsed ExpressionParser::Filters(Tree subject) {
  Parsed filtered = Filter(std::move(subject));
  while (filtered.ok() && Skip("|")) filtered = Filter(*std::move(filtered));
  return filtered;
}

Parsed ExpressionParser::Test(Tree subject) {
  const bool negated = Skip("not");
  ASSIGN_OR_RETURN(const std::string name, ExpectName());
  Tree test = Begin(Kind::kTest, name, std::move(subject));
  // One argument needs no parentheses: `n is divisibleby 3`.
  const bool starts_value = Peek().kind != Token::Kind::kSymbol || At("[") || At("{");
  if (starts_value && !At("else") && !At("or") && !At("and")) {
    ASSIGN_OR_RETURN(test->operands.emplace_back(), Postfixed());
  }
  ASSIGN_OR_RETURN(test, WithArguments(std::move(test)));
  return negated ? Node(Kind::kNot, "", std::move(test)) : std::move(test);
}

// Reads the argument list, if there is one.
Parsed ExpressionParser::WithArguments(Tree call) {
  if (!Skip("(")) return Finish(std::move(call));
  while (!Skip(")")) {
    if (Peek().kind == Token::Kind::kName && At("=", 1)) {
      call->labels.push_back(Next().text);
      Next();
    } else if (!call->labels.empty()) {
      return Unexpected("a named argument");
    }
    ASSIGN_OR_RETURN(call->operands.emplace_back(), Conditional());
    if (!At(")")) RETURN_IF_ERROR(Expect(","));
  }
  return Finish(std::move(call));
}

}  // namespace isofuse::jinja
