#pragma once

#include <optional>
#include <utility>

#include "engine/load/blueprint.h"
#include "engine/scheduler/scheduler.h"
#include "graph/status.h"
#include "isofuse/speech.h"
#include "models/speech/speech_vocabulary.h"

namespace isofuse {

struct SpeechModel::Impl {
  // One window of the spectrogram: a row for each frame.
  ValueId input() const { return blueprint.plan.graph.inputs[0]; }
  int frames() const { return blueprint.plan.graph.rows(input()).fixed; }
  int bins() const { return blueprint.plan.graph.columns(input()); }

  const Blueprint blueprint;
  const decltype(LoadOptions::on_log) logger;
  const SpeechVocabulary words;

  std::optional<Scheduler> scheduler;  // Set once the plan has its final address.
};

}  // namespace isofuse
