#include "engine/base/errors.h"

#include <string>

namespace isofuse {
namespace {

ErrorCode ToErrorCode(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kDataLoss:
      return ErrorCode::kInvalidInput;
    case absl::StatusCode::kNotFound:
      return ErrorCode::kNotFound;
    case absl::StatusCode::kUnimplemented:
    case absl::StatusCode::kUnavailable:
      return ErrorCode::kUnsupported;
    case absl::StatusCode::kResourceExhausted:
      return ErrorCode::kOutOfMemory;
    case absl::StatusCode::kCancelled:
      return ErrorCode::kCancelled;
    default:
      return ErrorCode::kSystem;
  }
}

}  // namespace

Error ToError(const absl::Status& status) {
  const ErrorCode code = ToErrorCode(status.code());
  if (code == ErrorCode::kOutOfMemory && status.message().empty()) return {code, "out of memory"};
  return {code, std::string(status.message())};
}

}  // namespace isofuse
