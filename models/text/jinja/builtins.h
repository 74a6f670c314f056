#pragma once

#include <chrono>
#include <span>
#include <string_view>
#include <vector>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// What a builtin may use of the rendering that calls it.
struct Runtime {
  Budget budget;
  std::chrono::system_clock::time_point now;
  std::vector<std::unique_ptr<Dict>> namespaces;
};

struct Arguments {
  std::vector<Value> positional;
  Dict named;
};

struct Call {
  // What a filter or a test is applied to, or the object of a method.
  const Value& subject;
  // One for each of the builtin's parameters, undefined where none was given.
  Arguments arguments;
  Runtime& runtime;

  const Value& operator[](size_t index) const { return arguments.positional[index]; }
  absl::StatusOr<Text> TextAt(size_t index) const;
  absl::StatusOr<int64_t> IntegerAt(size_t index, int64_t otherwise) const;
};

// A filter, a test, a method or a global function.
struct Builtin {
  std::string_view name;
  // Names with spaces between them, or "*" to take the arguments as they come.
  std::string_view parameters;
  Result (*run)(const Call&);
  // Whether the time it takes grows with its subject.
  bool reads_subject = true;
};

// Puts each argument in the place of its parameter. Places that were not given stay empty.
absl::StatusOr<std::vector<std::optional<Value>>> Bind(std::span<const std::string_view> parameters,
                                                       Arguments arguments);

Result Invoke(const Builtin& builtin, const Value& subject, Arguments arguments, Runtime& runtime);
Result ApplyFilter(std::string_view name, const Value& subject, Arguments arguments,
                   Runtime& runtime);
Result ApplyTest(std::string_view name, const Value& subject, Arguments arguments,
                 Runtime& runtime);
const Builtin* FindMethod(const Value& object, std::string_view name);
const Builtin* FindFunction(std::string_view name);

// The tables, each in the file of its name.
std::span<const Builtin> Functions();
std::span<const Builtin> ListFilters();
std::span<const Builtin> Predicates();
std::span<const Builtin> StringMethods();
std::span<const Builtin> ValueFilters();

}  // namespace isofuse::jinja
