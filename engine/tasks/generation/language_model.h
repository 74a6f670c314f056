#pragma once

#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "engine/load/blueprint.h"
#include "engine/sampling/schema/constraint.h"
#include "engine/scheduler/scheduler.h"
#include "engine/tasks/generation/reply_language.h"
#include "graph/status.h"
#include "isofuse/model.h"

namespace isofuse {

// A loaded model that continues sequences of tokens.
class LanguageModel {
 public:
  using Logger = decltype(LoadOptions::on_log);

  LanguageModel(Blueprint made, Logger logger)
      : blueprint(std::move(made)), logger_(std::move(logger)) {}

  const ModelInfo& info() const { return blueprint.info; }

  // Null if the model has no vocabulary that can be used.
  const TextCodec::Impl* codec() const;

  // Fails for an embedder, and for a reranker that has no logits.
  absl::Status CheckGenerates() const;
  absl::Status CheckToken(TokenId token) const;

  // For a model that has a codec. Sorts it when it is first called.
  const schema::SortedVocabulary& sorted_vocabulary();

  template <typename... Parts>
  void Log(LogLevel level, const Parts&... parts) const {
    if (logger_) logger_(level, absl::StrCat(parts...));
  }

  const Blueprint blueprint;
  std::optional<Scheduler> scheduler;  // Set once the plan has its final address.
  LanguageCache languages;

 private:
  const Logger logger_;
  std::once_flag sorted_;
  std::optional<schema::SortedVocabulary> sorted_vocabulary_;
};

}  // namespace isofuse
