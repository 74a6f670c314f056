#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

struct Expression;
struct Statement;
// Expressions are passed by pointer, which keeps the frames of the recursive parser small.
using Tree = std::unique_ptr<Expression>;
using Block = std::vector<Statement>;

struct Expression {
  // Beside each kind, its operands.
  enum class Kind {
    kLiteral,
    kVariable,
    kList,         // the items
    kTuple,        // the items
    kDict,         // keys and values in turn
    kAttribute,    // the object
    kSubscript,    // the object and the key
    kSlice,        // the object, start, stop and step
    kCall,         // the function, then the arguments
    kFilter,       // the subject, then the arguments
    kTest,         // the subject, then the arguments
    kNot,          // one
    kSign,         // one
    kAnd,          // two
    kOr,           // two
    kArithmetic,   // two
    kComparison,   // a chain, as in a < b < c
    kConditional,  // the condition, the value if true and the value if false
    kCapture,      // none: its value is what `body` writes
  };

  Kind kind = Kind::kLiteral;
  // Of the variable, attribute, filter, test or operator.
  std::string name;
  std::vector<Tree> operands;
  // The names of the last arguments, or the operators of a comparison.
  std::vector<std::string> labels;
  Value literal;
  Block body;
  int line = 0;
  int height = 1;
};

struct Print {
  Tree value;
};

struct If {
  struct Branch {
    Tree condition;
    Block body;
  };

  std::vector<Branch> branches;
  Block otherwise;
};

// A target is a variable, an attribute of a namespace or a tuple of targets.
struct For {
  Tree target;
  Tree items;
  Tree condition;  // May be null.
  Block body;
  Block otherwise;
};

struct Set {
  Tree target;
  Tree value;
};

struct Macro {
  std::string name;
  std::vector<std::string> parameters;
  // One for each parameter: an undefined literal where it has none.
  std::vector<Tree> defaults;
  Block body;
};

// Where to go on after a statement. As a statement itself: break or continue.
enum class Flow { kNext, kBreak, kContinue };

struct Statement {
  std::variant<Print, If, For, Set, Macro, Flow> action;
};

}  // namespace isofuse::jinja
