#pragma once

#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "engine/blueprint.h"
#include "engine/scheduler/scheduler.h"
#include "engine/schema/constraint.h"
#include "engine/snapshot/identity.h"
#include "graph/status.h"
#include "isofuse/model.h"

namespace isofuse {

struct Model::Impl {
  using Logger = decltype(LoadOptions::on_log);

  Impl(Blueprint made, Logger logger) : blueprint(std::move(made)), logger_(std::move(logger)) {}

  const ModelInfo& info() const { return blueprint.info; }

  // Null if the model has no vocabulary that can be used.
  const TextCodec::Impl* codec() const;

  absl::Status CheckToken(TokenId token) const;

  // Reads every weight when it is first called.
  const Identity& identity();

  // For a model that has a codec. Sorts it when it is first called.
  const schema::SortedVocabulary& sorted_vocabulary();

  template <typename... Parts>
  void Log(LogLevel level, const Parts&... parts) const {
    if (logger_) logger_(level, absl::StrCat(parts...));
  }

  const Blueprint blueprint;
  std::optional<Scheduler> scheduler;  // Set by Model::Load, once the plan has its final address.

 private:
  const Logger logger_;
  std::once_flag identified_;
  Identity identity_;
  std::once_flag sorted_;
  std::optional<schema::SortedVocabulary> sorted_vocabulary_;
};

}  // namespace isofuse
