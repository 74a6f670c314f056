#pragma once

#include <string>
#include <vector>

namespace isofuse::tools::server {

struct Options {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string api_key_file;
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  std::string chat_template;  // In place of the model's own.
  int parallel = 64;          // Sequences at once.
  int queue = 256;            // Requests that may wait beyond those.
  int timeout = 30;           // Seconds, for slow and idle clients.
};

}  // namespace isofuse::tools::server
