#include "tools/server/metrics.h"

#include "absl/strings/str_format.h"

namespace isofuse::tools::server {

void Metrics::CountRequest(const std::string& path, int status) {
  const std::lock_guard lock(mutex_);
  ++requests_[{path, status}];
}

void Metrics::CountTokens(size_t prompt, size_t generated) {
  const std::lock_guard lock(mutex_);
  prompt_tokens_ += static_cast<int64_t>(prompt);
  generated_tokens_ += static_cast<int64_t>(generated);
}

void Metrics::CountFirstToken(double seconds) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < kBounds.size(); ++i) {
    if (seconds <= kBounds[i]) ++first_tokens_within_[i];
  }
  ++first_tokens_;
  first_token_seconds_ += seconds;
}

std::string Metrics::Report(Admission::Load load, const ModelStatistics& model) const {
  std::string text;
  std::string family;
  const auto begin = [&](const char* name, const char* type, const char* help) {
    family = std::string("isofuse_") + name;
    absl::StrAppendFormat(&text, "# HELP %s %s\n# TYPE %s %s\n", family, help, family, type);
  };
  const auto add = [&](const std::string& suffix, auto value) {
    text += family + suffix + " " + std::to_string(value) + "\n";
  };
  const auto single = [&](const char* name, int64_t value, const char* help) {
    begin(name, std::string_view(name).ends_with("_total") ? "counter" : "gauge", help);
    add("", value);
  };

  const std::lock_guard lock(mutex_);
  begin("requests_total", "counter", "Requests that have ended.");
  for (const auto& [key, count] : requests_) {
    add(absl::StrFormat(R"({path="%s",status="%d"})", key.first, key.second), count);
  }
  single("requests_waiting", load.waiting, "Requests that have not begun to run.");
  single("sequences_running", load.running, "Sequences that are being computed.");
  single("prompt_tokens_total", prompt_tokens_, "Tokens in prompts.");
  single("generated_tokens_total", generated_tokens_, "Tokens in replies.");
  single("shared_tokens_total", model.shared_tokens, "Tokens that the cache already held.");
  single("steps_total", model.steps, "Runs of the model.");
  single("drafted_tokens_total", model.drafted_tokens, "Guesses that were checked.");
  single("accepted_tokens_total", model.accepted_tokens, "Guesses that were right.");
  single("evictions_total", model.evictions, "Times that a sequence gave up its cache.");
  single("cache_tokens_in_use", model.cache_tokens_in_use, "The cache that sequences hold.");
  begin("first_token_seconds", "histogram", "From a request's arrival to its first token.");
  for (size_t i = 0; i < kBounds.size(); ++i) {
    add(absl::StrFormat(R"(_bucket{le="%g"})", kBounds[i]), first_tokens_within_[i]);
  }
  add(R"(_bucket{le="+Inf"})", first_tokens_);
  add("_sum", first_token_seconds_);
  add("_count", first_tokens_);
  return text;
}

}  // namespace isofuse::tools::server
