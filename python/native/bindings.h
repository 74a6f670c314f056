// The parts of isofuse._native. Options arrive as dictionaries and results leave as them;
// _native.pyi has the signatures, and the Python package gives them their public form.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <vector>

#include "isofuse/isofuse.h"
#include "python/native/calls.h"

namespace isofuse::python {

using Path = std::filesystem::path;
using Tokens = std::vector<TokenId>;

// A copy of a session's or a chat's.
template <typename T>
Tokens TokensOf(const T& owner) {
  return {owner.tokens().begin(), owner.tokens().end()};
}

void BindChat(nb::module_& module);
void BindModel(nb::module_& module);
void BindReply(nb::module_& module);
void BindSession(nb::module_& module);
void BindSpeech(nb::module_& module);
void BindTokenizer(nb::module_& module);

}  // namespace isofuse::python
