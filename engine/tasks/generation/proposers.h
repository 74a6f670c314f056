#pragma once

#include <memory>

#include "backends/contract/backend.h"
#include "engine/load/blueprint.h"
#include "engine/scheduler/proposer.h"

namespace isofuse {

// The draft model, whose program is `draft`, if there is one, and otherwise text lookup.
std::unique_ptr<Proposer> MakeProposer(const Blueprint& model, std::unique_ptr<Program> draft);

}  // namespace isofuse
