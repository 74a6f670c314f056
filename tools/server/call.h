// The endpoints that run a model, and what each is given.
#pragma once

#include <string>

#include "isofuse/isofuse.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"
#include "tools/server/admission.h"
#include "tools/server/exchange.h"
#include "tools/server/metrics.h"

namespace isofuse::tools::server {

inline constexpr size_t kMaxJsonBytes = size_t{8} << 20;

struct Call {
  Exchange& exchange;
  Admission::Ticket& ticket;
  Metrics& metrics;
  const std::string& model_name;
  std::string cache_scope;
  Stopwatch since_arrival;
};

inline std::string SystemFingerprint(const Model& model) {
  return "isofuse-" + Must(model.Fingerprint());
}

void CompleteChat(Call& call, const Model& model, const std::string& chat_template);
void CompleteText(Call& call, const Model& model);
void Embed(Call& call, const Model& model);
void Rerank(Call& call, const Model& model);
void Transcribe(Call& call, const SpeechModel& model, bool translate);

}  // namespace isofuse::tools::server
