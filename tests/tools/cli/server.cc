#include "tests/tools/cli/server.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <csignal>
#include <sstream>

namespace isofuse::testing {

std::vector<nlohmann::json> HttpResponse::events() const {
  std::vector<nlohmann::json> events;
  std::istringstream stream(body);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with("data: {")) events.push_back(nlohmann::json::parse(line.substr(6)));
  }
  return events;
}

Client::Client(int port, const std::string& bytes)
    : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const timeval patience = {.tv_sec = 30};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  Send(bytes);
}

void Client::Send(const std::string& bytes) const {
  send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

HttpResponse Client::Receive() const {
  std::string bytes;
  std::array<char, 4096> piece{};
  for (ssize_t count = 0; (count = read(socket_, piece.data(), piece.size())) > 0;) {
    bytes.append(piece.data(), count);
  }
  const size_t end = bytes.find("\r\n\r\n");
  if (end == std::string::npos) return {};
  return {std::stoi(bytes.substr(9, 3)), bytes.substr(0, end), bytes.substr(end + 4)};
}

void ServerTest::Serve(const Words& words) {
  // The log has a file of its own, so that other commands can run meanwhile.
  process_ = Start(Words{"serve", "--port", "0", "--threads", "1"} + words, "/dev/null", -1,
                   Write("log", ""));
  std::string log;
  for (int tries = 0; !log.ends_with('\n') && tries < 3000; ++tries, usleep(10'000)) {
    log = ReadBytes(Path("log"));
  }
  if (!log.ends_with("/v1\n")) throw std::runtime_error("the server did not start: " + log);
  port_ = std::stoi(log.substr(log.rfind(':') + 1));
}

Outcome ServerTest::Stop() {
  kill(process_, SIGTERM);
  Outcome outcome = Finish(std::exchange(process_, 0));
  outcome.err = ReadBytes(Path("log"));
  return outcome;
}

void ServerTest::TearDown() {
  if (process_ == 0) return;
  const Outcome outcome = Stop();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

std::string ServerTest::Request(const std::string& path, const std::string& body,
                                const std::string& headers, const std::string& host) {
  return (body.empty() ? "GET " : "POST ") + path + " HTTP/1.1\r\nHost: " + host +
         "\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size()) + "\r\n" +
         headers + "\r\n" + body;
}

nlohmann::json ServerTest::Post(const std::string& path, const nlohmann::json& body) const {
  const HttpResponse response = Send(Request(path, body.dump()));
  EXPECT_EQ(response.status, 200) << response.body;
  return response.json();
}

void ServerTest::ExpectError(const std::string& bytes, int status, const std::string& cause) const {
  SCOPED_TRACE(bytes.substr(0, 300));
  const HttpResponse response = Send(bytes);
  ASSERT_EQ(response.status, status) << response.body;
  const nlohmann::json error = response.json().at("error");
  EXPECT_THAT(error.at("message").get<std::string>(), ::testing::HasSubstr(cause));
  EXPECT_TRUE(error.at("type").is_string() && error.contains("param") && error.contains("code"));
}

double ServerTest::Metric(const std::string& name, const std::string& headers) const {
  const std::string text = Send(Request("/metrics", "", headers)).body;
  const std::string start = "\nisofuse_" + name + " ";
  const size_t found = text.find(start);
  return found == std::string::npos ? 0 : std::stod(text.substr(found + start.size()));
}

void ServerTest::AwaitMetric(const std::string& name, double value) const {
  for (int tries = 0; tries < 3000; ++tries, usleep(5'000)) {
    if (Metric(name) == value) return;
  }
  FAIL() << name << " does not reach " << value;
}

}  // namespace isofuse::testing
