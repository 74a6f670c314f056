#pragma once

#include <exception>
#include <string>

#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::server {

// A refusal with an HTTP status of its own. `label` is what OpenAI calls its code.
class ApiError : public Failure {
 public:
  ApiError(int status, const std::string& message, std::string label = "")
      : Failure(message), status_(status), label_(std::move(label)) {}

  // What a client is told of any exception.
  static ApiError From(const std::exception& exception);

  int status() const { return status_; }
  // In OpenAI's shape.
  Json Body() const;

 private:
  int status_;
  std::string label_;
};

ApiError UnknownParameter(const std::string& name);

}  // namespace isofuse::tools::server
