// From the engine's results to the fields of the dataclasses in _results.py.
#pragma once

#include <span>
#include <vector>

#include "python/native/bindings.h"

namespace isofuse::python {

nb::dict Fields(const Completion& completion);
nb::dict Fields(const Device& device);
nb::dict Fields(const ModelInfo& info);
nb::dict Fields(const ModelStatistics& statistics);
nb::dict Fields(const Transcript& transcript);

// A numpy array of one dimension, which takes over the memory.
nb::object ToArray(std::vector<float> values);

std::vector<float> Logprobs(std::span<const ScoredToken> tokens);

}  // namespace isofuse::python
