// run-model serve: whom it refuses, and what it survives.
#include <csignal>
#include <list>
#include <optional>

#include "tests/tools/cli/server.h"

namespace isofuse::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr const char* kComplete = "/v1/completions";
constexpr const char* kBrief = R"({"prompt": "A secret", "max_tokens": 1})";
// Takes minutes, in a context that has room for it.
constexpr const char* kEndless = R"({"prompt": "a", "max_tokens": 60000, "ignore_eos": true})";

TEST_F(ServerTest, WebPagesFromElsewhereAreKeptOut) {
  Serve({llama_, "--allow-origin", "https://app.example", "--allow-host", "model.example"});
  for (const char* host : {"localhost:1", "127.0.0.1", "[::1]:8080", "Model.example:443"}) {
    EXPECT_EQ(Send(Request("/health", "", "", host)).status, 200) << host;
  }
  for (const char* host :
       {"other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""}) {
    ExpectError(Request(kComplete, kBrief, "", host), 403, "Host");
  }
  for (const std::string origin : {"https://other.example", "null", "http://localhost:3000"}) {
    ExpectError(Request(kComplete, kBrief, "Origin: " + origin + "\r\n"), 403, "Origin");
  }
  EXPECT_THAT(Send(Request(kComplete, kBrief, "Origin: https://app.example\r\n")).headers,
              HasSubstr("Access-Control-Allow-Origin: https://app.example"));
  ExpectError(Request("/secret"), 404, "no endpoint");
  EXPECT_THAT(Stop().err,
              ::testing::AllOf(HasSubstr("/v1/completions 200"), Not(HasSubstr("secret"))));
}

TEST_F(ServerTest, KeysAreCheckedAndShareNoCache) {
  ExpectRefusal({"serve", Path("missing.gguf"), "--host", "0.0.0.0", "--port", "0"}, 2,
                "--api-key-file");
  ExpectRefusal({"serve", llama_, "--port", "0", "--api-key-file", Write("none", "\n")}, 1,
                "no API key");
  Serve({llama_, "--api-key-file", Write("keys", "\xEF\xBB\xBFone\r\n\r\ntwo\r\n")});
  const auto key = [](const std::string& name) { return "Authorization: Bearer " + name + "\r\n"; };
  for (const std::string& wrong : {std::string(), key(""), key("on"), key("owe")}) {
    ExpectError(Request(kComplete, kBrief, wrong), 401, "API key");
  }
  ExpectError(Request("/metrics"), 401, "API key");
  EXPECT_EQ(Send(Request("/health")).status, 200);

  const std::string body =
      nlohmann::json({{"prompt", std::vector(300, 7)}, {"max_tokens", 1}}).dump();
  const auto shared_after = [&](const std::string& name) {
    EXPECT_EQ(Send(Request(kComplete, body, key(name))).status, 200);
    return Metric("shared_tokens_total", key(name));
  };
  EXPECT_EQ(shared_after("one"), 0);
  EXPECT_EQ(shared_after("two"), 0);
  EXPECT_GT(shared_after("one"), 0);
}

TEST_F(ServerTest, EachBadRequestGetsItsOwnStatus) {
  Serve({llama_});
  const std::string start =
      "POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  std::string many_headers;
  for (int i = 0; i < 20'000; ++i) many_headers += "a: b\r\n";
  ExpectError("\x16\x03\x01 hello\r\n\r\n", 400, "not valid HTTP");
  ExpectError(start + "Content-Length: -1\r\n\r\n", 400, "not valid HTTP");
  ExpectError(start + many_headers + "\r\n", 431, "16 KiB");
  ExpectError(start + "Content-Length: 99999999999\r\n\r\n", 413, "8 MiB");
  ExpectError(chunked + "900000\r\n" + std::string(0x900000, ' '), 413, "8 MiB");
  ExpectError(chunked + "ffffffffffff\r\n" + std::string(0x900000, ' '), 413, "8 MiB");
  ExpectError(chunked + "1;" + std::string(100'000, 'a'), 431, "16 KiB");
  ExpectError(Request(kComplete), 405, "POST");
  ExpectError(Request(kComplete, "{"), 400, "not valid JSON");
  ExpectError(Request(kComplete, "[]"), 400, "object");
  ExpectError(Request(kComplete, "\"\xFF\""), 400, "UTF-8");
  ExpectError(Request(kComplete, std::string(100'000, '[')), 400, "deeper");
  EXPECT_EQ(Send(chunked + "b\r\n{\"prompt\": \r\n4\r\n\"a\"}\r\n0\r\n\r\n").status, 200);
  // Two requests on one connection.
  EXPECT_THAT(Send("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n" + Request("/v1/models")).body,
              ::testing::ContainsRegex("\"ok\".*200 OK.*\"list\""));
}

TEST_F(ServerTest, SlowClientsAreDropped) {
  Serve({llama_, "--timeout", "1"});
  const std::string request = Request(kComplete, kBrief);
  const Client idle(port_, "");
  const Client in_headers(port_, request.substr(0, 20));
  const Client in_body(port_, request.substr(0, request.size() - 1));
  EXPECT_EQ(Send(request).status, 200);
  EXPECT_EQ(idle.Receive().status, 0);
  EXPECT_EQ(in_headers.Receive().status, 408);
  EXPECT_EQ(in_body.Receive().status, 408);
}

TEST_F(ServerTest, AFullQueueRefusesAndADisconnectCancels) {
  Serve({llama_, "--context", "65536", "--parallel", "1", "--queue", "2"});
  std::list<Client> clients;
  clients.emplace_back(port_, Request(kComplete, kEndless));
  AwaitMetric("sequences_running", 1);
  clients.emplace_back(port_, Request(kComplete, kEndless));
  const Client patient(port_, Request(kComplete, kBrief));
  AwaitMetric("requests_waiting", 2);
  ExpectError(Request(kComplete, kBrief), 429, "queue is full");
  clients.pop_back();
  AwaitMetric("requests_waiting", 1);
  clients.clear();
  EXPECT_EQ(patient.Receive().status, 200);
  AwaitMetric("cache_tokens_in_use", 0);
  AwaitMetric(R"(requests_total{path="/v1/completions",status="499"})", 2);
}

TEST_F(ServerTest, SigtermFinishesWhatIsInHand) {
  Serve({llama_});
  const std::string request = Request(kComplete, kBrief);
  const Client idle(port_, "");
  std::optional<Client> busy(std::in_place, port_, request.substr(0, request.size() - 1));
  AwaitMetric("requests_waiting", 1);
  kill(process_, SIGTERM);
  EXPECT_EQ(idle.Receive().status, 0);
  busy->Send("}");
  EXPECT_EQ(busy->Receive().json()["usage"]["completion_tokens"], 1);
  busy.reset();
  EXPECT_EQ(Finish(std::exchange(process_, 0)).status, 0);
}

}  // namespace

}  // namespace isofuse::testing
