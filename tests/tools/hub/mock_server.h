#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace isofuse::testing {

struct Request {
  std::string path;
  std::string authorization;
  size_t offset = 0;
};

inline std::string Response(int code, const std::string& body, const std::string& headers = "") {
  return absl::StrCat("HTTP/1.1 ", code, " -\r\nConnection: close\r\nContent-Length: ", body.size(),
                      "\r\n", headers, "\r\n", body);
}

// An HTTP server on a free loopback port that sends whatever bytes its handler returns.
class MockServer {
 public:
  explicit MockServer(std::function<std::string(const Request&)> handler)
      : handler_(std::move(handler)), socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_, generic, size) != 0 || listen(socket_, 8) != 0 ||
        getsockname(socket_, generic, &size) != 0) {
      std::abort();
    }
    url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int client; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
        Serve(client);
      }
    });
  }

  ~MockServer() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  const std::string& url() const { return url_; }

  // Those since the last call.
  std::vector<Request> TakeRequests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  static std::string After(const std::string& head, const std::string& key, char end) {
    const size_t found = head.find(key);
    if (found == std::string::npos) return "";
    const size_t begin = found + key.size();
    return head.substr(begin, head.find(end, begin) - begin);
  }

  void Serve(int client) {
    std::string head;
    for (char byte; !head.ends_with("\r\n\r\n") && read(client, &byte, 1) == 1;) head += byte;
    const Request request = {After(head, "GET ", ' '), After(head, "Authorization: ", '\r'),
                             std::stoul("0" + After(head, "Range: bytes=", '-'))};
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    const std::string response = handler_(request);
    send(client, response.data(), response.size(), MSG_NOSIGNAL);
  }

  const std::function<std::string(const Request&)> handler_;
  const int socket_;
  std::string url_;
  std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace isofuse::testing
