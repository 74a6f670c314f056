// The models in tests/fixtures/models, and copies of them to alter.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/status.h"
#include "models/graph_options.h"
#include "tests/support/paths.h"
#include "tests/support/scratch_folder.h"

namespace isofuse::testing {

std::filesystem::path FixtureModel(std::string_view name);

// The models for which expected/ has logits. "a+b" is the folder "a" with the configuration
// variants/a+b.json.
std::vector<std::string> FixtureModelNames();

// A tensor from the file expected/`name`.safetensors, where `name` loses any extension.
std::vector<float> Expected(std::string_view name, const std::string& tensor);

// In the L2 norm.
double RelativeError(std::span<const float> actual, std::span<const float> expected);

bool SameBits(const std::vector<float>& a, const std::vector<float>& b);

absl::StatusOr<Graph> GraphOf(const std::filesystem::path& model, int context = 96,
                              GraphOptions options = {});

// A scratch folder that is empty or starts as a copy of a fixture folder or of a variant.
class Scratch : public ScratchFolder {
 public:
  Scratch() = default;
  explicit Scratch(std::string_view model);
};

}  // namespace isofuse::testing
