// Computes one sequence alone, then again while varying each thing that must not matter.
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/common/json.h"

namespace isofuse::tools::cli {
namespace {

constexpr int kReplyTokens = 24;
constexpr int kSequences = 8;
constexpr size_t kMostChecks = 24;

// One word a position, which changes if any bit of that position's result does.
using Trace = std::vector<uint64_t>;

uint64_t Hash(std::span<const float> logits) {
  return XXH3_64bits(logits.data(), logits.size_bytes());
}

Trace TraceOf(std::span<const ScoredToken> tokens) {
  Trace trace;
  for (const ScoredToken& token : tokens) {
    trace.push_back(static_cast<uint64_t>(token.id) << 32 | std::bit_cast<uint32_t>(token.logprob));
  }
  return trace;
}

Trace Joined(Trace first, const Trace& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Trace LogitsAfter(Session session, std::span<const TokenId> tokens) {
  Trace trace;
  Must(session.Score(tokens, {.on_logits = [&](auto logits) { trace.push_back(Hash(logits)); }}));
  return trace;
}

Session Prefilled(const Model& model, std::span<const TokenId> tokens) {
  Session session = Must(model.StartSession());
  Must(session.Append(tokens));
  Must(session.Prefill());
  return session;
}

Session SavedAndRestored(const Model& model, const Session& session) {
  std::string path = std::filesystem::temp_directory_path() / "run-model-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0) throw Failure(absl::StrFormat("cannot create %s: %s", path, std::strerror(errno)));
  close(file);
  const absl::Cleanup remove = [&] { unlink(path.c_str()); };
  Must(session.Save(path));
  return Must(model.RestoreSession(path));
}

struct Check {
  std::string variation;
  size_t compared = 0;
  size_t differing = 0;
};

// A request that leads to guesses of some quality, and its reply without any.
struct GuessTrial {
  std::string guesses;
  Request request;
  Trace plain;
};

class Verifier {
 public:
  explicit Verifier(const Arguments& arguments)
      : path_(LocateModel(arguments)),
        options_(LoadOptionsOf(arguments)),
        draft_(std::exchange(options_.draft, "off")),
        length_(arguments.verified_tokens) {
    if (options_.context == 0) options_.context = length_ + kReplyTokens;
    if (options_.context < length_ + kReplyTokens) {
      throw Failure(absl::StrFormat("the checks take %d tokens, but the context is %d",
                                    length_ + kReplyTokens, options_.context));
    }
    options_.cache_tokens =
        std::max(options_.context, CacheFor(kSequences, length_ + kReplyTokens));
    options_.share_prefixes = false;
  }

  // One model is loaded at a time, since a second may not fit.
  void Run() {
    {
      const Model model = Load([](LoadOptions&) {});
      ComputeAlone(model);
      VaryHistory(model);
      VaryGeneration(model);
      ComputeWithoutGuesses(model);
      VaryGuesses(model, "text lookup", lookup_trials_);
    }
    VaryDraft();
    VaryLoading();
    VaryMemory();
    VaryCache();
    if (options_.portable && device_.backend != "cpu") VaryDevice();
  }

  const Device& device() const { return device_; }
  const std::vector<Check>& checks() const { return checks_; }

 private:
  Model Load(const std::function<void(LoadOptions&)>& change) const {
    LoadOptions options = options_;
    change(options);
    return Must(Model::Load(path_, options));
  }

  // `actual` leaves out the first `skipped` positions.
  void Record(const std::string& variation, const Trace& expected, const Trace& actual,
              size_t skipped = 0) {
    Check check{variation, expected.size() - skipped};
    for (size_t i = 0; i < check.compared; ++i) {
      if (i >= actual.size() || actual[i] != expected[skipped + i]) ++check.differing;
    }
    checks_.push_back(check);
    progress_.Show(checks_.size());
  }

  Trace Logits(const Model& model) const {
    return LogitsAfter(Must(model.StartSession()), tokens_);
  }

  static Completion Complete(const Model& model, const Request& request) {
    return Must(std::move(model.GenerateBatch({&request, 1}).front()));
  }

  Request Sampled() const {
    return {tokens_,
            {.max_tokens = kReplyTokens, .temperature = 1, .seed = 1, .ignore_end_tokens = true}};
  }

  // The reply to Sampled(), from among other requests of other lengths.
  Trace ReplyInBatch(const Model& model) {
    std::vector<Request> requests(kSequences, Sampled());
    for (int i = 1; i < kSequences; ++i) {
      requests[i].prompt = RandomTokens(model, length_ * i / (2 * kSequences), random_);
    }
    std::swap(requests.front(), requests[kSequences / 2]);
    return TraceOf(Must(std::move(model.GenerateBatch(requests)[kSequences / 2])).tokens);
  }

  void ComputeAlone(const Model& model) {
    device_ = model.info().device;
    progress_.Show(0);
    tokens_ = RandomTokens(model, length_, random_);
    logits_ = Logits(model);
    reply_ = Complete(model, Sampled()).tokens;
  }

  void VaryHistory(const Model& model) {
    Record("another run", logits_, Logits(model));

    Session stepped = Must(model.StartSession());
    Trace decoded;
    for (const TokenId& token : tokens_) {
      Must(stepped.Append({&token, 1}));
      decoded.push_back(Hash(Must(stepped.Logits())));
    }
    Record("decoding in place of prefill", logits_, decoded);

    const int cut = length_ / 2 + 3;
    const std::span<const TokenId> rest = std::span(tokens_).subspan(cut);
    Session session = Prefilled(model, std::span(tokens_).first(cut));
    Record("a fork", logits_, LogitsAfter(Must(session.Fork()), rest), cut);
    Record("saving and restoring", logits_, LogitsAfter(SavedAndRestored(model, session), rest),
           cut);
    Must(session.Append(RandomTokens(model, length_ - cut, random_)));
    Must(session.Prefill());
    Must(session.Rewind(cut));
    Record("rewinding over other tokens", logits_, LogitsAfter(std::move(session), rest), cut);
  }

  void VaryGeneration(const Model& model) {
    std::vector<TokenId> generated;
    for (const ScoredToken& token : reply_) generated.push_back(token.id);
    Record("scoring in place of generating", TraceOf(reply_),
           TraceOf(Must(Prefilled(model, tokens_).Score(generated))));
    Record(absl::StrFormat("%d other sequences in the batch", kSequences - 1), TraceOf(reply_),
           ReplyInBatch(model));
  }

  void ComputeWithoutGuesses(const Model& model) {
    const auto trial = [&](const char* guesses, std::map<TokenId, float> bias) {
      Request request = Sampled();
      request.options.logit_bias = std::move(bias);
      return GuessTrial{guesses, request, TraceOf(Complete(model, request).tokens)};
    };
    // A reply that is held to a token or two repeats itself, where a draft expects anything else.
    const GuessTrial repetitive = trial("bad", {{tokens_[0], 100}, {tokens_[1], 100}});
    lookup_trials_ = {trial("good", {{tokens_[0], 100}}), repetitive};
    // A draft knows of no bans, so its wrong guesses are just what the model would like to write.
    std::map<TokenId, float> bans;
    for (size_t i = 2; i < reply_.size(); i += 3) {
      bans[reply_[i].id] = -std::numeric_limits<float>::infinity();
    }
    draft_trials_ = {{"good", Sampled(), TraceOf(reply_)}, repetitive, trial("misled", bans)};
  }

  void VaryGuesses(const Model& model, const char* source, std::vector<GuessTrial> trials) {
    for (auto& [guesses, request, plain] : trials) {
      request.options.speculate = 4;
      const Completion guessed = Complete(model, request);
      Record(absl::StrFormat("speculation: %s, %s (%d guesses, %d right)", source, guesses,
                             guessed.speculation.drafted, guessed.speculation.accepted),
             plain, TraceOf(guessed.tokens));
    }
  }

  // For want of a draft or of heads, the model is its own draft, if it fits twice.
  void VaryDraft() {
    LoadOptions options = options_;
    options.draft = draft_;
    options.cache_tokens = options.context;
    const bool own = draft_ == "off" || (draft_.empty() && !HasHeads(options));
    if (own) options.draft = std::filesystem::absolute(path_);
    Result<Model> loaded = Model::Load(path_, options);
    if (!loaded && own && loaded.error().code() == ErrorCode::kOutOfMemory) {
      return Note("The model does not fit twice; give --draft to check a draft's guesses.");
    }
    const Model model = Must(std::move(loaded));
    VaryGuesses(model, options.draft.empty() ? "draft heads" : "draft", draft_trials_);
  }

  bool HasHeads(LoadOptions options) const {
    options.draft = "mtp";
    return Model::Estimate(path_, options).ok();
  }

  void VaryLoading() {
    const auto vary = [&](const char* what, int LoadOptions::*setting, int value) {
      Record(absl::StrFormat("%s %d", what, value), logits_,
             Logits(Load([&](LoadOptions& options) { options.*setting = value; })));
    };
    vary("prefill chunk", &LoadOptions::prefill_chunk, 7);
    vary("prefill chunk", &LoadOptions::prefill_chunk, 100);
    vary("context", &LoadOptions::context, length_);
    if (device_.backend != "cpu") return;
    vary("threads", &LoadOptions::threads, 1);
    vary("threads", &LoadOptions::threads, 3);
  }

  void VaryMemory() {
    if (device_.backend == "cpu") return;
    const MemoryEstimate memory = Must(Model::Estimate(path_, options_));
    const size_t least = memory.least_device_bytes;
    const size_t all = memory.device_bytes + memory.host_bytes;
    for (const auto& [what, bytes] :
         {std::pair("half of the weights", std::midpoint(least, all)), {"the least", least}}) {
      LoadOptions options = options_;
      options.device_memory = bytes;
      Result<Model> loaded = Model::Load(path_, options);
      if (!loaded && loaded.error().code() == ErrorCode::kOutOfMemory) {
        Note(absl::StrFormat("Not checked with %s on the device: %s", what,
                             loaded.error().message()));
        continue;
      }
      const Model model = Must(std::move(loaded));
      const size_t on_host = Must(Model::Estimate(path_, options)).host_bytes;
      Record(absl::StrFormat("%s on the device (%s on the host)", what, Bytes(on_host)),
             Joined(logits_, TraceOf(reply_)), Joined(Logits(model), ReplyInBatch(model)));
    }
  }

  void VaryCache() {
    const Model model = Load([](LoadOptions& options) {
      options.share_prefixes = true;
      options.cache_tokens = options.context;
    });
    const auto complete_in_scope = [&](Request request) {
      Session session = Must(model.StartSession({.cache_scope = "verify"}));
      request.session = &session;
      return Complete(model, request);
    };
    complete_in_scope({tokens_, {.max_tokens = 1}});
    const Trace warm = TraceOf(complete_in_scope(Sampled()).tokens);
    Record(absl::StrFormat("a warm cache (%d tokens reused)", model.statistics().shared_tokens),
           TraceOf(reply_), warm);
    Session idle = Prefilled(model, tokens_);  // It has to make way for the batch.
    const Trace crowded = ReplyInBatch(model);
    Record(absl::StrFormat("a full cache (%d evictions)", model.statistics().evictions),
           TraceOf(reply_), crowded);
    Record("having been evicted", TraceOf(reply_),
           TraceOf(Must(idle.Generate(Sampled().options).Collect()).tokens));
  }

  void VaryDevice() {
    const Model cpu = Load([](LoadOptions& options) {
      options.backend = "cpu";
      options.device = 0;
      options.device_memory = 0;
    });
    Record("the CPU in place of this device", logits_, Logits(cpu));
    Record("sampling on the CPU", TraceOf(reply_), TraceOf(Complete(cpu, Sampled()).tokens));
    const Model model = Load([](LoadOptions&) {});
    const int cut = length_ / 2 + 3;
    const Session session = Prefilled(cpu, std::span(tokens_).first(cut));
    Record("a snapshot from the CPU", logits_,
           LogitsAfter(SavedAndRestored(model, session), std::span(tokens_).subspan(cut)), cut);
  }

  std::filesystem::path path_;
  LoadOptions options_;  // Without the draft.
  std::filesystem::path draft_;
  int length_;
  std::mt19937 random_;
  Progress progress_{kMostChecks};
  Device device_;
  std::vector<TokenId> tokens_;
  Trace logits_;
  std::vector<ScoredToken> reply_;
  std::vector<GuessTrial> lookup_trials_;
  std::vector<GuessTrial> draft_trials_;
  std::vector<Check> checks_;
};

Json CheckJson(const Check& check) {
  return Json::Object({{"variation", check.variation},
                       {"compared", check.compared},
                       {"differing", check.differing}});
}

std::string CheckTable(const std::vector<Check>& checks) {
  std::vector<std::vector<std::string>> rows = {{"what must not matter", "positions", "result"}};
  for (const auto& [variation, compared, differing] : checks) {
    rows.push_back({variation, std::to_string(compared),
                    differing == 0 ? "same bits" : absl::StrFormat("%d DIFFER", differing)});
  }
  return Table(rows, "lrl");
}

}  // namespace

void RunVerify(const Arguments& arguments) {
  Verifier verifier(arguments);
  verifier.Run();
  Progress::Erase();
  const std::vector<Check>& checks = verifier.checks();
  const auto failed =
      std::ranges::count_if(checks, [](auto& check) { return check.differing > 0; });
  if (arguments.json) {
    Print(Json::Object({{"backend", verifier.device().backend},
                        {"device", verifier.device().name},
                        {"ok", failed == 0},
                        {"checks", Json::Array(checks, CheckJson)}})
              .Line());
  } else {
    Print(absl::StrFormat("%s\n\n%s", Describe(verifier.device()), CheckTable(checks)));
  }
  if (failed > 0) {
    throw Failure(absl::StrFormat("%d of %d checks gave other bits", failed, checks.size()));
  }
}

}  // namespace isofuse::tools::cli
