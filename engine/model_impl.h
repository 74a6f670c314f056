#pragma once

#include <mutex>
#include <optional>

#include "engine/blueprint.h"
#include "engine/scheduler/scheduler.h"
#include "engine/snapshot/identity.h"
#include "graph/status.h"
#include "isofuse/model.h"

namespace isofuse {

struct Model::Impl {
  explicit Impl(Blueprint made) : blueprint(std::move(made)) {}

  const ModelInfo& info() const { return blueprint.info; }

  // Null if the model has no vocabulary that can be used.
  const TextCodec::Impl* codec() const;

  absl::Status CheckToken(TokenId token) const;

  // Reads every weight when it is first called.
  const Identity& identity();

  const Blueprint blueprint;
  std::optional<Scheduler> scheduler;  // Set by Model::Load, once the plan has its final address.

 private:
  std::once_flag identified_;
  Identity identity_;
};

}  // namespace isofuse
