#pragma once

#include <stop_token>
#include <string>

#include "tools/common/descriptor.h"
#include "tools/server/connection.h"

namespace isofuse::tools::server {

// Whether `host` is "localhost", or a numeric address of the loopback interface.
bool IsLoopback(const std::string& host);

// A bound port. Clients are refused until Run.
class Listener {
 public:
  // Port 0 takes any that is free.
  Listener(const std::string& host, int port);

  std::string url() const;

  // Calls `on_ready`, then gives each connection a thread. Once `stop` is triggered it takes no
  // more, and returns when the requests in hand have been answered.
  void Run(const Handler& handler, int timeout, const std::stop_token& stop,
           const std::function<void()>& on_ready) const;

 private:
  Descriptor socket_;
  std::string address_;
  std::string port_;
};

}  // namespace isofuse::tools::server
