#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "tools/common/json.h"

namespace isofuse::tools::server {

// A request whose headers have been read, and the way to its client. One thread at a time may use
// it. Methods throw ApiError if the client has gone, is too slow, or breaks the rules of HTTP.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string method() const = 0;
  // Without any query.
  virtual std::string path() const = 0;
  // Empty if there is none. Several of one name are joined by commas.
  virtual std::string Header(const std::string& name) const = 0;
  // Is triggered when the client disconnects.
  virtual std::stop_token gone() const = 0;

  virtual std::string ReadBody(size_t max_bytes) = 0;

  // For the response to come.
  virtual void SetHeader(const std::string& name, const std::string& value) = 0;
  virtual void Respond(int status, const std::string& type, std::string_view body) = 0;
  void Respond(const Json& json) { Respond(200, "application/json", json.Line()); }

  // Responds with server-sent events, of which this is the next. `line` ends in a line feed.
  virtual void SendEvent(const std::string& line) = 0;
};

}  // namespace isofuse::tools::server
