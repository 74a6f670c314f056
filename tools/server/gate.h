// Who may use the server.
#pragma once

#include <string>
#include <vector>

#include "tools/server/exchange.h"
#include "tools/server/options.h"

namespace isofuse::tools::server {

class Gate {
 public:
  // Refuses to be open to a network without keys.
  explicit Gate(const Options& options);

  // Keeps out web pages: one from elsewhere names its Origin, and one whose own name has been
  // pointed at this machine gives that name as the Host.
  void CheckSource(Exchange& exchange) const;

  // Checks the API key, and gives its cache scope.
  std::string Identify(Exchange& exchange) const;

 private:
  bool IsOwnHost(const std::string& header) const;

  bool on_loopback_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
  std::vector<std::string> keys_;
};

}  // namespace isofuse::tools::server
