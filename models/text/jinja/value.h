#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "graph/status.h"
#include "models/text/jinja/bounds.h"
#include "models/text/jinja/text.h"

namespace isofuse::jinja {

struct Builtin;
struct Closure;
class Dict;
struct List;
struct Loop;

// A Python value. Strings, lists and dicts are immutable and shared. Namespaces, loops and macros
// belong to the evaluator, so values form no cycles.
class Value {
 public:
  enum class Type {
    kUndefined,
    kNone,
    kBoolean,
    kInteger,
    kFloat,
    kText,
    kList,
    kDict,
    kNamespace,
    kLoop,
    kMacro,
    kBuiltin,
  };

  // Undefined. The special members are out of line to keep the variant's code in one place.
  Value();
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  explicit Value(std::nullptr_t) : data_(nullptr) {}
  explicit Value(bool boolean) : data_(boolean) {}
  explicit Value(int64_t integer) : data_(integer) {}
  explicit Value(double number) : data_(number) {}
  explicit Value(Text text);
  explicit Value(List list);
  explicit Value(Dict dict);
  explicit Value(Dict* attributes) : data_(attributes) {}
  explicit Value(const Loop* loop) : data_(loop) {}
  explicit Value(const Closure* macro) : data_(macro) {}
  explicit Value(const Builtin* builtin) : data_(builtin) {}

  Type type() const { return static_cast<Type>(data_.index()); }
  bool is(Type type) const { return this->type() == type; }
  bool defined() const { return !is(Type::kUndefined); }
  // Neither undefined nor none.
  bool present() const { return defined() && !is(Type::kNone); }
  const char* type_name() const;
  bool truthy() const;

  // Each of these is empty for a value of another type. As in Python, a boolean is an integer, and
  // an integer is a number.
  std::optional<int64_t> integer() const;
  std::optional<double> number() const;
  const Text* text() const { return Shared<Text>(); }
  const List* list() const { return Shared<List>(); }
  const Dict* dict() const { return Shared<Dict>(); }
  Dict* attributes() const { return Borrowed<Dict>(); }
  const Loop* loop() const { return Borrowed<const Loop>(); }
  const Closure* macro() const { return Borrowed<const Closure>(); }
  const Builtin* builtin() const { return Borrowed<const Builtin>(); }

  // An entry of a dict, and otherwise undefined.
  Value Field(std::string_view key) const;
  // A dict with this entry, and with the other entries of this value if it is a dict.
  Value With(std::string_view key, Value value) const;

  // The steps it takes to read the whole value, and how deep its lists and dicts nest.
  int64_t weight() const { return weight_; }
  int nesting() const { return nesting_; }

 private:
  template <typename T>
  const T* Shared() const {
    const auto* held = std::get_if<std::shared_ptr<const T>>(&data_);
    return held != nullptr ? held->get() : nullptr;
  }

  template <typename T>
  T* Borrowed() const {
    T* const* held = std::get_if<T*>(&data_);
    return held != nullptr ? *held : nullptr;
  }

  void Count(const Value& part);

  std::variant<std::monostate, std::nullptr_t, bool, int64_t, double, std::shared_ptr<const Text>,
               std::shared_ptr<const List>, std::shared_ptr<const Dict>, Dict*, const Loop*,
               const Closure*, const Builtin*>
      data_;
  int32_t weight_ = 1;
  int32_t nesting_ = 0;
};

using Result = absl::StatusOr<Value>;

// Any of Python's sequences. A view (a range, a dict's keys) cannot be printed. A generator (what
// `map` and `select` give) has no length either, and is true even when it is empty.
struct List {
  enum class Kind { kList, kTuple, kView, kGenerator };

  std::vector<Value> items;
  Kind kind = Kind::kList;
};

// Keeps its entries in the order of their insertion. Keys are strings or integers.
class Dict {
 public:
  const std::vector<std::pair<Value, Value>>& entries() const { return entries_; }
  const Value* Find(std::string_view key) const { return FindKey(key); }
  const Value* Find(const Value& key) const;
  void Set(std::string_view key, Value value);
  absl::Status Set(Value key, Value value);

 private:
  using Key = std::variant<int64_t, std::string_view>;  // a view into `entries_`

  static std::optional<Key> KeyOf(const Value& value);
  const Value* FindKey(const Key& key) const;

  std::vector<std::pair<Value, Value>> entries_;
  std::map<Key, size_t> positions_;
};

// The `loop` variable of a for statement.
struct Loop {
  std::vector<Value> items;
  int64_t index = 0;
};

// The work that one rendering may still do.
class Budget {
 public:
  absl::Status Spend(int64_t steps);
  // Pays for a value that has just been made, and refuses one that is too large or too deep.
  Result Admit(Result made);

 private:
  int64_t steps_left_ = kMaxSteps;
};

absl::Status CheckSize(const Text& text);

}  // namespace isofuse::jinja
