#pragma once

#include <string>

#include "tests/tools/cli/tool.h"

namespace isofuse::testing {

struct HttpResponse {
  nlohmann::json json() const { return nlohmann::json::parse(body); }
  // The JSON of each server-sent event.
  std::vector<nlohmann::json> events() const;

  int status = 0;
  std::string headers;
  std::string body;
};

// A connection to a loopback port, on which `bytes` have been sent.
class Client {
 public:
  Client(int port, const std::string& bytes);
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { close(socket_); }

  void Send(const std::string& bytes) const;
  // Reads until the server closes.
  HttpResponse Receive() const;

 private:
  int socket_;
};

// Runs `run-model serve` on a free loopback port.
class ServerTest : public ToolTest {
 protected:
  void Serve(const Words& words);
  // Sends SIGTERM and waits.
  Outcome Stop();
  void TearDown() override;

  // A POST if there is a body, and otherwise a GET. The server closes after it.
  static std::string Request(const std::string& path, const std::string& body = "",
                             const std::string& headers = "",
                             const std::string& host = "localhost");
  HttpResponse Send(const std::string& bytes) const { return Client(port_, bytes).Receive(); }
  // Expects success.
  nlohmann::json Post(const std::string& path, const nlohmann::json& body) const;
  // Expects an error in OpenAI's shape.
  void ExpectError(const std::string& bytes, int status, const std::string& cause) const;

  double Metric(const std::string& name, const std::string& headers = "") const;
  void AwaitMetric(const std::string& name, double value) const;

  pid_t process_ = 0;
  int port_ = 0;
};

}  // namespace isofuse::testing
