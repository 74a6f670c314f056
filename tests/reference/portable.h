#pragma once

#include "tests/reference/interpreter.h"

namespace isofuse::reference {

// Every value of `graph`, fused or not, with the very bits of docs/arithmetic.md. Its numbers must
// be finite, but for -infinity in masks.
std::map<ValueId, Table> InterpretPortably(const Graph& graph, const Sequence& sequence);

}  // namespace isofuse::reference
