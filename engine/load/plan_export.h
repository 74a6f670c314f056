#pragma once

#include <string>

#include "graph/plan/plan.h"

namespace isofuse {

// The bytes of a FlatBuffer as plan.fbs describes it.
std::string ExportPlan(const Plan& plan);

}  // namespace isofuse
