#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "tools/cli/commands.h"
#include "tools/cli/models.h"
#include "tools/cli/profile.h"
#include "tools/cli/replies.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/requests/task.h"

namespace isofuse::tools::cli {
namespace {

GenerateOptions WayOfSampling(GenerateOptions options) {
  if (!options.temperature)
    options.temperature = options.top_k || options.top_p || options.min_p ? 1 : 0;
  options.ignore_end_tokens = options.json_schema.empty();
  options.ignore_model_settings = true;
  return options;
}

// Sequences of random tokens, which each run extends from the same depth.
class Runner {
 public:
  Runner(const Model& model, const Arguments& arguments)
      : model_(model), bench_(arguments.bench), options_(WayOfSampling(arguments.generation)) {
    for (int i = 0; i < bench_.batch; ++i) {
      Session& session = sessions_.emplace_back(Must(model.StartSession()));
      Must(session.Append(RandomTokens(model, bench_.depth, random_)));
      if (bench_.depth > 0) Must(session.Prefill());
    }
  }

  // The median tokens a second over all sequences; not a number for a run that is skipped.
  double Prefill() { return Rate(bench_.prompt_tokens, bench_.prompt_tokens, 1); }
  double Decode() { return Rate(bench_.generated_tokens, 1, bench_.generated_tokens); }

  // Over all the runs that were timed.
  const Speculation& speculation() const { return speculation_; }
  // From the host's memory, in the mean of the last call's timed runs.
  size_t fetched_bytes() const { return fetched_bytes_; }

 private:
  double Rate(int counted, int appended, int generated) {
    if (counted == 0) return NAN;
    const Progress progress(bench_.repeats + 1);
    std::vector<double> rates;
    for (int run = 0; run <= bench_.repeats; ++run) {
      progress.Show(run);
      if (run == 1) {
        speculation_ = {};
        fetched_bytes_ = model_.statistics().fetched_bytes;
      }
      const double seconds = Time(appended, generated);
      if (run > 0) rates.push_back(static_cast<double>(counted) * bench_.batch / seconds);
    }
    fetched_bytes_ = (model_.statistics().fetched_bytes - fetched_bytes_) / bench_.repeats;
    return Median(rates);
  }

  double Time(int appended, int generated) {
    for (Session& session : sessions_) {
      Must(session.Rewind(bench_.depth));
      Must(session.Append(RandomTokens(model_, appended, random_)));
    }
    options_.max_tokens = generated;
    const Stopwatch stopwatch;
    std::vector<Reply> replies;
    for (Session& session : sessions_) {
      replies.push_back(session.Generate(options_));
      ++options_.seed;
    }
    for (int i = 0; i < generated; ++i) {
      for (Reply& reply : replies) {
        if (reply.Next()) continue;
        throw Failure(reply.ok() ? "the schema's value ended before -n tokens"
                                 : reply.error().message());
      }
    }
    for (const Reply& reply : replies) speculation_ += reply.completion().speculation;
    return stopwatch.seconds();
  }

  const Model& model_;
  const BenchArguments& bench_;
  GenerateOptions options_;
  std::mt19937 random_;
  std::vector<Session> sessions_;
  Speculation speculation_;
  size_t fetched_bytes_ = 0;
};

LoadOptions BenchOptions(const Arguments& arguments) {
  const BenchArguments& bench = arguments.bench;
  // The last token to be sampled takes a place too.
  const int length = bench.depth + std::max(bench.prompt_tokens, bench.generated_tokens) + 1;
  LoadOptions options = LoadOptionsOf(arguments);
  if (options.context == 0) options.context = length;
  if (options.context < length) {
    throw Failure(
        absl::StrFormat("the runs take %d tokens, but the context is %d", length, options.context));
  }
  if (options.cache_tokens == 0 && bench.batch > 1) {
    options.cache_tokens = std::max(options.context, CacheFor(bench.batch, length));
  }
  options.share_prefixes = false;
  return options;
}

// What a step has to read: the weights once, and each sequence's cache at its mean length.
double DecodeGigabytesPerSecond(double rate, const ModelInfo& info, const BenchArguments& bench) {
  const double positions = bench.batch * (bench.depth + (bench.generated_tokens + 1) / 2.0);
  const double bytes = static_cast<double>(info.weight_bytes_per_token) +
                       positions * static_cast<double>(info.kv_bytes_per_position);
  return rate / bench.batch * bytes / 1e9;
}

using Rows = std::vector<std::vector<std::string>>;

// The same results for people and for programs.
struct Report {
  std::string text;
  Json::Fields fields;
};

// What a round costs does not depend on its success, so random weights tell it too.
void AddRoundCost(const Model& model, const BenchArguments& bench, Rows& rows,
                  Json::Fields& fields) {
  if (bench.batch > 1 || bench.generated_tokens == 0) return;
  RoundOptions options = {.tokens = bench.generated_tokens, .depth = bench.depth};
  const int guesses = options.guesses;
  const Result<double> round = model.TimeRound(options);
  if (!round && round.error().code() == ErrorCode::kUnsupported) return;
  options.guesses = 0;
  const double steps = Must(round) / Must(model.TimeRound(options));
  rows.push_back({absl::StrFormat("a round of %d guesses", guesses),
                  absl::StrFormat("%.2f ms, %.2f steps without guesses", *round * 1e3, steps)});
  fields.emplace_back("full_round_guesses", guesses);
  fields.emplace_back("full_round_seconds", *round);
  fields.emplace_back("full_round_steps", steps);
}

Report Measure(const Model& model, const Arguments& arguments, double load_seconds) {
  const BenchArguments& bench = arguments.bench;
  const ModelInfo& info = model.info();
  const size_t kernels = Must(model.Profile()).size();
  Runner runner(model, arguments);
  const double prefill = runner.Prefill();
  const double decode = runner.Decode();
  const double gigabytes = DecodeGigabytesPerSecond(decode, info, bench);
  const size_t fetched = bench.generated_tokens > 0
                             ? runner.fetched_bytes() / bench.generated_tokens / bench.batch
                             : 0;
  const size_t peak = model.statistics().peak_device_bytes;

  Rows rows = {{"device", Describe(info.device)},
               {"load", absl::StrFormat("%.2f s", load_seconds)},
               {"peak memory", Bytes(peak)},
               {"kernels a token", std::to_string(kernels)},
               {"sequences", absl::StrFormat("%d, from depth %d", bench.batch, bench.depth)}};
  if (bench.prompt_tokens > 0) {
    rows.push_back({absl::StrFormat("prefill %d", bench.prompt_tokens),
                    absl::StrFormat("%.1f tokens/s", prefill)});
  }
  if (bench.generated_tokens > 0) {
    rows.push_back({absl::StrFormat("decode %d", bench.generated_tokens),
                    absl::StrFormat("%.1f tokens/s, %.1f GB/s", decode, gigabytes)});
  }
  if (!info.placement.empty()) rows.push_back({"placement", info.placement});
  if (fetched > 0) {
    rows.push_back({"from the host", absl::StrFormat("%s a token, %.1f GB/s", Bytes(fetched),
                                                     decode * static_cast<double>(fetched) / 1e9)});
  }
  const Speculation& speculation = runner.speculation();
  if (speculation.drafted > 0) rows.push_back({"draft", Describe(speculation)});
  Report report = {"",
                   {{"backend", info.device.backend},
                    {"device", info.device.name},
                    {"batch", bench.batch},
                    {"depth", bench.depth},
                    {"prefill_tokens_per_s", prefill},
                    {"decode_tokens_per_s", decode},
                    {"decode_gb_per_s", gigabytes},
                    {"kernels_per_token", kernels},
                    {"load_seconds", load_seconds},
                    {"peak_device_bytes", peak},
                    {"fetched_bytes_per_token", fetched}}};
  AddSpeculation(speculation, report.fields);
  AddRoundCost(model, bench, rows, report.fields);
  report.text = Table(rows, "ll");
  return report;
}

void AddProfiles(const Model& model, const BenchArguments& bench, Report& report) {
  const double bandwidth = Must(model.MeasureBandwidth());
  absl::StrAppendFormat(&report.text, "\nMeasured bandwidth: %.1f GB/s\n", bandwidth / 1e9);
  report.fields.emplace_back("bandwidth_gb_per_s", bandwidth / 1e9);
  const auto add = [&](const std::string& run, int tokens) {
    const StepProfile profile(model, {bench.batch, tokens, bench.depth}, bench.repeats, bandwidth);
    absl::StrAppendFormat(&report.text, "\nOne %s step of %d x %d tokens:\n%s", run, bench.batch,
                          tokens, profile.ToTable());
    report.fields.emplace_back(run + "_profile", profile.ToJson());
  };
  if (bench.prompt_tokens > 0) {
    add("prefill", std::clamp(model.info().prefill_chunk / bench.batch, 1, bench.prompt_tokens));
  }
  if (bench.generated_tokens > 0) add("decode", 1);
}

}  // namespace

void RunBench(const Arguments& arguments) {
  const LoadOptions options = BenchOptions(arguments);
  const std::filesystem::path path = LocateModel(arguments);
  const Stopwatch stopwatch;
  const Model model = Must(Model::Load(path, options));
  Report report = Measure(model, arguments, stopwatch.seconds());
  if (arguments.bench.profile) AddProfiles(model, arguments.bench, report);
  Print(arguments.json ? Json::Object(report.fields).Line() : report.text);
}

}  // namespace isofuse::tools::cli
