#include "engine/c_api/options.h"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace isofuse::c_api {
namespace {

constexpr size_t kMaxStructBytes = 4096;

// The caller's struct may be of an earlier version, which is shorter, or of a later one, which is
// fine as long as it leaves its new fields at zero. Padding may hold anything, so a released struct
// grows only past its end.
template <typename Options>
Options ReadSized(const Options* given) {
  Options options = {};
  if (given == nullptr) return options;
  if (given->size < sizeof(given->size) || given->size > kMaxStructBytes) {
    throw Error(ErrorCode::kInvalidInput, "the options' size must be set to their sizeof");
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos) {
    throw Error(ErrorCode::kUnsupported,
                std::string("the options set a field that is newer than isofuse ") + Version());
  }
  std::memcpy(&options, given, std::min(bytes.size(), sizeof(Options)));
  return options;
}

std::string TextOr(const char* text, const char* absent = "") {
  return text != nullptr ? text : absent;
}

std::stop_token TokenOf(const isofuse_stop* stop) {
  return stop != nullptr ? stop->source.get_token() : std::stop_token();
}

// Of the fields that embedding and reranking share.
template <typename Options>
Options RetrievalOptionsOf(const auto& c) {
  Options options;
  if (c.prompt != nullptr) options.prompt = c.prompt;
  options.truncate = c.truncate;
  options.stop_token = TokenOf(c.stop);
  if (c.on_progress != nullptr) {
    options.on_progress = [c](size_t done) { c.on_progress(c.user_data, done); };
  }
  return options;
}

}  // namespace

LoadOptions Convert(const isofuse_load_options* given) {
  const isofuse_load_options c = ReadSized(given);
  LoadOptions options{.backend = TextOr(c.backend, "auto"),
                      .device = c.device,
                      .threads = c.threads,
                      .context = c.context,
                      .cache_tokens = c.cache_tokens,
                      .prefill_chunk = c.prefill_chunk,
                      .share_prefixes = !c.no_prefix_sharing,
                      .fusion = !c.no_fusion,
                      .kv_cache = TextOr(c.kv_cache, "f16"),
                      .long_rope = c.long_rope,
                      .lora = TextOr(c.lora),
                      .draft = TextOr(c.draft),
                      .device_memory = c.device_memory,
                      .memory_budget = c.memory_budget,
                      .stop_token = TokenOf(c.stop)};
  options.device_settings = TextOr(c.device_settings);
  options.portable = c.portable;
  if (c.on_progress != nullptr) {
    options.on_progress = [c](double fraction) { c.on_progress(c.user_data, fraction); };
  }
  if (c.on_log != nullptr) {
    options.on_log = [c](LogLevel level, const std::string& message) {
      c.on_log(c.user_data, level == LogLevel::kWarning, message.c_str());
    };
  }
  return options;
}

Message Convert(const isofuse_message& given) {
  return {Required(given.role, "a message's role"), TextOr(given.content),
          TextOr(given.fields_json)};
}

ChatOptions Convert(const isofuse_chat_options* given) {
  const isofuse_chat_options c = ReadSized(given);
  ChatOptions options{.system = TextOr(c.system),
                      .format = {TextOr(c.chat_template), TextOr(c.tools_json),
                                 TextOr(c.arguments_json), c.parse_special_tokens, TextOr(c.date)}};
  options.cache_scope = TextOr(c.cache_scope);
  for (const isofuse_message& message : Array(c.history, c.history_count, "history")) {
    options.history.push_back(Convert(message));
  }
  return options;
}

SessionOptions Convert(const isofuse_session_options* given) {
  return {.cache_scope = TextOr(ReadSized(given).cache_scope)};
}

GenerateOptions Convert(const isofuse_generate_options* given) {
  const isofuse_generate_options c = ReadSized(given);
  GenerateOptions options{.seed = c.seed,
                          .presence_penalty = c.presence_penalty,
                          .frequency_penalty = c.frequency_penalty,
                          .json_schema = TextOr(c.json_schema),
                          .ignore_end_tokens = c.ignore_end_tokens,
                          .top_logprobs = c.top_logprobs,
                          .speculate = c.speculate,
                          .stop_token = TokenOf(c.stop)};
  if (c.max_tokens != 0) options.max_tokens = c.max_tokens;
  if (c.repetition_penalty != 0) options.repetition_penalty = c.repetition_penalty;
  options.ignore_model_settings = c.ignore_model_settings;
  options.regex = TextOr(c.regex);
  options.tool_choice = TextOr(c.tool_choice, "auto");
  options.parallel_tool_calls = !c.no_parallel_tool_calls;
  if (c.limit_reasoning || c.reasoning_budget != 0) options.reasoning_budget = c.reasoning_budget;
  if (c.own_sampling) {
    options.temperature = c.temperature;
    options.top_k = c.top_k;
    options.top_p = c.top_p == 0 ? 1 : c.top_p;
    options.min_p = c.min_p;
  } else if (c.temperature != 0 || c.top_k != 0 || c.top_p != 0 || c.min_p != 0) {
    throw Error(ErrorCode::kInvalidInput, "temperature, top_k, top_p and min_p need own_sampling");
  }
  for (const auto& [token, bias] : Array(c.biases, c.bias_count, "biases")) {
    options.logit_bias[token] = bias;
  }
  for (const char* text : Array(c.stop_texts, c.stop_text_count, "stop_texts")) {
    options.stop.emplace_back(Required(text, "a stop text"));
  }
  return options;
}

EmbedOptions Convert(const isofuse_embed_options* given) {
  const isofuse_embed_options c = ReadSized(given);
  auto options = RetrievalOptionsOf<EmbedOptions>(c);
  options.prompt_name = TextOr(c.prompt_name);
  if (c.normalize != 0) options.normalize = c.normalize > 0;
  options.dimensions = c.dimensions;
  return options;
}

RerankOptions Convert(const isofuse_rerank_options* given) {
  return RetrievalOptionsOf<RerankOptions>(ReadSized(given));
}

TranscribeOptions Convert(const isofuse_transcribe_options* given) {
  const isofuse_transcribe_options c = ReadSized(given);
  TranscribeOptions options{.language = TextOr(c.language),
                            .translate = c.translate,
                            .timestamps = !c.no_timestamps,
                            .skip_silence = !c.keep_silence,
                            .max_tokens = c.max_tokens,
                            .stop_token = TokenOf(c.stop)};
  if (c.on_progress != nullptr) {
    options.on_progress = [c](double fraction) { c.on_progress(c.user_data, fraction); };
  }
  if (c.on_segment != nullptr) {
    options.on_segment = [c](const Segment& segment) {
      c.on_segment(c.user_data, segment.start, segment.end, segment.text.c_str());
    };
  }
  return options;
}

}  // namespace isofuse::c_api
