// run-model serve, under a long mix of good, bad and abandoned requests. ISOFUSE_REQUESTS sets how
// many; the run is meant for the sanitizers, whose findings change the server's exit status.
#include <cstdlib>
#include <fstream>
#include <future>
#include <random>

#include "tests/tools/cli/server.h"

namespace isofuse::testing {
namespace {

class ServerSoakTest : public ServerTest {
 protected:
  static constexpr int kClients = 8;

  // Returns once the server has let go of them all.
  void SendMany(int first_seed, int count) const {
    std::vector<std::future<void>> clients(kClients);
    for (int i = 0; i < kClients; ++i) {
      clients[i] = std::async(std::launch::async, [=, this] {
        for (int sent = i; sent < count; sent += kClients) SendOne(first_seed + sent);
      });
    }
    for (std::future<void>& client : clients) client.get();
    for (const char* gauge : {"requests_waiting", "sequences_running", "cache_tokens_in_use"})
      AwaitMetric(gauge, 0);
  }

  int64_t ResidentBytes() const {
    int64_t mapped = 0;
    int64_t resident = 0;
    std::ifstream("/proc/" + std::to_string(process_) + "/statm") >> mapped >> resident;
    return resident * sysconf(_SC_PAGESIZE);
  }

 private:
  void SendOne(int seed) const {
    std::mt19937 random(seed);
    nlohmann::json body = {{"seed", seed}, {"max_tokens", 3}, {"stream", random() % 2 == 0}};
    const bool chat = random() % 2 == 0;
    const std::string path = chat ? "/v1/chat/completions" : "/v1/completions";
    const auto with = [&](const std::string& name, const nlohmann::json& value) {
      body[name] = value;
      return Request(path, body.dump());
    };
    const auto asking = [&](const std::string& text) {
      return chat ? with("messages", nlohmann::json::array({Turn("user", text)}))
                  : with("prompt", text);
    };
    const std::string good = asking(std::to_string(seed));
    const auto expect_reply = [&](const std::string& request) {
      const HttpResponse response = Send(request);
      EXPECT_EQ(response.status, 200) << response.body;
      EXPECT_THAT(response.body, ::testing::HasSubstr(R"("finish_reason": ")"));
    };
    const auto abandon = [&](const std::string& bytes) {
      const Client client(port_, bytes);
      usleep(random() % 5000);
    };

    switch (random() % 12) {
      case 0:
        return expect_reply(good);
      case 1:
        return expect_reply(with("n", 3));
      case 2:
        return expect_reply(with("json_schema", {{"type", "integer"}, {"maximum", seed}}));
      case 3:
        return abandon(with("max_tokens", 200));
      case 4:
        return abandon(good.substr(0, random() % good.size()));
      case 5:
        return ExpectError(Request(path, body.dump().substr(0, 1 + random() % 30)), 400, "JSON");
      case 6:
        return ExpectError(with("temperature", "warm"), 400, "temperature");
      case 7:
        return ExpectError(with("regex", "(a"), 400, "regular expression");
      case 8:
        return ExpectError(asking(std::string(2000, '~')), 400, "context");
      case 9:
        return ExpectError(Request(path, std::string((8 << 20) + 1, ' ')), 413, "8 MiB");
      case 10:
        return ExpectError(Request(path, "{}", std::string(20'000, 'a') + ": b\r\n"), 431, "KiB");
      default:
        return ExpectError("\x16\x03" + good, 400, "not valid HTTP");
    }
  }
};

TEST_F(ServerSoakTest, AnswersEachRequestAndDoesNotGrow) {
  const char* wanted = std::getenv("ISOFUSE_REQUESTS");
  const int half = (wanted != nullptr ? std::stoi(wanted) : 600) / 2;
  setenv("ASAN_OPTIONS", "quarantine_size_mb=16", 0);  // Or freed memory would look like growth.
  Serve({llama_, "--context", "256", "--cache-tokens", "512"});
  SendMany(0, half);
  const int64_t warm = ResidentBytes();
  SendMany(half, half);
  RecordProperty("warm_bytes", std::to_string(warm));
  RecordProperty("final_bytes", std::to_string(ResidentBytes()));
  EXPECT_LT(ResidentBytes(), warm + 10'000'000);  // The threads' heaps settle by a few MB.
}

}  // namespace
}  // namespace isofuse::testing
