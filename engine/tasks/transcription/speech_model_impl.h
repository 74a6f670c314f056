#pragma once

#include <mutex>
#include <optional>
#include <utility>

#include "engine/load/blueprint.h"
#include "engine/tasks/transcription/speech_program.h"
#include "graph/status.h"
#include "isofuse/speech.h"
#include "models/speech/speech_vocabulary.h"

namespace isofuse {

struct SpeechModel::Impl {
  const Blueprint blueprint;
  const decltype(LoadOptions::on_log) logger;
  const SpeechVocabulary words;

  std::optional<SpeechProgram> program;  // Set once the plan has its final address.
  std::mutex turn;                       // Held for a window.
};

}  // namespace isofuse
