#include "engine/load/blueprint.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "backends/registry/registry.h"
#include "engine/base/errors.h"
#include "engine/base/internals.h"
#include "engine/load/backend_choice.h"
#include "engine/load/draft.h"
#include "engine/load/heads.h"
#include "engine/load/memory.h"
#include "engine/load/reports.h"
#include "engine/text/text_codec_impl.h"
#include "graph/arithmetic.h"
#include "graph/plan/reductions.h"
#include "graph/traffic.h"

namespace isofuse {
namespace {

// The default context is the first, and grows toward the second where memory is to spare.
constexpr int kDefaultContext = 8192;
constexpr int kLongestDefaultContext = 131072;
constexpr int kGpuPrefillChunk = 2048;
constexpr int kCpuPrefillChunk = 512;
constexpr int kGpuEncoderChunk = 4096;  // Encoders are small, and nobody decodes beside them.
constexpr int kUsualOutputs = 64;
// The default cache for sequences that each keep a whole encoding, however few tokens they have.
constexpr int kEncodedSequences = 4;
constexpr size_t kArenaBudget = size_t{256} << 20;
constexpr int kMaxOption = 1 << 30;  // Keeps arithmetic on positions within an int.

absl::Status CheckRanges(const LoadOptions& options) {
  for (const auto& [name, value] : {std::pair{"threads", options.threads},
                                    {"context", options.context},
                                    {"cache_tokens", options.cache_tokens},
                                    {"prefill_chunk", options.prefill_chunk}}) {
    if (value < 0 || value > kMaxOption) {
      return Invalid(name, " must be from 0 to ", kMaxOption, ", not ", value);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<GraphOptions> GraphOptionsOf(const LoadOptions& options) {
  if (options.kv_cache != "f16" && options.kv_cache != "q8_0") {
    return Invalid("kv_cache must be f16 or q8_0, not '", options.kv_cache, "'");
  }
  return GraphOptions{options.kv_cache == "f16" ? Format::kF16 : Format::kQ8_0, options.long_rope};
}

absl::StatusOr<int> ChooseContext(const ModelDescription& model, const LoadOptions& options,
                                  int most_by_default) {
  const int cache = options.cache_tokens > 0 ? options.cache_tokens : kMaxOption;
  if (options.context == 0) {
    return std::min({model.trained_context, model.max_context, most_by_default, cache});
  }
  if (options.context > cache) {
    return Invalid("a cache of ", cache, " tokens cannot hold a context of ", options.context);
  }
  return options.context;
}

// An encoder's matrices are narrow, so many threads need many tokens to share.
int CpuEncoderChunk(int threads) {
  constexpr int64_t kTokensPerThread = 128;
  const int64_t cores = threads > 0 ? threads : std::thread::hardware_concurrency();
  return static_cast<int>(
      std::clamp<int64_t>(kTokensPerThread * cores, kCpuPrefillChunk, 4 * kCpuPrefillChunk));
}

// A step holds any one text whole. The cache serves one step, in which each text starts a page.
absl::StatusOr<Plan> PlanEncoder(const Graph& graph, bool on_cpu, const LoadOptions& options) {
  int chunk = options.prefill_chunk;
  if (chunk == 0) chunk = on_cpu ? CpuEncoderChunk(options.threads) : kGpuEncoderChunk;
  const int pages = options.cache_tokens > 0 ? CeilDiv(options.cache_tokens, kPageTokens)
                                             : std::max(2 * CeilDiv(chunk, kPageTokens),
                                                        CeilDiv(graph.context, kPageTokens));
  for (chunk = std::min<int64_t>(chunk, int64_t{pages} * kPageTokens);; chunk /= 2) {
    const int tokens = std::max(chunk, graph.context);
    ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, {tokens, std::min(tokens, kUsualOutputs), pages}));
    if (plan.arena_bytes <= kArenaBudget || tokens == graph.context) return plan;
  }
}

// Each sequence of a step takes a row of logits. That memory is spent only where the cache is meant
// for many sequences, or where prefill needs as much anyway.
absl::StatusOr<Plan> WithMoreOutputs(Plan plan, bool for_many) {
  Limits limits = plan.limits;
  limits.outputs = std::min({limits.tokens, limits.pages, kMostSequences});
  if (limits.outputs <= plan.limits.outputs) return plan;
  ASSIGN_OR_RETURN(Plan wider, MakePlan(plan.graph, limits));
  return for_many || wider.arena_bytes <= plan.arena_bytes ? std::move(wider) : std::move(plan);
}

// Plans for the largest steps whose activations fit the budget.
absl::StatusOr<Plan> PlanWithinBudget(const Graph& graph, const DeviceDescription& device,
                                      const LoadOptions& options) {
  if (graph.bidirectional) return PlanEncoder(graph, device.backend == "cpu", options);
  const auto lasts = [](const Value& value) { return value.shape.cache.lasting; };
  const int sequences =
      options.cache_tokens == 0 && std::ranges::any_of(graph.values, lasts) ? kEncodedSequences : 1;
  const int pages = std::max(CeilDiv(options.cache_tokens, kPageTokens),
                             sequences * CeilDiv(graph.context, kPageTokens));
  // An encoder takes what it takes, and the tokens' values share its room.
  ASSIGN_OR_RETURN(const Plan least, MakePlan(graph, {1, 1, pages}));
  const size_t budget = std::max(kArenaBudget, least.arena_bytes + kArenaBudget / 8);
  int chunk = options.prefill_chunk;
  if (chunk == 0) chunk = device.backend == "cpu" ? kCpuPrefillChunk : kGpuPrefillChunk;
  for (int tokens = std::min(chunk, pages * kPageTokens);; tokens /= 2) {
    ASSIGN_OR_RETURN(Plan plan, MakePlan(graph, {tokens, std::min(tokens, kUsualOutputs), pages}));
    if (plan.arena_bytes <= budget || tokens == 1) {
      return WithMoreOutputs(std::move(plan), options.cache_tokens > options.context);
    }
  }
}

size_t WeightBytesPerToken(const Graph& unfused) {
  size_t bytes = 0;
  for (const Op& op : unfused.ops) {
    if (unfused.rows(Graph::Domain(op)).fixed == 0)
      bytes += WeightBytesRead(unfused, op, /*tokens=*/1);
  }
  return bytes;
}

// Of the groups that grow with the context.
size_t BytesPerPosition(const Plan& plan) {
  size_t bytes = 0;
  for (const StateGroup& group : plan.groups) {
    const bool of_tokens = group.kind != StateGroup::Kind::kCheckpointed && group.fixed_rows == 0;
    if (of_tokens && group.pages == plan.limits.pages) bytes += group.page_bytes / kPageTokens;
  }
  return bytes;
}

absl::Status DescribeRetrieval(const RetrievalSettings& settings, const Graph& graph,
                               ModelInfo& info) {
  const int columns = graph.columns(graph.outputs.front());
  const Verdict verdict = settings.verdict.value_or(Verdict());
  for (const int column : {verdict.yes, verdict.no.value_or(0)}) {
    if (column < 0 || column >= columns)
      return Invalid("the reranker's token ", column, " is outside the model's ", columns);
  }
  info.generates = settings.ending == Ending::kLogits;
  info.reranks = settings.ending != Ending::kStates;
  if (info.reranks) return absl::OkStatus();
  info.embedding_size = settings.dimensions > 0 ? std::min(settings.dimensions, columns) : columns;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TokenId>> ReadEndTokens(const ModelFiles& files,
                                                   const Result<TextCodec>& codec) {
  return files.ReadEndTokens(codec ? &Internals::Of(*codec)->tokenizer : nullptr);
}

absl::Status OpenChosenBackend(const ModelDescription& model, const LoadOptions& options,
                               const BackendHooks& hooks, Blueprint& blueprint) {
  BackendOptions wanted = {options.backend, options.device,          options.threads,
                           hooks,           options.device_settings, options.portable};
  if (options.backend == "auto") {
    BackendChoice choice =
        ChooseBackend(blueprint.unfused, std::min(model.trained_context, kDefaultContext), wanted);
    wanted.name = choice.name;
    blueprint.passed_over = std::move(choice.passed_over);
  }
  ASSIGN_OR_RETURN(blueprint.backend, OpenBackend(wanted));
  ASSIGN_OR_RETURN(blueprint.room, blueprint.backend->FreeMemory());
  return absl::OkStatus();
}

// All that follows from the unfused graph, and so from its context.
absl::Status PlanUnfused(const LoadOptions& options, Blueprint& blueprint) {
  const Backend& backend = *blueprint.backend;
  ASSIGN_OR_RETURN(FusedGraph fused,
                   FuseOn(backend, blueprint.unfused, options.fusion, options.disabled_rules));
  blueprint.rules = std::move(fused.rules);
  ASSIGN_OR_RETURN(blueprint.plan, PlanWithinBudget(fused.graph, backend.device(), options));
  return absl::OkStatus();
}

void DescribePlan(const Plan& plan, ModelInfo& info) {
  info.context = plan.graph.context;
  info.cache_tokens = plan.limits.pages * kPageTokens;
  info.prefill_chunk = plan.limits.tokens;
  info.step_sequences = plan.limits.outputs;
  info.kv_bytes_per_position = BytesPerPosition(plan);
  info.working_bytes = plan.arena_bytes;
}

}  // namespace

absl::StatusOr<Blueprint> MakeBlueprint(const ModelFiles& base, const LoadOptions& options,
                                        const BackendHooks& hooks) {
  RETURN_IF_ERROR(CheckRanges(options));
  ASSIGN_OR_RETURN(const ModelFiles files,
                   options.lora.empty() ? base : base.WithAdapter(options.lora));
  ASSIGN_OR_RETURN(const GraphOptions graph_options, GraphOptionsOf(options));
  ASSIGN_OR_RETURN(const ModelDescription model, files.Describe(graph_options));
  ASSIGN_OR_RETURN(const int context, ChooseContext(model, options, kDefaultContext));
  ASSIGN_OR_RETURN(const int longest, ChooseContext(model, options, kLongestDefaultContext));

  // If a later member throws, GCC 12 destroys one in bare braces, or left out, twice.
  Blueprint blueprint{.unfused = Graph(),
                      .plan = Plan(),
                      .retrieval = std::nullopt,
                      .codec = ToResult(LoadTextCodec(files)),
                      .draft = nullptr,
                      .unfused_with_heads = std::nullopt,
                      .fused_without_heads = std::nullopt,
                      .heads_failure = absl::OkStatus()};
  ASSIGN_OR_RETURN(blueprint.sampling, files.ReadSamplingDefaults());
  ASSIGN_OR_RETURN(blueprint.unfused, files.BuildGraph(context, graph_options));
  RETURN_IF_ERROR(OpenChosenBackend(model, options, hooks, blueprint));
  blueprint.info = {.architecture = model.family,
                    .device = ToDevice(blueprint.backend->device()),
                    .vocabulary_size = model.vocabulary,
                    .trained_context = model.trained_context,
                    .parameters = model.parameters,
                    .weight_bytes = model.weight_bytes,
                    .weight_bytes_per_token = WeightBytesPerToken(blueprint.unfused)};
  ASSIGN_OR_RETURN(blueprint.info.end_tokens, ReadEndTokens(files, blueprint.codec));
  blueprint.retrieval = model.retrieval;
  blueprint.retrieval_context = context;
  if (model.retrieval)
    RETURN_IF_ERROR(DescribeRetrieval(*model.retrieval, blueprint.unfused, blueprint.info));

  const auto plan = [&](int positions) -> absl::Status {
    if (positions != blueprint.unfused.context) {
      ASSIGN_OR_RETURN(blueprint.unfused, files.BuildGraph(positions, graph_options));
    }
    RETURN_IF_ERROR(PlanUnfused(options, blueprint));
    RETURN_IF_ERROR(PlanHeads(files, model, graph_options, options, blueprint));
    DescribePlan(blueprint.plan, blueprint.info);
    ASSIGN_OR_RETURN(blueprint.draft, MakeDraftBlueprint(blueprint, options, hooks));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(plan(context));
  if (blueprint.info.generates) RETURN_IF_ERROR(GrowContext(blueprint, longest, options, plan));
  RETURN_IF_ERROR(PlaceWeights(blueprint, options));
  return blueprint;
}

absl::StatusOr<FusedGraph> FuseOn(const Backend& backend, Graph plain, bool fusion,
                                  const std::vector<std::string>& disabled) {
  const auto supports = [&](const Graph& graph, const Op& op) {
    return backend.Supports(graph, op);
  };
  return Fuse(std::move(plain), supports, fusion ? disabled : FusionRuleNames());
}

}  // namespace isofuse
