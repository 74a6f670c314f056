#include "tools/server/gate.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tools/common/text.h"
#include "tools/server/api_error.h"
#include "tools/server/listener.h"

namespace isofuse::tools::server {
namespace {

std::vector<std::string> ReadKeys(const std::string& path) {
  std::vector<std::string> keys;
  for (const absl::string_view line : absl::StrSplit(ReadText(path), '\n')) {
    const std::string key(absl::StripAsciiWhitespace(line));
    if (key.empty() || key.starts_with('#')) continue;
    if (!std::ranges::all_of(key, absl::ascii_isgraph)) {
      throw Failure(path + ": expected one key a line, of visible ASCII characters");
    }
    keys.push_back(key);
  }
  if (keys.empty()) throw Failure(path + " holds no API key");
  return keys;
}

// From "name", "name:port" or "[address]:port".
std::string HostName(std::string header) {
  const size_t last = header.find_last_not_of("0123456789");
  if (last != std::string::npos && header[last] == ':') header.resize(last);
  if (header.starts_with('[') && header.ends_with(']')) return header.substr(1, header.size() - 2);
  return header;
}

bool IsNumeric(const std::string& host) {
  in6_addr address = {};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

bool IsAmong(const std::string& name, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](auto& each) { return absl::EqualsIgnoreCase(name, each); });
}

}  // namespace

Gate::Gate(const Options& options)
    : on_loopback_(IsLoopback(options.host)),
      hosts_(options.allowed_hosts),
      origins_(options.allowed_origins) {
  if (!options.api_key_file.empty()) keys_ = ReadKeys(options.api_key_file);
  if (!on_loopback_ && keys_.empty()) {
    throw UsageError(options.host + " is not a loopback address, so it needs --api-key-file");
  }
  hosts_.insert(hosts_.end(), {"localhost", options.host});
  std::array<char, 256> machine{};
  if (!on_loopback_ && gethostname(machine.data(), machine.size() - 1) == 0) {
    hosts_.emplace_back(machine.data());
  }
}

void Gate::CheckSource(Exchange& exchange) const {
  const std::string host = exchange.Header("Host");
  if (!IsOwnHost(host)) {
    throw ApiError(403, "the Host " + Quoted(host) + " is not this server's; see --allow-host");
  }
  const std::string origin = exchange.Header("Origin");
  if (origin.empty() || origin == "http://" + host) return;
  if (!IsAmong(origin, origins_)) {
    throw ApiError(403, "the Origin " + Quoted(origin) + " is not allowed; see --allow-origin");
  }
  exchange.SetHeader("Access-Control-Allow-Origin", origin);
  exchange.SetHeader("Access-Control-Allow-Headers", "*, Authorization");
}

std::string Gate::Identify(Exchange& exchange) const {
  if (keys_.empty()) return "every client";
  const std::pair<std::string, std::string> words =
      absl::StrSplit(exchange.Header("Authorization"), absl::MaxSplits(' ', 1));
  const auto& [scheme, given] = words;
  for (size_t i = 0; i < keys_.size() && absl::EqualsIgnoreCase(scheme, "Bearer"); ++i) {
    if (given.size() == keys_[i].size() &&
        CRYPTO_memcmp(given.data(), keys_[i].data(), given.size()) == 0) {
      return "key " + std::to_string(i);
    }
  }
  exchange.SetHeader("WWW-Authenticate", "Bearer");
  throw ApiError(401, "a valid API key is needed, as 'Authorization: Bearer KEY'",
                 "invalid_api_key");
}

bool Gate::IsOwnHost(const std::string& header) const {
  const std::string host = HostName(header);
  return IsAmong(host, hosts_) || (on_loopback_ ? IsLoopback(host) : IsNumeric(host));
}

}  // namespace isofuse::tools::server
