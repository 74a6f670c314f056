#include "tools/server/api_error.h"

#include "tools/common/text.h"

namespace isofuse::tools::server {

ApiError ApiError::From(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const ApiError*>(&exception)) return *error;
  const auto* failure = dynamic_cast<const Failure*>(&exception);
  const ErrorCode code = failure != nullptr ? failure->code() : ErrorCode::kSystem;
  if (dynamic_cast<const ContextFull*>(failure) != nullptr) {
    return {400, exception.what(), "context_length_exceeded"};
  }
  if (code == ErrorCode::kCancelled) return {499, "the client has gone"};
  if (code == ErrorCode::kOutOfMemory) return {503, exception.what()};
  return {code == ErrorCode::kSystem ? 500 : 400, exception.what()};
}

Json ApiError::Body() const {
  const std::string type = status_ >= 500   ? "server_error"
                           : status_ == 429 ? "rate_limit_error"
                                            : "invalid_request_error";
  return Json::Object({{"error", Json::Object({{"message", std::string(what())},
                                               {"type", type},
                                               {"param", nullptr},
                                               {"code", Json::OrNull(label_)}})}});
}

ApiError UnknownParameter(const std::string& name) {
  return {400, "the parameter " + Quoted(name) + " is not supported", "unsupported_parameter"};
}

}  // namespace isofuse::tools::server
