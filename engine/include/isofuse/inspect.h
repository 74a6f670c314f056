// A look at a model's graph, without putting its weights on a device.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "isofuse/model.h"
#include "isofuse/result.h"

namespace isofuse {

// A graph, written out.
struct GraphListing {
  int ops = 0;       // How many it has.
  std::string text;  // One line an op.
  std::string dot;   // One Graphviz digraph.
};

// What one fusion rule did.
struct RuleOutcome {
  // A place where the rule matched and was not applied.
  struct Declined {
    std::string value;   // The name of the value at which it matched.
    std::string reason;  // Why not.
  };

  std::string rule;  // One of FusionRules().
  int fired = 0;     // How many times it was applied.
  std::vector<Declined> declined;
};

// What Model::Load would make of a file.
struct Inspection {
  ModelInfo info;
  GraphListing before;             // As the model's family describes it.
  GraphListing after;              // As it would run.
  std::vector<RuleOutcome> rules;  // In the order in which they were applied.
  std::string plan;  // Ops and memory layout, as a FlatBuffer that plan.fbs describes.
};

// Reads, fuses and plans a model for the device that `options` choose.
ISOFUSE_API Result<Inspection> Inspect(const std::filesystem::path& path,
                                       const LoadOptions& options = {});

// The names of the fusion rules, in the order in which they are applied.
ISOFUSE_API std::vector<std::string> FusionRules();

}  // namespace isofuse
