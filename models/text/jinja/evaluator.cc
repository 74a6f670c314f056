#include "models/text/jinja/evaluator.h"

#include <algorithm>
#include <deque>

#include "models/text/jinja/access.h"
#include "models/text/jinja/builtins.h"
#include "models/text/jinja/error.h"
#include "models/text/jinja/operators.h"
#include "models/text/jinja/printing.h"

namespace isofuse::jinja {

// The template, each pass of a loop, each macro call and each captured block have one. An if has
// not.
struct Scope {
  std::shared_ptr<const Scope> parent;
  std::map<std::string_view, Value> variables;  // the names are the syntax tree's
};

struct Closure {
  const Macro* macro;
  std::shared_ptr<const Scope> scope;
};

namespace {

using Kind = Expression::Kind;
using Outcome = absl::StatusOr<Flow>;

// Large methods are kept out of line, or each level of the recursion would take room for them all.
class Evaluator {
 public:
  Evaluator(Dict globals, std::chrono::system_clock::time_point now)
      : globals_(std::move(globals)), runtime_{.now = now} {}

  absl::StatusOr<Text> Run(const Block& program) && {
    const Outcome outcome = Execute(program);
    if (!outcome.ok()) return AtLine(line_, outcome.status());
    return std::move(out_);
  }

 private:
  Budget& budget() { return runtime_.budget; }

  // Does one step of `work`, one level deeper.
  template <typename Work>
  auto Step(Work work) -> decltype(work()) {
    RETURN_IF_ERROR(budget().Spend(1));
    if (++depth_ > kMaxDepth) return Error("calls and blocks go deeper than %d", kMaxDepth);
    auto result = work();
    --depth_;
    return result;
  }

  template <typename Work>
  auto InScope(std::shared_ptr<const Scope> parent, Work work) {
    auto outer = std::exchange(scope_, std::make_shared<Scope>(Scope{std::move(parent)}));
    auto result = Step(work);
    scope_ = std::move(outer);
    return result;
  }

  Outcome Execute(const Block& block) {
    for (const Statement& statement : block) {
      Outcome outcome = Step([&] {
        return std::visit([this](const auto& action) { return Execute(action); }, statement.action);
      });
      if (!outcome.ok() || *outcome != Flow::kNext) return outcome;
    }
    return Flow::kNext;
  }

  Outcome Execute(Flow flow) { return flow; }

  Outcome Execute(const Print& print) {
    ASSIGN_OR_RETURN(const Value value, Evaluate(*print.value));
    RETURN_IF_ERROR(budget().Spend(value.weight() - 1));
    ASSIGN_OR_RETURN(const Text text, ToText(value));
    out_.Append(text);
    RETURN_IF_ERROR(CheckSize(out_));
    return Flow::kNext;
  }

  Outcome Execute(const If& choice) {
    for (const If::Branch& branch : choice.branches) {
      ASSIGN_OR_RETURN(const Value condition, Evaluate(*branch.condition));
      if (condition.truthy()) return Execute(branch.body);
    }
    return Execute(choice.otherwise);
  }

  Outcome Execute(const Set& set) {
    ASSIGN_OR_RETURN(const Value value, Evaluate(*set.value));
    RETURN_IF_ERROR(Assign(*set.target, value));
    return Flow::kNext;
  }

  Outcome Execute(const Macro& macro) {
    RETURN_IF_ERROR(budget().Spend(kStepsPerPiece));
    scope_->variables[macro.name] = Value(&closures_.emplace_back(Closure{&macro, scope_}));
    return Flow::kNext;
  }

  Outcome Execute(const For& statement) {
    ASSIGN_OR_RETURN(std::vector<Value> items, LoopItems(statement));
    Loop& loop = loops_.emplace_back(Loop{std::move(items)});
    // Jinja runs the else block unless some pass reaches the end of the body.
    bool finished_a_pass = false;
    for (int64_t index = 0; index < std::ssize(loop.items); ++index) {
      loop.index = index;
      const auto pass = [&]() -> Outcome {
        scope_->variables["loop"] = Value(&std::as_const(loop));
        RETURN_IF_ERROR(Assign(*statement.target, loop.items[index]));
        return Execute(statement.body);
      };
      ASSIGN_OR_RETURN(const Flow flow, InScope(scope_, pass));
      if (flow == Flow::kBreak) break;
      finished_a_pass |= flow == Flow::kNext;
    }
    if (finished_a_pass) return Flow::kNext;
    return InScope(scope_, [&] { return Execute(statement.otherwise); });
  }

  absl::StatusOr<std::vector<Value>> LoopItems(const For& statement) {
    ASSIGN_OR_RETURN(const Value source, Evaluate(*statement.items));
    ASSIGN_OR_RETURN(std::vector<Value> items, Items(source, budget()));
    if (!statement.condition) return items;
    const Expression& condition = *statement.condition;
    std::vector<Value> kept;
    for (const Value& item : items) {
      const auto judge = [&]() -> Result {
        RETURN_IF_ERROR(Assign(*statement.target, item));
        return Evaluate(condition);
      };
      ASSIGN_OR_RETURN(const Value verdict, InScope(scope_, judge));
      if (verdict.truthy()) kept.push_back(item);
    }
    return kept;
  }

  absl::Status Assign(const Expression& target, const Value& value) {
    if (target.kind == Kind::kVariable) {
      scope_->variables[target.name] = value;
      return absl::OkStatus();
    }
    if (target.kind == Kind::kAttribute) {
      const Value object = Lookup(target.operands[0]->name);
      if (!object.attributes()) return Error("cannot set an attribute of %s", object.type_name());
      object.attributes()->Set(target.name, value);
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(const std::vector<Value> parts, Items(value, budget()));
    if (parts.size() != target.operands.size()) {
      return Error("cannot unpack %d values into %d", parts.size(), target.operands.size());
    }
    for (size_t i = 0; i < parts.size(); ++i)
      RETURN_IF_ERROR(Assign(*target.operands[i], parts[i]));
    return absl::OkStatus();
  }

  Value Lookup(std::string_view name) const {
    for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->parent.get()) {
      const auto found = scope->variables.find(name);
      if (found != scope->variables.end()) return found->second;
    }
    if (const Value* global = globals_.Find(name)) return *global;
    const Builtin* function = FindFunction(name);
    return function ? Value(function) : Value();
  }

  Result Evaluate(const Expression& expression) {
    line_ = expression.line;
    return Step([&] { return EvaluateLazy(expression); });
  }

  // The kinds that choose for themselves which operands to evaluate.
  Result EvaluateLazy(const Expression& expression) {
    const std::vector<Tree>& operands = expression.operands;
    switch (expression.kind) {
      case Kind::kLiteral:
        return expression.literal;
      case Kind::kVariable:
        return Lookup(expression.name);
      case Kind::kAnd:
      case Kind::kOr: {
        ASSIGN_OR_RETURN(Value left, Evaluate(*operands[0]));
        if (left.truthy() == (expression.kind == Kind::kOr)) return left;
        return Evaluate(*operands[1]);
      }
      case Kind::kConditional: {
        ASSIGN_OR_RETURN(const Value condition, Evaluate(*operands[0]));
        return Evaluate(*operands[condition.truthy() ? 1 : 2]);
      }
      case Kind::kComparison:
        return CompareChain(expression);
      case Kind::kCall:
        return Step([&] { return EvaluateCall(expression); });
      case Kind::kCapture:
        return InScope(scope_, [&] { return Capture(expression.body); });
      default: {
        ASSIGN_OR_RETURN(std::vector<Value> values, EvaluateAll(operands));
        return Apply(expression, std::move(values));
      }
    }
  }

  absl::StatusOr<std::vector<Value>> EvaluateAll(std::span<const Tree> expressions) {
    std::vector<Value> values;
    values.reserve(expressions.size());
    for (const Tree& expression : expressions) {
      ASSIGN_OR_RETURN(values.emplace_back(), Evaluate(*expression));
    }
    return values;
  }

  // The kinds that are a function of their operands' values.
  [[gnu::noinline]] Result Apply(const Expression& expression, std::vector<Value> values) {
    switch (expression.kind) {
      case Kind::kList:
        return budget().Admit(Value(List{std::move(values)}));
      case Kind::kTuple:
        return budget().Admit(Value(List{std::move(values), List::Kind::kTuple}));
      case Kind::kDict:
        return MakeDict(values);
      case Kind::kAttribute:
        return Attribute(values[0], expression.name);
      case Kind::kSubscript:
        return Subscript(values[0], values[1], budget());
      case Kind::kSlice:
        return Slice(values[0], values[1], values[2], values[3], budget());
      case Kind::kFilter:
      case Kind::kTest: {
        const auto apply = expression.kind == Kind::kFilter ? ApplyFilter : ApplyTest;
        return apply(expression.name, values[0], Label(expression, std::span(values).subspan(1)),
                     runtime_);
      }
      case Kind::kNot:
        return Value(!values[0].truthy());
      case Kind::kSign:
        if (!values[0].number()) return Error("%s has no sign", values[0].type_name());
        return Calculate("*", values[0], Value(int64_t{expression.name == "-" ? -1 : 1}), budget());
      default:
        return Calculate(expression.name, values[0], values[1], budget());
    }
  }

  Result MakeDict(const std::vector<Value>& parts) {
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) RETURN_IF_ERROR(dict.Set(parts[i], parts[i + 1]));
    return budget().Admit(Value(std::move(dict)));
  }

  [[gnu::noinline]] Result CompareChain(const Expression& chain) {
    ASSIGN_OR_RETURN(Value left, Evaluate(*chain.operands[0]));
    for (size_t i = 0; i < chain.labels.size(); ++i) {
      ASSIGN_OR_RETURN(Value right, Evaluate(*chain.operands[i + 1]));
      ASSIGN_OR_RETURN(const bool holds, Compare(chain.labels[i], left, right, budget()));
      if (!holds) return Value(false);
      left = std::move(right);
    }
    return Value(true);
  }

  static Arguments Label(const Expression& call, std::span<const Value> values) {
    const auto positional = values.first(values.size() - call.labels.size());
    Arguments arguments{{positional.begin(), positional.end()}};
    for (size_t i = 0; i < call.labels.size(); ++i) {
      arguments.named.Set(call.labels[i], values[positional.size() + i]);
    }
    return arguments;
  }

  [[gnu::noinline]] Result EvaluateCall(const Expression& call) {
    const Expression& callee = *call.operands[0];
    const bool on_object = callee.kind == Kind::kAttribute;
    ASSIGN_OR_RETURN(const Value object, on_object ? Evaluate(*callee.operands[0]) : Value());
    ASSIGN_OR_RETURN(const Value function,
                     on_object ? Attribute(object, callee.name) : Evaluate(callee));
    ASSIGN_OR_RETURN(const auto values, EvaluateAll(std::span(call.operands).subspan(1)));
    if (function.macro()) return CallMacro(*function.macro(), Label(call, values));
    const Builtin* builtin = function.builtin();
    // A method that was stored in a variable has lost its object.
    if (builtin &&
        (builtin == FindMethod(object, builtin->name) || builtin == FindFunction(builtin->name))) {
      return Invoke(*builtin, object, Label(call, values), runtime_);
    }
    if (!on_object)
      return Error("cannot call '%s', which is %s", callee.name, function.type_name());
    return Error("the method '%s' of %s is not supported", callee.name, object.type_name());
  }

  [[gnu::noinline]] Result CallMacro(const Closure& closure, Arguments arguments) {
    const Macro& macro = *closure.macro;
    const std::vector<std::string_view> names(macro.parameters.begin(), macro.parameters.end());
    RETURN_IF_ERROR(
        budget().Spend(std::ssize(names) * (1 + std::ssize(arguments.named.entries()))));
    ASSIGN_OR_RETURN(const auto places, Bind(names, std::move(arguments)));
    return InScope(closure.scope, [&]() -> Result {
      for (size_t i = 0; i < names.size(); ++i) {
        const std::optional<Value>& given = places[i];
        ASSIGN_OR_RETURN(scope_->variables[names[i]],
                         given ? *given : Evaluate(*macro.defaults[i]));
      }
      return Capture(macro.body);
    });
  }

  Result Capture(const Block& body) {
    Text outer = std::exchange(out_, Text());
    RETURN_IF_ERROR(Execute(body).status());
    return budget().Admit(Value(std::exchange(out_, std::move(outer))));
  }

  const Dict globals_;
  Runtime runtime_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  std::deque<Closure> closures_;
  std::deque<Loop> loops_;
  Text out_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

absl::StatusOr<Text> Render(const Block& program, Dict variables,
                            std::chrono::system_clock::time_point now) {
  return Evaluator(std::move(variables), now).Run(program);
}

}  // namespace isofuse::jinja
