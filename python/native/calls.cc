#include "python/native/calls.h"

#include <cxxabi.h>
#include <unistd.h>

namespace isofuse::python {
namespace {

const char* ExceptionName(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidInput:
      return "InvalidInputError";
    case ErrorCode::kNotFound:
      return "NotFoundError";
    case ErrorCode::kUnsupported:
      return "UnsupportedError";
    case ErrorCode::kOutOfMemory:
      return "OutOfMemoryError";
    case ErrorCode::kSystem:
      return "SystemFailureError";
    case ErrorCode::kCancelled:
      break;
  }
  return "Error";
}

}  // namespace

nb::object ToException(const Error& error) {
  // It may hold a path that is not UTF-8.
  const nb::bytes message(error.message().data(), error.message().size());
  return nb::module_::import_("isofuse._errors")
      .attr(ExceptionName(error.code()))(message.attr("decode")("utf-8", "backslashreplace"));
}

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();  // As Python itself does from 3.14 on.
  }
}

void LongCall::Attend() const {
  if (PyErr_CheckSignals() != 0) nb::raise_python_error();
  if (!on_progress_.is_none()) on_progress_(progress_.load());
}

}  // namespace isofuse::python
