#pragma once

#include "backends/cpu/kernels/row_math.h"

namespace isofuse::cpu {

// What one token brings to one head of a delta net.
struct DeltaToken {
  ConstRow query;
  ConstRow key;
  ConstRow value;
  float decay;
  float strength;
};

// `state` has a row for each column of the key.
void AdvanceDeltaRule(const DeltaToken& token, Row state, Row out);

}  // namespace isofuse::cpu
