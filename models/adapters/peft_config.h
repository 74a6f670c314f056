#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graph/status.h"
#include "models/adapters/name_pattern.h"

namespace isofuse {

class Settings;

// An adapter_config.json. A module is a matrix as transformers names it, without ".weight".
class PeftConfig {
 public:
  // Refuses every setting that is not known to leave the result alone, or implemented.
  static absl::StatusOr<PeftConfig> Read(const std::filesystem::path& path);

  const std::string& base_model() const { return base_model_; }

  // Whether PEFT would adapt the module.
  bool Targets(const std::string& module) const;

  // What multiplies the module's update. An error says why it cannot have one of this rank.
  absl::StatusOr<float> ScaleOf(const std::string& module, int rank) const;

 private:
  // One regular expression, or a list of the ends of names.
  struct Modules {
    static Modules Read(Settings& settings, const std::string& key);
    bool Has(const std::string& module) const;

    std::optional<NamePattern> pattern;
    std::vector<std::string> ends;
  };

  // A number, and others for the modules that patterns match.
  struct ByModule {
    struct Exception {
      NamePattern pattern;
      double value;
    };

    static ByModule Read(Settings& settings, const std::string& key, const std::string& patterns);
    std::optional<double> Of(const std::string& module) const;  // Nothing if patterns disagree.

    double usual = 8;
    std::vector<Exception> exceptions;
  };

  std::string base_model_;
  std::optional<Modules> targets_;  // Nothing if PEFT chose them.
  Modules excluded_;
  std::vector<int> layers_;  // Empty for all.
  ByModule rank_;
  ByModule alpha_;
  bool rank_stabilised_ = false;
};

}  // namespace isofuse
