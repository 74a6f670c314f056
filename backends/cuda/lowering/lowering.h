// Turns a plan into the chain of kernels for one shape of step.
#pragma once

#include "backends/cuda/lowering/chain.h"
#include "backends/cuda/weights/weights.h"
#include "graph/plan/plan.h"

namespace isofuse::cuda {

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step);

}  // namespace isofuse::cuda
