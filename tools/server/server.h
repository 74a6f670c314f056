// A model behind OpenAI's HTTP API.
#pragma once

#include <stop_token>
#include <string>
#include <variant>

#include "isofuse/isofuse.h"
#include "tools/server/gate.h"
#include "tools/server/listener.h"
#include "tools/server/options.h"

namespace isofuse::tools::server {

using AnyModel = std::variant<Model, SpeechModel>;

class Server {
 public:
  // Reads the keys and takes the port, so that those fail before a model is loaded.
  explicit Server(const Options& options)
      : options_(options), gate_(options), listener_(options.host, options.port) {}

  // Serves until `stop` is triggered and the requests in hand have been answered.
  void Run(const AnyModel& model, const std::string& name, const std::stop_token& stop) const;

 private:
  Options options_;
  Gate gate_;
  Listener listener_;
};

}  // namespace isofuse::tools::server
