#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "isofuse/model.h"
#include "tools/server/admission.h"

namespace isofuse::tools::server {

// Counts, which any thread may add to.
class Metrics {
 public:
  void CountRequest(const std::string& path, int status);
  void CountTokens(size_t prompt, size_t generated);
  void CountFirstToken(double seconds);

  // In Prometheus's text format.
  std::string Report(Admission::Load load, const ModelStatistics& model) const;

 private:
  static constexpr std::array kBounds = {0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> requests_;
  int64_t prompt_tokens_ = 0;
  int64_t generated_tokens_ = 0;
  std::array<int64_t, kBounds.size()> first_tokens_within_{};
  int64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace isofuse::tools::server
