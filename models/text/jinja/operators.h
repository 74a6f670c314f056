#pragma once

#include <compare>
#include <string_view>

#include "models/text/jinja/value.h"

namespace isofuse::jinja {

// One of + - * / // % ** ~.
Result Calculate(std::string_view op, const Value& left, const Value& right, Budget& budget);

// One of == != < <= > >= "in" and "not in".
absl::StatusOr<bool> Compare(std::string_view op, const Value& left, const Value& right,
                             Budget& budget);

// Fails for values that Python does not order.
absl::StatusOr<std::partial_ordering> Order(const Value& left, const Value& right);

}  // namespace isofuse::jinja
