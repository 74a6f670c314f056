// HTTP on one socket.
#pragma once

#include <functional>
#include <stop_token>

#include "tools/server/exchange.h"

namespace isofuse::tools::server {

struct Handler {
  // What it throws becomes the response, or the last event of one that has begun.
  std::function<void(Exchange&)> answer;
  // Is told how each request has ended. `exchange` is null if its headers could not be read.
  std::function<void(const Exchange* exchange, int status, double seconds)> report;
};

// Answers requests until the client leaves or idles, or none is in hand and `draining` is set.
// `timeout` is the seconds that a client has to send the headers, to send the body, or to take the
// next part of a response.
void ServeConnection(int socket, const Handler& handler, int timeout, const std::stop_token& gone,
                     const std::stop_token& draining);

// Tells a client that there are too many, without waiting for it.
void TurnAway(int socket);

}  // namespace isofuse::tools::server
