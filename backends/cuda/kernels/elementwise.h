// Ops in which each thread computes one element. The plain ops among them run when no rule has
// fused them away.
#pragma once

#include "backends/cuda/driver/launch.h"
#include "backends/cuda/kernels/activation.h"
#include "backends/cuda/kernels/kv_cache.h"
#include "backends/cuda/kernels/rotation.h"
#include "backends/cuda/kernels/step_tables.h"
#include "graph/ops.h"

namespace isofuse::cuda {

// The result's shape, and where it goes.
struct Elements {
  int rows;
  int columns;
  float* out;
  float* squares;  // Null, or the sums of squares of its pieces.
  StepTables tables;
};

// Inputs have the result's shape unless they say otherwise.
namespace formulas {

struct Sum {
  int count;
  const float* terms[ops::Add::kMaxTerms];
  // An RMS norm of the last term, if `gain` is not null.
  const float* gain;
  const float* last_squares;
  float epsilon;
  float factor = 1;
};

struct Biased {
  const float* x;
  const float* bias;
};

struct Multiplied {
  const float* a;
  const float* b;
};

struct Scaled {
  const float* x;
  float factor;
};

struct Activated {
  const float* x;
  Activation activation;
};

struct Capped {
  const float* x;
  float cap;
};

struct Mixed {
  const float* x;  // A row for each slot.
  const float* shares;
  int slots;
  const float* residual;  // May be null.
};

struct Selected {
  const float* x;  // A row for each token.
};

struct Sliced {
  const float* first;  // In the first row of a wider matrix.
  int stride;
};

struct OfExpert {
  const float* table;    // A row for each expert.
  const float* experts;  // A column for each slot.
  int slots;
};

struct AtPosition {
  const float* table;  // A row for each position.
};

struct Rotated {
  const float* x;
  Rotation rotation;
};

// Has no `out`.
struct Cached {
  const float* x;
  Cache cache;
};

struct Masked {
  const float* x;
  int positions;
  int window;
};

struct Sloped {
  const float* x;
  const float* slopes;
  int positions;
};

struct MaskAdded {
  const float* x;
  const float* mask;  // Has the columns of one head.
  int positions;
};

// A cache, as the plain ops of attention read it.
struct Attended {
  Cache cache;
  int group;
  int positions;
  int window;
  bool fixed;
  const TokenRow* rows;  // Those of the cache's group.
  const PageId* pages;   // Null for a cache in the arena.
};

struct Scores : Attended {
  const float* queries;
};

struct WeightedValues : Attended {
  const float* weights;
};

}  // namespace formulas

template <typename Formula>
Launch Elementwise(const Elements& elements, const Formula& formula, const Hardware& hardware);

}  // namespace isofuse::cuda
