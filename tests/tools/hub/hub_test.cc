#include "tools/hub/hub.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <future>

#include "tests/models/fixtures.h"
#include "tests/tools/hub/mock_hub.h"
#include "tools/common/failure.h"

namespace isofuse::tools::hub {
namespace {

namespace fs = std::filesystem;
using ::testing::_;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::Field;
using testing::FixtureModel;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::kGitHashOfBraces;
using ::testing::Not;
using testing::ReadBytes;
using testing::Request;
using testing::Response;
using testing::Sha256;
using ::testing::SizeIs;

constexpr const char* kCommit = "0123456789abcdef0123456789abcdef01234567";
constexpr const char* kNewer = "fedcba9876543210fedcba9876543210fedcba98";

std::vector<std::string> Listing(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

class Hub : public ::testing::Test {
 protected:
  Hub() { setenv("no_proxy", "*", 1); }

  std::string Answer(const Request& request) const {
    const std::string response = fault_ ? fault_(request) : "";
    return response.empty() ? hub_.Answer(request) : response;
  }

  void AnswerWeightsWith(const std::string& response) {
    fault_ = [response](const Request& request) {
      return request.path.ends_with("model.safetensors") ? response : "";
    };
  }

  void BreakOffTheWeights() {
    const std::string whole = Response(200, weights_);
    AnswerWeightsWith(whole.substr(0, whole.size() - weights_.size() + 1000));
    EXPECT_THAT(Refusal(), HasSubstr("run again to resume"));
    fault_ = nullptr;
  }

  fs::path Get(const std::string& ending = "", Need need = Need::kWeights) const {
    return Resolve("hf:owner/repo" + ending, need, settings_);
  }

  std::string RefusalOf(const std::string& model) const {
    try {
      return "(no error) " + Resolve(model, Need::kWeights, settings_).string();
    } catch (const Failure& failure) {
      return failure.what();
    }
  }
  std::string Refusal(const std::string& ending = "") const {
    return RefusalOf("hf:owner/repo" + ending);
  }

  void ExpectNoWeightsOffline() {
    settings_.offline = true;
    EXPECT_THAT(Refusal(), HasSubstr("HF_HUB_OFFLINE"));
    EXPECT_FALSE(fs::exists(folder_ / "blobs" / Sha256(weights_)));
    settings_.offline = false;
  }

  void ExpectWholeWeights() const { EXPECT_EQ(ReadBytes(Get() / "model.safetensors"), weights_); }

  void PublishNewerWeights() {
    (hub_.commits[kNewer] = files_)["model.safetensors"] = "newer";
    hub_.refs["main"] = kNewer;
  }

  // As huggingface_hub leaves it, with a file that we would not fetch.
  void CacheAsPython() {
    Get();
    fs::remove_all(folder_ / ".isofuse");
    scratch_.Write((folder_ / "snapshots" / kCommit / "pytorch_model.bin").string(), "unwanted");
  }

  const std::string weights_ = std::string(1000, 'a') + std::string(99000, 'b');
  const std::string config_ = ReadBytes(FixtureModel("llama") / "config.json");
  const std::string gguf_ = ReadBytes(FixtureModel("mistral-q4_0.gguf"));
  testing::MockHub hub_ = {.commits = {{kCommit,
                                        {{"config.json", config_},
                                         {"tokenizer.json", "{}"},
                                         {"model.safetensors", weights_},
                                         {"pytorch_model.bin", "unwanted"}}}},
                           .refs = {{"main", kCommit}}};
  testing::MockHub::Files& files_ = hub_.commits[kCommit];
  std::function<std::string(const Request&)> fault_;
  testing::MockServer server_{[this](const Request& request) { return Answer(request); }};
  const testing::ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path() / "models--owner--repo";
  Settings settings_ = {.endpoint = server_.url(), .cache = scratch_.path(), .retries = 0};
};

TEST_F(Hub, LaysOutOnlyTheNeededFilesAsHuggingFaceDoes) {
  const fs::path path = Get();
  EXPECT_EQ(path, folder_ / "snapshots" / kCommit);
  EXPECT_THAT(Listing(path), ElementsAre("config.json", "model.safetensors", "tokenizer.json"));
  EXPECT_EQ(fs::read_symlink(path / "tokenizer.json"), fs::path("../../blobs") / kGitHashOfBraces);
  EXPECT_EQ(fs::read_symlink(path / "model.safetensors").filename(), Sha256(weights_));
  EXPECT_EQ(ReadBytes(folder_ / "refs/main"), kCommit);
}

TEST_F(Hub, AnEmbedderComesWithItsModules) {
  for (const char* name : {"modules.json", "1_Pooling/config.json", "onnx/config.json"})
    files_[name] = "{}";
  const fs::path path = Get();
  EXPECT_TRUE(fs::exists(path / "modules.json"));
  EXPECT_TRUE(fs::exists(path / "1_Pooling/config.json"));
  EXPECT_FALSE(fs::exists(path / "onnx"));
}

TEST_F(Hub, TheTokenizerComesWithoutTheWeights) {
  const fs::path path = Get("", Need::kTokenizer);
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
  fs::remove_all(folder_ / ".isofuse");
  files_["generation_config.json"] = "{}";
  fault_ = [](const Request&) { return Response(503, ""); };
  ExpectWholeWeights();
  fault_ = nullptr;
  EXPECT_THAT(Listing(Get()), Contains("generation_config.json"));
}

TEST_F(Hub, OfflineMakesNoRequest) {
  ExpectNoWeightsOffline();
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, FetchesTheShardsThatTheIndexNames) {
  files_.erase("model.safetensors");
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "a", "y": "b", "z": "a"}})";
  files_.insert({{"a", "1"}, {"b", "2"}, {"c", "3"}});
  EXPECT_THAT(Listing(Get()), ElementsAre("a", "b", "config.json", _, "tokenizer.json"));
}

TEST_F(Hub, FetchesAdditionalTemplates) {
  files_["additional_chat_templates/tool_use.jinja"] = "{{ tools }}";
  EXPECT_EQ(ReadBytes(Get() / "additional_chat_templates/tool_use.jinja"), "{{ tools }}");
}

TEST_F(Hub, FetchesEveryPartOfASplitGguf) {
  files_ = {
      {"Q4_0/m-00001-of-00002.gguf", gguf_}, {"Q4_0/m-00002-of-00002.gguf", "2"}, {"m.gguf", "3"}};
  const fs::path path = Get(":Q4_0");
  EXPECT_EQ(path, Get("/Q4_0/m-00001-of-00002.gguf"));
  EXPECT_EQ(ReadBytes(path.parent_path() / "m-00002-of-00002.gguf"), "2");
  EXPECT_THAT(Listing(folder_ / "blobs"), SizeIs(2));
}

TEST_F(Hub, AQuantisationPicksOneFile) {
  files_.clear();
  for (const char* name :
       {"m-Q4_K_M.gguf", "m.q4_k.gguf", "m-BF16.gguf", "m_f16.gguf", "mmproj-F16.gguf",
        "a-Q8_0.gguf", "b-Q8_0.gguf", "m-IQ4_K_M.gguf", "mtp-m-Q4_K_M.gguf"}) {
    files_[name] = gguf_;
  }
  EXPECT_EQ(Get(":q4_k_m").filename(), "m-Q4_K_M.gguf");
  EXPECT_EQ(Get(":Q4_K").filename(), "m.q4_k.gguf");
  EXPECT_EQ(Get(":F16").filename(), "m_f16.gguf");
  EXPECT_THAT(Refusal(":Q8_0"), HasSubstr("several files are Q8_0"));
  EXPECT_THAT(Refusal(":Q2_K"), HasSubstr("no Q2_K GGUF file; name a file"));
  settings_.offline = true;
  EXPECT_EQ(Get(":Q4_K_M").filename(), "m-Q4_K_M.gguf");
}

TEST_F(Hub, ARevisionIsABranchATagOrACommit) {
  files_["m-Q4_0.gguf"] = gguf_;
  PublishNewerWeights();
  hub_.refs["v1.0"] = hub_.refs["refs%2Fpr%2F7"] = hub_.refs["team%2Fwork"] = kCommit;
  const fs::path old = folder_ / "snapshots" / kCommit;
  for (const bool offline : {false, true}) {
    settings_.offline = offline;
    for (const std::string revision : {"v1.0", "refs/pr/7", "team/work", kCommit}) {
      EXPECT_EQ(Get("@" + revision), old);
    }
    for (const char* ending :
         {"@v1.0:Q4_0", ":Q4_0@v1.0", "@refs/pr/7/m-Q4_0.gguf", "/m-Q4_0.gguf@team/work"}) {
      EXPECT_EQ(Get(ending), old / "m-Q4_0.gguf");
    }
  }
  EXPECT_THAT(Listing(folder_ / "refs"), ElementsAre("refs", "team", "v1.0"));
  settings_.offline = false;
  EXPECT_THAT(Refusal("@v2"), HasSubstr("hf:owner/repo@v2: not found"));
}

TEST_F(Hub, OnlyAnUpdateMovesToANewerCommit) {
  ExpectWholeWeights();
  PublishNewerWeights();
  ExpectWholeWeights();
  settings_.update = true;
  AnswerWeightsWith(Response(500, ""));
  EXPECT_THAT(Refusal(), HasSubstr("HTTP 500"));
  EXPECT_EQ(ReadBytes(folder_ / "refs/main"), kCommit);
  fault_ = nullptr;
  Get();
  EXPECT_EQ(ReadBytes(folder_ / "refs/main"), kNewer);
  settings_.update = false;
  EXPECT_EQ(ReadBytes(Get() / "model.safetensors"), "newer");
}

TEST_F(Hub, AnotherProgramsRefStaysWithItsFiles) {
  files_["generation_config.json"] = "{}";
  CacheAsPython();
  fs::remove(folder_ / "snapshots" / kCommit / "generation_config.json");
  PublishNewerWeights();
  hub_.commits[kNewer]["m.gguf"] = gguf_;
  ExpectWholeWeights();
  EXPECT_THAT(Listing(Get()), Contains("generation_config.json"));
  EXPECT_EQ(Get("/m.gguf"), folder_ / "snapshots" / kNewer / "m.gguf");
  settings_.update = true;
  Get();
  EXPECT_EQ(ReadBytes(folder_ / "refs/main"), kCommit);

  settings_.update = false;
  settings_.offline = true;
  EXPECT_EQ(ReadBytes(Get() / "model.safetensors"), "newer");
  fs::remove(folder_ / "refs/main");
  EXPECT_THAT(Refusal(), HasSubstr("HF_HUB_OFFLINE"));
}

TEST_F(Hub, RefusesFromTheConfigurationWhatCannotRun) {
  for (const auto& [config, cause] : std::map<std::string, std::string>{
           {R"({"model_type": "abacus"})", "config.json: architecture \"abacus\" is not supported"},
           {R"({"model_type": "llama", "quantization_config": {"quant_method": "awq"}})",
            "quantization_config"},
           {"{}", "is missing"}}) {
    files_["config.json"] = config;
    EXPECT_THAT(Refusal(), HasSubstr(cause));
    fs::remove_all(folder_);
  }
  files_["adapter_config.json"] = files_.extract("config.json").mapped();
  EXPECT_THAT(Refusal(), HasSubstr("an adapter"));
  EXPECT_THAT(server_.TakeRequests(), Each(Field(&Request::path, Not(EndsWith(".safetensors")))));
}

TEST_F(Hub, RefusesFromTheHeaderWhatCannotRun) {
  // A first key that makes the header longer than the first bytes that are fetched.
  const auto number = [](uint64_t value) {
    return std::string(reinterpret_cast<char*>(&value), 8);
  };
  constexpr size_t kLength = 320'000 - 21;
  std::string long_header = gguf_;
  ++long_header[16];
  long_header.insert(
      24, number(1) + "x" + number(8).substr(0, 4) + number(kLength) + std::string(kLength, ' '));
  const std::string weights(size_t{4} << 20, '\1');
  files_ = {{"good.gguf", long_header},
            {"other.gguf", absl::StrReplaceAll(long_header, {{"llama", "lemur"}}) + weights},
            {"page.gguf", "<!DOCTYPE html>" + weights}};
  EXPECT_THAT(Refusal("/other.gguf"),
              HasSubstr("other.gguf: architecture \"lemur\" is not supported"));
  EXPECT_THAT(Refusal("/page.gguf"), HasSubstr("HTML"));
  EXPECT_FALSE(fs::exists(folder_));
  EXPECT_EQ(ReadBytes(Get("/good.gguf")), long_header);
}

TEST_F(Hub, WeightsThatAreReadAtLoadAreNotMissedInAHeader) {
  for (const std::string name : {"llama-bf16.gguf", "phi3-q5_1.gguf"}) {  // They have RoPE factors.
    files_[name] = ReadBytes(FixtureModel(name));
    EXPECT_EQ(ReadBytes(Get("/" + name)), files_[name]);
  }
}

TEST_F(Hub, FetchesAnAssistantThoughItCannotRunAlone) {
  for (const std::string name : {"config.json", "model.safetensors"})
    files_[name] = ReadBytes(testing::Fixtures() / "heads/gemma4-assistant" / name);
  files_["a.gguf"] = ReadBytes(testing::Fixtures() / "heads/gemma4-assistant.gguf");
  EXPECT_EQ(ReadBytes(Get() / "model.safetensors"), files_["model.safetensors"]);
  EXPECT_EQ(ReadBytes(Get("/a.gguf")), files_["a.gguf"]);
}

TEST_F(Hub, RetriesWhatMayPassAndWaitsAsItIsAsked) {
  settings_.retries = 3;
  settings_.first_wait = std::chrono::milliseconds(1);
  std::vector<std::string> faults = {Response(429, "", "Retry-After: 1\r\n"), Response(503, ""),
                                     "HTTP/1.1 200 -\r\nContent-Length: 9\r\n\r\n{"};
  fault_ = [&](const Request& request) {
    // Every answer with weights breaks off, more often than there are retries.
    if (request.path.ends_with(".safetensors")) return hub_.Answer(request).substr(0, 15'000);
    if (faults.empty()) return std::string();
    const std::string fault = faults.back();
    faults.pop_back();
    return fault;
  };
  const auto start = std::chrono::steady_clock::now();
  ExpectWholeWeights();
  EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));

  for (const auto& [response, requests] :
       std::map<std::string, int>{{Response(502, ""), 4},
                                  {Response(404, ""), 1},
                                  {Response(429, "", "RateLimit: \"api\";r=0;t=9000\r\n"), 1}}) {
    server_.TakeRequests();
    fault_ = [answer = response](const Request&) { return answer; };
    EXPECT_THAT(Refusal("@other"), HasSubstr("HTTP"));
    EXPECT_THAT(server_.TakeRequests(), SizeIs(requests));
  }
}

TEST_F(Hub, TheTokenDoesNotFollowALinkToAnotherServersPage) {
  testing::MockServer pages([this](const Request& request) { return hub_.Answer(request); });
  hub_.pages_url = pages.url();
  settings_.token = "secret";
  ExpectWholeWeights();
  EXPECT_THAT(pages.TakeRequests(), ElementsAre(Field(&Request::authorization, "")));
}

TEST_F(Hub, ResumesABrokenDownload) {
  BreakOffTheWeights();
  ExpectNoWeightsOffline();
  ExpectWholeWeights();
  EXPECT_THAT(server_.TakeRequests(), Contains(Field(&Request::offset, 1000)));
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
    EXPECT_THAT(Refusal(), HasSubstr("does not match its hash"));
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
  const std::string refusal = Refusal();
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(refusal, HasSubstr("cannot write"));
  ExpectNoWeightsOffline();
  ExpectWholeWeights();
}

TEST_F(Hub, TwoDownloadsAtOnceFetchAFileOnce) {
  auto other = std::async(std::launch::async, [this] { ExpectWholeWeights(); });
  ExpectWholeWeights();
  other.wait();
  EXPECT_THAT(server_.TakeRequests(),
              Contains(Field(&Request::path, EndsWith(".safetensors"))).Times(1));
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
  files_["a b#c?d%2F.gguf"] = gguf_;
  EXPECT_EQ(Get("/a b#c?d%2F.gguf"), folder_ / "snapshots" / kCommit / "a b#c?d%2F.gguf");
}

TEST_F(Hub, RefusesMalformedNamesAndTokensBeforeAnyRequest) {
  for (const char* name :
       {"hf:", "hf:owner", "hf:../repo", "hf:owner/re?po", "hf:a--b/c", "hf:owner/repo/../x.gguf",
        "hf:owner/repo//x.gguf", "hf:owner/repo/x", "hf:owner/repo:", "hf:owner/repo@",
        "hf:owner/repo@../x", "hf:owner/repo:Q4/x", "hf:owner/repo/x.gguf:Q4"}) {
    EXPECT_THAT(RefusalOf(name), HasSubstr("expected hf:owner/repo"));
  }
  settings_.token = "two\r\nlines";
  EXPECT_THAT(Refusal(), HasSubstr("HF_TOKEN"));
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST_F(Hub, RefusesNamesFromTheServerThatLeaveTheSnapshot) {
  files_.erase("model.safetensors");
  files_["model.safetensors.index.json"] = R"({"weight_map": {"x": "../shard"}})";
  files_["../shard"] = "1";
  EXPECT_THAT(Refusal(), HasSubstr("\"../shard\" cannot be a file"));
  hub_.commits[hub_.refs["main"] = "../commit"] = files_;
  EXPECT_THAT(Refusal(), HasSubstr("no commit"));
  EXPECT_THAT(Listing(folder_ / "snapshots"), ElementsAre(kCommit));
}

TEST_F(Hub, NamesTheCauseOfAFailure) {
  files_ = {{"m-q4.gguf", "GGUF"}};
  EXPECT_THAT(Refusal(), HasSubstr("there is no config.json; name a file"));
  EXPECT_THAT(Refusal("/m-q5.gguf"), HasSubstr("such as \"m-q4.gguf\""));
  for (const auto& [response, message] :
       std::map<std::string, std::string>{{Response(401, ""), "needs an HF_TOKEN"},
                                          {Response(404, ""), "hf:owner/repo: not found"},
                                          {Response(200, "<html>"), "did not answer with JSON"},
                                          {Response(200, "[]"), "unexpected JSON"}}) {
    fault_ = [answer = response](const Request&) { return answer; };
    EXPECT_THAT(Refusal(), HasSubstr(message));
  }
}

TEST_F(Hub, APathIsLeftAlone) {
  EXPECT_EQ(Resolve("models/a.gguf", Need::kWeights, settings_), "models/a.gguf");
  EXPECT_THAT(RefusalOf("owner/repo:Q4_0"), EndsWith("give hf:owner/repo:Q4_0"));
  EXPECT_THAT(RefusalOf("https://huggingface.co/owner/repo/blob/main/a.gguf"),
              EndsWith("give hf:owner/repo/a.gguf"));
  EXPECT_THAT(server_.TakeRequests(), IsEmpty());
}

TEST(HubSettings, TakeTheTokenOfALoginUnlessOneIsSet) {
  const testing::ScratchFolder home;
  home.Write("token", "stored\n");
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"}) unsetenv(name);
  setenv("HF_HOME", home.path().c_str(), 1);
  EXPECT_EQ(Settings::FromEnvironment().token, "stored");
  setenv("HF_TOKEN_PATH", home.Write("other", "elsewhere").c_str(), 1);
  EXPECT_EQ(Settings::FromEnvironment().token, "elsewhere");
  setenv("HF_TOKEN", "set", 1);
  EXPECT_EQ(Settings::FromEnvironment().token, "set");
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  EXPECT_EQ(Settings::FromEnvironment().token, "");
  unsetenv("HF_HUB_DISABLE_IMPLICIT_TOKEN");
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
  EXPECT_THAT(Settings::FromEnvironment(), ::testing::FieldsAre("https://mirror.example", "/models",
                                                                "secret", true, false, _, _));
  setenv("HF_HUB_OFFLINE", "0", 1);
  EXPECT_FALSE(Settings::FromEnvironment().offline);
}

}  // namespace
}  // namespace isofuse::tools::hub
