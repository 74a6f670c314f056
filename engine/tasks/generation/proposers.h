#pragma once

#include <memory>

#include "engine/load/blueprint.h"
#include "engine/load/load.h"
#include "engine/scheduler/proposer.h"

namespace isofuse {

// The draft heads or the draft model, if there is either, and otherwise text lookup. It takes the
// draft's program, and must not be used once the model's is gone.
std::unique_ptr<Proposer> MakeProposer(const Blueprint& model, Programs& programs);

}  // namespace isofuse
