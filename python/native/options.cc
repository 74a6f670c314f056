#include "python/native/options.h"

namespace isofuse::python {
namespace {

class Keywords {
 public:
  explicit Keywords(const nb::dict& given) { unread_.update(given); }

  template <typename T>
  Keywords& Read(const char* name, T& field) {
    const nb::object value = unread_.attr("pop")(name, nb::none());
    if (!value.is_none() && !nb::try_cast(value, field)) {
      nb::raise_type_error("%s cannot be %s", name, nb::repr(value).c_str());
    }
    return *this;
  }

  void RefuseOthers() const {
    if (unread_.size() == 0) return;
    nb::raise_type_error("unexpected keyword argument %s", nb::repr(unread_.keys()[0]).c_str());
  }

 private:
  nb::dict unread_;
};

void LogToPython(LogLevel level, const std::string& message) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object logger = nb::module_::import_("logging").attr("getLogger")("isofuse");
    logger.attr(level == LogLevel::kWarning ? "warning" : "info")(message);
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("isofuse's log");
  }
}

}  // namespace

std::vector<Message> ToMessages(const std::vector<MessageParts>& parts) {
  std::vector<Message> messages;
  for (const auto& [role, content, fields] : parts) messages.push_back({role, content, fields});
  return messages;
}

LoadOptions ToLoadOptions(const nb::dict& keywords) {
  LoadOptions options = {.on_log = LogToPython};
  Keywords(keywords)
      .Read("backend", options.backend)
      .Read("device", options.device)
      .Read("threads", options.threads)
      .Read("context", options.context)
      .Read("cache_tokens", options.cache_tokens)
      .Read("prefill_chunk", options.prefill_chunk)
      .Read("share_prefixes", options.share_prefixes)
      .Read("fusion", options.fusion)
      .Read("disabled_rules", options.disabled_rules)
      .Read("device_settings", options.device_settings)
      .Read("portable", options.portable)
      .Read("kv_cache", options.kv_cache)
      .Read("long_rope", options.long_rope)
      .Read("lora", options.lora)
      .Read("draft", options.draft)
      .Read("device_memory", options.device_memory)
      .Read("memory_budget", options.memory_budget)
      .RefuseOthers();
  return options;
}

GenerateOptions ToGenerateOptions(const nb::dict& keywords) {
  GenerateOptions options;
  Keywords(keywords)
      .Read("max_tokens", options.max_tokens)
      .Read("temperature", options.temperature)
      .Read("top_k", options.top_k)
      .Read("top_p", options.top_p)
      .Read("min_p", options.min_p)
      .Read("seed", options.seed)
      .Read("logit_bias", options.logit_bias)
      .Read("repetition_penalty", options.repetition_penalty)
      .Read("presence_penalty", options.presence_penalty)
      .Read("frequency_penalty", options.frequency_penalty)
      .Read("schema", options.json_schema)
      .Read("regex", options.regex)
      .Read("stop", options.stop)
      .Read("ignore_end_tokens", options.ignore_end_tokens)
      .Read("top_logprobs", options.top_logprobs)
      .Read("speculate", options.speculate)
      .Read("ignore_model_settings", options.ignore_model_settings)
      .Read("tool_choice", options.tool_choice)
      .Read("parallel_tool_calls", options.parallel_tool_calls)
      .Read("reasoning_budget", options.reasoning_budget)
      .RefuseOthers();
  return options;
}

ChatFormat ToChatFormat(const nb::dict& keywords) {
  ChatFormat format;
  Keywords(keywords)
      .Read("chat_template", format.chat_template)
      .Read("tools", format.tools_json)
      .Read("template_arguments", format.arguments_json)
      .Read("parse_special_tokens", format.parse_special_tokens)
      .Read("date", format.date)
      .RefuseOthers();
  return format;
}

EmbedOptions ToEmbedOptions(const nb::dict& keywords) {
  EmbedOptions options;
  Keywords(keywords)
      .Read("prompt", options.prompt)
      .Read("prompt_name", options.prompt_name)
      .Read("normalize", options.normalize)
      .Read("dimensions", options.dimensions)
      .Read("truncate", options.truncate)
      .RefuseOthers();
  return options;
}

RerankOptions ToRerankOptions(const nb::dict& keywords) {
  RerankOptions options;
  Keywords(keywords)
      .Read("prompt", options.prompt)
      .Read("truncate", options.truncate)
      .RefuseOthers();
  return options;
}

TranscribeOptions ToTranscribeOptions(const nb::dict& keywords) {
  TranscribeOptions options;
  Keywords(keywords)
      .Read("language", options.language)
      .Read("translate", options.translate)
      .Read("timestamps", options.timestamps)
      .Read("skip_silence", options.skip_silence)
      .Read("max_tokens", options.max_tokens)
      .RefuseOthers();
  return options;
}

}  // namespace isofuse::python
