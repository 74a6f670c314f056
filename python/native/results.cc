#include "python/native/results.h"

namespace isofuse::python {
namespace {

using nb::literals::operator""_a;

nb::dict Dict(auto&&... keywords) {
  return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(
      std::forward<decltype(keywords)>(keywords)...));
}

}  // namespace

nb::dict Fields(const Completion& completion) {
  nb::list tokens;
  nb::list top_logprobs;
  for (const ScoredToken& token : completion.tokens) {
    tokens.append(token.id);
    if (token.top.empty()) continue;
    nb::dict top;
    for (const auto& [id, logprob] : token.top) top[nb::int_(id)] = logprob;
    top_logprobs.append(top);
  }
  nb::list calls;
  for (const ToolCall& call : completion.tool_calls) {
    calls.append(nb::make_tuple(call.id, call.name, call.arguments_json));
  }
  return Dict("text"_a = completion.text, "content"_a = completion.content,
              "reasoning"_a = completion.reasoning, "tool_calls"_a = calls,
              "finish_reason"_a = ToString(completion.finish_reason), "tokens"_a = tokens,
              "logprobs"_a = Logprobs(completion.tokens), "top_logprobs"_a = top_logprobs,
              "drafted"_a = completion.speculation.drafted,
              "accepted"_a = completion.speculation.accepted,
              "round_seconds"_a = completion.speculation.round_seconds());
}

nb::dict Fields(const Device& device) {
  return Dict("backend"_a = device.backend, "index"_a = device.index, "name"_a = device.name,
              "memory_bytes"_a = device.memory_bytes, "details"_a = device.details);
}

nb::dict Fields(const ModelInfo& info) {
  return Dict("architecture"_a = info.architecture, "device"_a = Fields(info.device),
              "vocabulary_size"_a = info.vocabulary_size, "end_tokens"_a = info.end_tokens,
              "trained_context"_a = info.trained_context, "context"_a = info.context,
              "cache_tokens"_a = info.cache_tokens, "prefill_chunk"_a = info.prefill_chunk,
              "parameters"_a = info.parameters, "weight_bytes"_a = info.weight_bytes,
              "generates"_a = info.generates, "reranks"_a = info.reranks,
              "embedding_size"_a = info.embedding_size, "placement"_a = info.placement,
              "step_sequences"_a = info.step_sequences);
}

nb::dict Fields(const ModelStatistics& statistics) {
  return Dict("steps"_a = statistics.steps, "computed_tokens"_a = statistics.computed_tokens,
              "shared_tokens"_a = statistics.shared_tokens, "evictions"_a = statistics.evictions,
              "drafted_tokens"_a = statistics.drafted_tokens,
              "accepted_tokens"_a = statistics.accepted_tokens,
              "cache_tokens_in_use"_a = statistics.cache_tokens_in_use,
              "peak_device_bytes"_a = statistics.peak_device_bytes,
              "fetched_bytes"_a = statistics.fetched_bytes);
}

nb::dict Fields(const Transcript& transcript) {
  nb::list segments;
  for (const Segment& segment : transcript.segments) {
    segments.append(Dict("start"_a = segment.start, "end"_a = segment.end, "text"_a = segment.text,
                         "tokens"_a = segment.tokens));
  }
  return Dict("text"_a = transcript.text, "language"_a = transcript.language,
              "segments"_a = segments);
}

nb::object ToArray(std::vector<float> values) {
  using Floats = std::vector<float>;
  auto* held = new Floats(std::move(values));
  const nb::capsule owner(held, [](void* floats) noexcept { delete static_cast<Floats*>(floats); });
  return nb::ndarray<nb::numpy, float>(held->data(), {held->size()}, owner).cast();
}

std::vector<float> Logprobs(std::span<const ScoredToken> tokens) {
  std::vector<float> logprobs;
  for (const ScoredToken& token : tokens) logprobs.push_back(token.logprob);
  return logprobs;
}

}  // namespace isofuse::python
