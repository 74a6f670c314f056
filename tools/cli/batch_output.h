#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "tools/cli/batch_input.h"

namespace isofuse::tools::cli {

// Writes each result as soon as those before it are written. Any thread may add one.
class BatchOutput {
 public:
  struct Counts {
    size_t resumed = 0;  // Results that an earlier run has written.
    size_t results = 0;  // The rest.
    size_t failed = 0;
    size_t cut_off = 0;
    size_t tokens = 0;
  };

  // An empty `path` is standard output. A file keeps its whole results, whose samples are taken
  // from `input`.
  BatchOutput(const std::string& path, BatchInput& input);

  void Add(const Sample& sample, const Result<Completion>& outcome, const Model& model);

  // Once all have been added.
  const Counts& counts() const { return counts_; }

 private:
  Json::Fields Heading(const Sample& sample) const;
  void Resume(const std::string& path, BatchInput& input);

  std::optional<Descriptor> file_;
  std::mutex mutex_;
  std::map<size_t, std::string> waiting_;  // By place.
  size_t written_ = 0;
  Counts counts_;
};

}  // namespace isofuse::tools::cli
