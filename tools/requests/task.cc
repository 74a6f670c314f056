#include "tools/requests/task.h"

#include "tools/common/failure.h"

namespace isofuse::tools {
namespace {

std::string SchemaOf(const Field& response_format) {
  const Document& type = Member(response_format.value, "type");
  if (type == "text") return "";
  if (type == "json_object" && Member(response_format.value, "schema").is_null()) {
    return R"({"type": "object"})";
  }
  const Document& schema = type == "json_object"
                               ? Member(response_format.value, "schema")
                               : Member(Member(response_format.value, "json_schema"), "schema");
  Require((type == "json_object" || type == "json_schema") && !schema.is_null(),
          response_format.name,
          R"(of the type "text", "json_object", or "json_schema" with a "json_schema"."schema")");
  return schema.dump();
}

std::string ToolChoiceOf(const Field& field) {
  const Document& choice =
      field.value.is_object() ? Member(Member(field.value, "function"), "name") : field.value;
  Require(choice.is_string(), field.name,
          R"("auto", "required", "none" or {"type": "function", "function": {"name": ...}})");
  return choice;
}

}  // namespace

GenerateOptions Task::OptionsOf(int sample, const ChatPrompt& prompt) const {
  GenerateOptions own = options;
  own.seed += sample;
  own.reply_format = prompt.reply_format;
  return own;
}

bool ReadSampling(const Field& field, Task& task) {
  GenerateOptions& options = task.options;
  if (field.Is("n", task.samples)) {
    Require(task.samples >= 1 && task.samples <= kMaxSamples, field.name, "from 1 to 128");
  } else if (field.name == "seed" && field.value.is_number_integer()) {
    options.seed = field.value.get<uint64_t>();  // OpenAI's are signed.
  } else if (field.name == "top_k" && field.value == -1) {
    options.top_k = 0;
  } else if (field.name == "json_schema") {
    options.json_schema = field.value.dump();
  } else if (field.name == "response_format") {
    options.json_schema = SchemaOf(field);
  } else {
    return field.Is("max_tokens", options.max_tokens) ||
           field.Is("max_completion_tokens", options.max_tokens) ||
           field.Is("temperature", options.temperature) || field.Is("top_k", options.top_k) ||
           field.Is("top_p", options.top_p) || field.Is("min_p", options.min_p) ||
           field.Is("seed", options.seed) || field.Is("stop", options.stop) ||
           field.Is("ignore_eos", options.ignore_end_tokens) ||
           field.Is("logit_bias", options.logit_bias) ||
           field.Is("repetition_penalty", options.repetition_penalty) ||
           field.Is("presence_penalty", options.presence_penalty) ||
           field.Is("frequency_penalty", options.frequency_penalty) ||
           field.Is("regex", options.regex);
  }
  return true;
}

bool ReadChatSetting(const Field& field, Task& task) {
  if (field.name == "tools") {
    Require(field.value.is_array(), field.name, "an array");
    task.format.tools_json = field.value.empty() ? "" : field.value.dump();
  } else if (field.name == "template_arguments" || field.name == "chat_template_kwargs") {
    Require(field.value.is_object(), field.name, "an object");
    task.format.arguments_json = field.value.dump();
  } else if (field.name == "tool_choice") {
    task.options.tool_choice = ToolChoiceOf(field);
  } else {
    return field.Is("parallel_tool_calls", task.options.parallel_tool_calls) ||
           field.Is("reasoning_budget", task.options.reasoning_budget) ||
           field.Is("continue_final_message", task.continues) || field.Is("date", task.format.date);
  }
  return true;
}

Json ToolCallsJson(const std::vector<ToolCall>& calls, bool streamed) {
  return Json::Array(calls, [&](const ToolCall& call) {
    Json::Fields fields = {
        {"id", call.id},
        {"type", std::string("function")},
        {"function", Json::Object({{"name", call.name}, {"arguments", call.arguments_json}})}};
    if (streamed) fields.emplace_back("index", &call - calls.data());
    return Json::Object(fields);
  });
}

void AddSpeculation(const Speculation& speculation, Json::Fields& fields) {
  fields.emplace_back("drafted", speculation.drafted);
  fields.emplace_back("accepted", speculation.accepted);
  if (speculation.rounds == 0) return;
  fields.emplace_back("rounds", speculation.rounds);
  fields.emplace_back("round_seconds", speculation.round_seconds());
}

}  // namespace isofuse::tools
