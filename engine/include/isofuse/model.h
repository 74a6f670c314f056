#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "isofuse/chat.h"
#include "isofuse/devices.h"
#include "isofuse/generation.h"
#include "isofuse/result.h"
#include "isofuse/retrieval.h"
#include "isofuse/session.h"
#include "isofuse/text_codec.h"

namespace isofuse {

// How much a line of the log matters. Failures are not logged, but returned.
enum class LogLevel : uint8_t { kInfo, kWarning };

// Where and how a model runs. Only the back end, the kind of device, `portable`, fusion,
// `kv_cache`, `long_rope` and `lora` can change a bit of any result.
struct LoadOptions {
  // One of Backends(), or "auto" for the best for this model, by the devices' kinds and total
  // memory. There is no other fallback.
  std::string backend = "auto";
  // Which of the back end's devices.
  int device = 0;
  // For the CPU back end. 0: one for each core that the process may use.
  int threads = 0;
  // The most tokens in a session. 0: as many as the model was trained for. Beyond 8192 and up to
  // 131072, only as far as memory is to spare: see docs/memory.md.
  int context = 0;
  // The size of the KV cache that all sessions share; at least the context, which 0 stands for.
  // When it is full, sessions wait or are computed again. A speech model's default is four
  // contexts, for as many transcriptions at once. Setting it above `context` also makes room for
  // the logits of 256 sequences in a step, in place of 64.
  int cache_tokens = 0;
  // The most tokens in one step. 0: 2048 on a GPU and 512 on the CPU. It is lowered as needed to
  // fit the cache and to keep working memory near 256 MB.
  int prefill_chunk = 0;
  // Whether sessions of one cache scope (see SessionOptions) or of one batch use the cache that
  // each other has filled for the same first tokens. Turn it off to time prefill.
  bool share_prefixes = true;
  // False runs the graph's plain ops.
  bool fusion = true;
  // Fusion rules to leave out, from FusionRules().
  std::vector<std::string> disabled_rules = {};
  // For Vulkan: overrides of its device table, such as "subgroup=64". See docs/vulkan.md.
  std::string device_settings = {};
  // Gives the CPU's bits on any device, so that neither the back end nor the device changes one.
  // An NVIDIA GPU then runs through Vulkan, and more slowly. See docs/arithmetic.md.
  bool portable = false;
  // How the KV cache stores numbers: "f16", or "q8_0" in 53% of the memory and less exactly.
  std::string kv_cache = "f16";
  // For a model with LongRoPE, such as Phi-3.5: whether to use its frequencies for long sequences.
  // They allow its whole context; those for short ones suit the context that it began with.
  bool long_rope = false;
  // A LoRA adapter: a PEFT folder or a GGUF file. See docs/adapters.md.
  std::filesystem::path lora = {};
  // What guesses tokens for the model to check, which changes only the speed: a smaller model with
  // the same vocabulary, an assistant, "mtp" for the draft heads in the model's own files, or
  // "off". Empty: its own heads, if it has any. See docs/speculation.md.
  std::filesystem::path draft = {};

  // The most bytes of the device to use, apart from its driver's own. 0: what is free. Weights that
  // a GPU cannot hold stay in host memory, which changes only the speed. See docs/memory.md.
  size_t device_memory = 0;
  // Loading fails, before it takes any, if Model::Estimate's total is more than this. 0: no limit.
  size_t memory_budget = 0;
  // Ends loading, from any thread, with ErrorCode::kCancelled.
  std::stop_token stop_token = {};
  // Called on the loading thread, with 0 first and 1 last.
  std::function<void(double fraction)> on_progress = {};
  // Gets a line on each thing that the model decides or has to do without. It is kept as long as
  // the model, and called on whichever thread calls that.
  std::function<void(LogLevel level, const std::string& message)> on_log = {};
};

// The memory that a model and its draft take, apart from the driver's own.
struct MemoryEstimate {
  // The sum of the next three, wherever they lie.
  size_t total_bytes() const { return weight_bytes + cache_bytes + working_bytes; }

  size_t weight_bytes = 0;   // Including tables that are computed at load.
  size_t cache_bytes = 0;    // Grows with ModelInfo::cache_tokens.
  size_t working_bytes = 0;  // In proportion to ModelInfo::prefill_chunk.

  // Where that goes, with a GPU's packing of weights and its scratch.
  size_t device_bytes = 0;
  size_t host_bytes = 0;          // Pinned, for the weights that a GPU cannot hold.
  size_t least_device_bytes = 0;  // The least LoadOptions::device_memory for this context.
};

// What was loaded, with the defaults of LoadOptions filled in.
struct ModelInfo {
  std::string architecture;           // Such as "llama".
  Device device;                      // Where it runs.
  int vocabulary_size = 0;            // Token ids are below this.
  std::vector<TokenId> end_tokens;    // Those that end generation.
  int trained_context = 0;            // The longest sequence that the model was made for.
  int context = 0;                    // The most tokens in a session.
  int cache_tokens = 0;               // Rounded up to whole pages.
  int prefill_chunk = 0;              // The most tokens in one step.
  int64_t parameters = 0;             // How many weights there are.
  size_t weight_bytes = 0;            // Their size, as the file stores them.
  size_t weight_bytes_per_token = 0;  // How much of that a decoding step reads.
  size_t kv_bytes_per_position = 0;   // The cache that each further token of context takes.
  size_t working_bytes = 0;           // The activations of the largest step.
  bool generates = true;              // Whether it has sessions and chats.
  bool reranks = false;               // Whether Model::Rerank works.
  int embedding_size = 0;             // The numbers in a vector; 0 unless Model::Embed works.
  std::string placement = {};         // One line on what went where; empty if all is on the device.
  int step_sequences = 0;             // The most sequences that generate in one step.
};

// Counts since the model was loaded, over all sessions.
struct ModelStatistics {
  int64_t steps = 0;             // Runs of the model, each on a batch of tokens.
  int64_t computed_tokens = 0;   // The tokens in those steps.
  int64_t shared_tokens = 0;     // Tokens not computed, since the cache held the same prefix.
  int64_t evictions = 0;         // Times that a session gave up its cache to another.
  int64_t drafted_tokens = 0;    // Guesses that speculation checked.
  int64_t accepted_tokens = 0;   // Those that were right.
  int cache_tokens_in_use = 0;   // The cache that sessions hold now, in whole pages.
  size_t peak_device_bytes = 0;  // The most device memory held at once.
  size_t fetched_bytes = 0;      // Weights that steps copied to the device from host memory.
};

// The step for Model::Profile. The default decodes one token.
struct ProfileOptions {
  int sequences = 1;  // Each has one row of logits computed.
  int tokens = 1;     // Of each sequence, in the step.
  int depth = 0;      // Tokens that each sequence has before the step.
};

// The sequence for Model::TimeRound.
struct RoundOptions {
  int guesses = 3;  // In each round. 0 times plain decoding.
  int tokens = 64;  // To generate.
  int depth = 0;    // Tokens before those.
};

// One kernel launch of a profiled step.
struct KernelTiming {
  std::string name;
  double seconds = 0;
  size_t bytes = 0;  // The weights and cache that it has to read.
};

// One choice of device settings that Model::Tune timed.
struct TuningTrial {
  std::string settings;  // As in LoadOptions::device_settings; empty for the defaults.
  double prefill_tokens_per_s = 0;
  double decode_tokens_per_s = 0;
  bool kept = false;
};

// One sequence of a batch.
struct Request {
  // The tokens to generate after.
  std::vector<TokenId> prompt = {};
  GenerateOptions options = {};
  // If set, this session gains the prompt and the completion. Otherwise the prompt stands alone.
  Session* session = nullptr;
  // As in SessionOptions, for a prompt that stands alone. Empty: the batch's own.
  std::string cache_scope = {};
};

// A model on a device. Copies are cheap and refer to the same one, which any number of threads may
// use at once. It is unloaded when its last copy, session, chat and reply are gone.
class ISOFUSE_API Model {
 public:
  struct ISOFUSE_PRIVATE Impl;

  // Gets a request's index and outcome.
  using BatchCallback = std::function<void(size_t index, const Result<Completion>& outcome)>;

  // Loads a GGUF file or a Hugging Face folder.
  static Result<Model> Load(const std::filesystem::path& path, const LoadOptions& options = {});

  // Loads the bytes of a GGUF file that is not split. They are used in place, so they have to stay
  // as they are until the model is unloaded.
  static Result<Model> LoadFromMemory(std::span<const std::byte> gguf,
                                      const LoadOptions& options = {});

  // What Load would take with these options. Reads no weights.
  static Result<MemoryEstimate> Estimate(const std::filesystem::path& path,
                                         const LoadOptions& options = {});

  // What was loaded.
  const ModelInfo& info() const;

  // The tokenizer and chat template. An error says why there is none; token ids work regardless.
  const Result<TextCodec>& codec() const;

  // Starts a conversation, which takes a vocabulary and a chat template.
  Result<Chat> StartChat(const ChatOptions& options = {}) const;

  // Starts an empty sequence.
  Result<Session> StartSession(const SessionOptions& options = {}) const;

  // Continue from a snapshot of the same model. One from another back end, device, build or fusion
  // setting opens too, and its tokens are computed again. A chat keeps its format, but for the
  // fields that `format` sets; a snapshot that holds only tokens is ErrorCode::kUnsupported for it.
  Result<Session> RestoreSession(const std::filesystem::path& path,
                                 const SessionOptions& options = {}) const;
  Result<Chat> RestoreChat(const std::filesystem::path& path, const ChatFormat& format = {},
                           const SessionOptions& options = {}) const;

  // Runs any number of requests in shared steps and gives their outcomes in the same order. One
  // that fails does not affect the others. `on_done` is called on this thread as each ends.
  std::vector<Result<Completion>> GenerateBatch(std::span<const Request> requests,
                                                const BatchCallback& on_done = {}) const;

  // A vector for each of any number of texts, whose bits do not depend on the others. A text that
  // cannot be used fails the call, with an error that gives its index.
  Result<Embeddings> Embed(std::span<const std::string> texts,
                           const EmbedOptions& options = {}) const;

  // Likewise for token ids, which are used as they are: without a prompt or truncation.
  Result<Embeddings> EmbedTokens(std::span<const std::vector<TokenId>> texts,
                                 const EmbedOptions& options = {}) const;

  // Scores each of any number of documents against `query`, likewise.
  Result<Relevance> Rerank(std::string_view query, std::span<const std::string> documents,
                           const RerankOptions& options = {}) const;

  // Stands for all that decides the bits: the weights, the options of loading and, unless the
  // device is portable, the back end, the kind of device and the build. The first call reads every
  // weight.
  Result<std::string> Fingerprint() const;

  // The counts so far.
  ModelStatistics statistics() const;

  // Runs one step and times each kernel that it launches, in order. Sessions wait meanwhile.
  Result<std::vector<KernelTiming>> Profile(const ProfileOptions& options = {}) const;

  // The median seconds in which one sequence gets guesses from the draft and has them checked,
  // whether or not they are right. ErrorCode::kUnsupported without a draft or draft heads.
  Result<double> TimeRound(const RoundOptions& options = {}) const;

  // Bytes a second in one long read of the device's memory: the yardstick for a profile.
  Result<double> MeasureBandwidth() const;

  // For Vulkan. Times prefill and decoding under the device settings that change no bit, and keeps
  // the best, also for later loads of models of this shape. Sessions wait meanwhile.
  Result<std::vector<TuningTrial>> Tune() const;

 private:
  friend struct Internals;
  explicit Model(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace isofuse
