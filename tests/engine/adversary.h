#pragma once

#include <cstdint>

#include "isofuse/model.h"

namespace isofuse::testing {

// Gives a model that has not been used a proposer that claims to cost nothing, so that it is always
// asked. It finds out the right tokens, and then often spoils one, withholds some or fails.
void GuessAdversarially(const Model& model, uint32_t seed);

}  // namespace isofuse::testing
