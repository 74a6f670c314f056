// Turns a plan into the chain of kernels for one shape of step.
#pragma once

#include "backends/cuda/lowering/chain.h"
#include "backends/cuda/weights/weights.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step);

// Adds some of the plan's ops, in their order, to a chain.
void Lower(std::span<const Op> ops, const Plan& plan, const Hardware& hardware, Weights& weights,
           const Storage& storage, const StepBinding& step, Chain& chain);

}  // namespace isofuse::cuda
