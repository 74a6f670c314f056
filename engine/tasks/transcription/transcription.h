#pragma once

#include <span>

#include "graph/status.h"
#include "isofuse/speech.h"

namespace isofuse {

// SpeechModel::Transcribe.
absl::StatusOr<Transcript> TranscribeSamples(SpeechModel::Impl& model,
                                             std::span<const float> samples,
                                             const TranscribeOptions& options);

}  // namespace isofuse
