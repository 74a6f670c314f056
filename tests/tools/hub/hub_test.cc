#include "tools/hub/hub.h"

#include <openssl/sha.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <future>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "models/files/json.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"
#include "tests/tools/hub/mock_server.h"

namespace isofuse::hub {
namespace {

namespace fs = std::filesystem;
using ::testing::_;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using testing::FailsWith;
using ::testing::Field;
using ::testing::IsEmpty;
using testing::Request;
using testing::Response;
using ::testing::SizeIs;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kGitHashOfBraces = "9e26dfeeb6e641a33dae4961196235bdb965b21b";

std::string Sha256(const std::string& bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
         reinterpret_cast<uint8_t*>(digest.data()));
  return absl::BytesToHexString(digest);
}

std::vector<std::string> Listing(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

// A hub that holds one repository, owner/repo.
class Hub : public ::testing::Test {
 protected:
  Hub() { setenv("no_proxy", "*", 1); }

  std::string Answer(const Request& request) {
    if (std::string response = fault_ ? fault_(request) : ""; !response.empty()) return response;
    if (request.path.starts_with("/api/models/owner/repo/")) return Describe(request);
    for (const auto& [name, bytes] : files_) {
      const std::string escaped =
          absl::StrReplaceAll(name, {{" ", "%20"}, {"#", "%23"}, {"?", "%3F"}, {"%", "%25"}});
      if (request.path != "/owner/repo/resolve/" + commit_ + "/" + escaped) continue;
      if (request.offset == 0) return Response(200, bytes);
      return Response(206, bytes.substr(request.offset),
                      absl::StrFormat("Content-Range: bytes %d-%d/%d\r\n", request.offset,
                                      bytes.size() - 1, bytes.size()));
    }
    return Response(404, "");
  }

  std::string Describe(const Request& request) {
    nlohmann::json info = {{"sha", commit_}};
    nlohmann::json tree;
    for (const auto& [name, bytes] : files_) {
      info["siblings"].push_back({{"rfilename", name}});
      tree.push_back({{"type", "file"}, {"path", name}, {"size", 2}, {"oid", kGitHashOfBraces}});
      if (bytes != "{}") tree.back()["lfs"] = {{"size", bytes.size()}, {"oid", Sha256(bytes)}};
    }
    return Response(200, (request.path.ends_with("/revision/main") ? info : tree).dump());
  }

  void AnswerWeightsWith(const std::string& response) {
    fault_ = [response](const Request& request) {
      return request.path.ends_with("model.safetensors") ? response : "";
    };
  }

  void BreakOffTheWeights() {
    const std::string whole = Response(200, weights_);
    AnswerWeightsWith(whole.substr(0, whole.size() - weights_.size() + 1000));
    EXPECT_THAT(Get(), FailsWith("run again to resume"));
    fault_ = nullptr;
  }

  absl::StatusOr<fs::path> Get(const std::string& file = "", Need need = Need::kWeights) {
    return Resolve("hf:owner/repo" + file, need, settings_);
  }

  void ExpectNoWeightsOffline() {
    settings_.offline = true;
    EXPECT_THAT(Get(), FailsWith("HF_HUB_OFFLINE"));
    EXPECT_FALSE(fs::exists(folder_ / "blobs" / Sha256(weights_)));
    settings_.offline = false;
  }

  void ExpectWholeWeights() {
    ASSERT_OK_AND_ASSIGN(const fs::path path, Get());
    EXPECT_EQ(ReadTextFile(path / "model.safetensors").value(), weights_);
  }

  const std::string weights_ = std::string(1000, 'a') + std::string(99000, 'b');
  std::string commit_ = kCommit;
  std::map<std::string, std::string> files_ = {{"config.json", "{}"},
                                               {"tokenizer.json", "{}"},
                                               {"model.safetensors", weights_},
                                               {"pytorch_model.bin", "unwanted"}};
  std::function<std::string(const Request&)> fault_;
  testing::MockServer server_{[this](const Request& request) { return Answer(request); }};
  const testing::ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path() / "models--owner--repo";
  Settings settings_ = {.endpoint = server_.url(), .cache = scratch_.path()};
};

TEST_F(Hub, LaysOutOnlyTheNeededFilesAsHuggingFaceDoes) {
  ASSERT_OK_AND_ASSIGN(const fs::path path, Get());
  EXPECT_EQ(path, folder_ / "snapshots" / kCommit);
  EXPECT_THAT(Listing(path), ElementsAre("config.json", "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(fs::read_symlink(path / "config.json"), fs::path("../../blobs") / kGitHashOfBraces);
  EXPECT_EQ(fs::read_symlink(path / "model.safetensors").filename(), Sha256(weights_));
  EXPECT_EQ(ReadTextFile(folder_ / "refs/main").value(), kCommit);
  EXPECT_THAT(Listing(folder_ / ".no_exist" / kCommit), Contains("chat_template.jinja"));
}

TEST_F(Hub, TheTokenizerComesWithoutTheWeights) {
  ASSERT_OK_AND_ASSIGN(const fs::path path, Get("", Need::kTokenizer));
  EXPECT_THAT(Listing(path), ElementsAre("config.json", "tokenizer.json"));
  ExpectNoWeightsOffline();
  ExpectWholeWeights();
}

TEST_F(Hub, ACachedModelNeedsNoRequest) {
  ExpectWholeWeights();
  server_.TakeRequests();
  ExpectWholeWeights();
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, CompletesAnotherProgramsCacheIfItCan) {
  ExpectWholeWeights();
  fs::remove_all(folder_ / ".no_exist");
  files_["generation_config.json"] = "{}";
  fault_ = [](const Request&) { return Response(503, ""); };
  ExpectWholeWeights();
  fault_ = nullptr;
  EXPECT_THAT(Listing(Get().value()), Contains("generation_config.json"));
}

TEST_F(Hub, OfflineMakesNoRequest) {
  ExpectNoWeightsOffline();
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, FetchesTheShardsThatTheIndexNames) {
  files_.erase("model.safetensors");
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "a", "y": "b", "z": "a"}})";
  files_.insert({{"a", "1"}, {"b", "2"}, {"c", "3"}});
  EXPECT_THAT(Listing(Get().value()), ElementsAre("a", "b", "config.json", _, "tokenizer.json"));
}

TEST_F(Hub, FetchesEveryPartOfASplitGguf) {
  files_ = {{"q4/m-00001-of-00002.gguf", "1"}, {"q4/m-00002-of-00002.gguf", "2"}, {"m.gguf", "3"}};
  ASSERT_OK_AND_ASSIGN(const fs::path path, Get("/q4/m-00001-of-00002.gguf"));
  EXPECT_EQ(ReadTextFile(path).value(), "1");
  EXPECT_EQ(ReadTextFile(path.parent_path() / "m-00002-of-00002.gguf").value(), "2");
  EXPECT_THAT(Listing(folder_ / "blobs"), SizeIs(2));
}

TEST_F(Hub, ResumesABrokenDownload) {
  BreakOffTheWeights();
  ExpectNoWeightsOffline();
  ExpectWholeWeights();
  EXPECT_EQ(server_.TakeRequests().back().offset, 1000);
}

TEST_F(Hub, StartsAgainIfTheServerCannotResume) {
  BreakOffTheWeights();
  AnswerWeightsWith(Response(200, weights_));
  ExpectWholeWeights();
}

TEST_F(Hub, DiscardsWrongBytes) {
  for (const std::string& body :
       {std::string("<html>Sign in"), std::string(weights_.size(), 'x'), weights_ + "more"}) {
    AnswerWeightsWith(Response(200, body));
    EXPECT_TRUE(absl::IsDataLoss(Get().status()));
    ExpectNoWeightsOffline();
  }
  fault_ = nullptr;
  ExpectWholeWeights();
}

TEST_F(Hub, AFullDiskLeavesNothingThatLooksWhole) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {weights_.size() - 10, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status status = Get().status();
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(status, FailsWith("cannot write"));
  ExpectNoWeightsOffline();
  ExpectWholeWeights();
}

TEST_F(Hub, TwoDownloadsAtOnceFetchAFileOnce) {
  auto other = std::async(std::launch::async, [this] { ExpectWholeWeights(); });
  ExpectWholeWeights();
  other.wait();
  EXPECT_THAT(server_.TakeRequests(),
              Contains(Field(&Request::path, ::testing::EndsWith(".safetensors"))).Times(1));
}

TEST_F(Hub, TheTokenDoesNotFollowARedirect) {
  testing::MockServer storage([this](const Request&) { return Response(200, weights_); });
  AnswerWeightsWith(Response(302, "moved", "Location: " + storage.url() + "/blob\r\n"));
  settings_.token = "secret";
  ExpectWholeWeights();
  EXPECT_THAT(server_.TakeRequests(), Each(Field(&Request::authorization, "Bearer secret")));
  EXPECT_THAT(storage.TakeRequests(), ElementsAre(Field(&Request::authorization, "")));
}

TEST_F(Hub, AFileNameStaysText) {
  files_["a b#c?d%2F.gguf"] = "GGUF";
  EXPECT_EQ(Get("/a b#c?d%2F.gguf").value(), folder_ / "snapshots" / kCommit / "a b#c?d%2F.gguf");
}

TEST_F(Hub, RefusesMalformedNamesAndTokensBeforeAnyRequest) {
  for (const char* name : {"hf:", "hf:owner", "hf:../repo", "hf:owner/re?po", "hf:a--b/c",
                           "hf:owner/repo/../x.gguf", "hf:owner/repo//x.gguf", "hf:owner/repo/x"}) {
    EXPECT_THAT(Resolve(name, Need::kWeights, settings_), FailsWith("expected hf:owner/repo"));
  }
  settings_.token = "two\r\nlines";
  EXPECT_THAT(Get(), FailsWith("HF_TOKEN"));
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, RefusesNamesFromTheServerThatLeaveTheSnapshot) {
  files_.erase("model.safetensors");
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "../shard"}})";
  files_["../shard"] = "1";
  EXPECT_THAT(Get(), FailsWith("\"../shard\" cannot be a file"));
  commit_ = "../commit";
  EXPECT_THAT(Get(), FailsWith("no commit"));
  EXPECT_THAT(Listing(folder_ / "snapshots"), ElementsAre(kCommit));
}

TEST_F(Hub, NamesTheCauseOfAFailure) {
  files_ = {{"m-q4.gguf", "GGUF"}};
  EXPECT_THAT(Get(), FailsWith("there is no config.json; name a file"));
  EXPECT_THAT(Get("/m-q5.gguf"), FailsWith("such as \"m-q4.gguf\""));
  for (const auto& [response, message] :
       std::map<std::string, std::string>{{Response(401, ""), "needs an HF_TOKEN"},
                                          {Response(404, ""), "hf:owner/repo: not found"},
                                          {Response(200, "<html>"), "did not answer with JSON"},
                                          {Response(200, "[]"), "unexpected JSON"}}) {
    fault_ = [answer = response](const Request&) { return answer; };
    EXPECT_THAT(Get(), FailsWith(message));
  }
}

TEST_F(Hub, APathIsLeftAlone) {
  EXPECT_EQ(Resolve("models/a.gguf", Need::kWeights, settings_).value(), "models/a.gguf");
}

TEST(HubSettings, FollowTheEnvironment) {
  for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"}) unsetenv(name);
  setenv("HOME", "/home/u", 1);
  EXPECT_EQ(Settings::FromEnvironment().cache, "/home/u/.cache/huggingface/hub");
  setenv("HF_HOME", "~/hf", 1);
  EXPECT_EQ(Settings::FromEnvironment().cache, "/home/u/hf/hub");
  setenv("HF_HUB_CACHE", "/models", 1);
  setenv("HF_ENDPOINT", "https://mirror.example/", 1);
  setenv("HF_TOKEN", "secret\r\n", 1);
  setenv("HF_HUB_OFFLINE", "True", 1);
  EXPECT_THAT(Settings::FromEnvironment(),
              ::testing::FieldsAre("https://mirror.example", "/models", "secret", true));
  setenv("HF_HUB_OFFLINE", "0", 1);
  EXPECT_FALSE(Settings::FromEnvironment().offline);
}

}  // namespace
}  // namespace isofuse::hub
