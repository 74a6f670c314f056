#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "graph/status.h"

namespace isofuse::hub {

// Takes a body piece by piece. An error ends the transfer and is its result.
using Sink = std::function<absl::Status(std::string_view)>;

// Percent-encodes everything but the slashes.
std::string EscapePath(std::string_view path);

// Gives `sink` the body from byte `offset` on, or fails with kOutOfRange if the server cannot start
// there. Follows redirects, but sends `token` only to the host and port in `url`.
absl::Status Get(const std::string& url, const std::string& token, uint64_t offset,
                 const Sink& sink);

}  // namespace isofuse::hub
