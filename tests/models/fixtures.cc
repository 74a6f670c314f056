#include "tests/models/fixtures.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "models/files/safetensors.h"
#include "models/model_files.h"

namespace isofuse::testing {

std::filesystem::path FixtureModel(std::string_view name) { return Fixtures() / "models" / name; }

std::vector<std::string> FixtureModelNames() {
  return {"llama",
          "llama-bf16.gguf",
          "llama-q4_k_m.gguf",
          "llama-biased-mixed.gguf",
          "mistral",
          "mistral-q4_0.gguf",
          "qwen2",
          "qwen2-q8_0.gguf",
          "qwen3",
          "qwen3-f16.gguf",
          "qwen3-wide-q4_k_m.gguf",
          "llama-formats-all.gguf",
          "mistral+window",
          "qwen2+window",
          "phi3",
          "phi3+short",
          "phi3-q5_1.gguf",
          "gemma2",
          "gemma2+scaled",
          "gemma2-q8_0.gguf",
          "gemma3",
          "gemma3-iq4_nl.gguf",
          "qwen3-moe",
          "qwen3-moe+unnormalised",
          "qwen3-moe-q4_1.gguf",
          "gpt2",
          "gpt2-q8_0.gguf",
          "mixtral",
          "mixtral-q4_0.gguf",
          "ministral",
          "ministral3",
          "ministral3-q8_0.gguf",
          "smollm3",
          "smollm3-q5_0.gguf",
          "phi4",
          "phi4-q4_0.gguf",
          "phi4-mini",
          "phi4-mini-q4_k_m.gguf",
          "qwen3-fp8",
          "llama-fp8",
          "llama-fp8-f8.gguf",
          "lfm2",
          "lfm2-q4_0.gguf",
          "qwen35",
          "qwen35-q4_k_m.gguf",
          "qwen35-moe",
          "qwen35-moe-q8_0.gguf",
          "gpt-oss",
          "gpt-oss-q8_0.gguf",
          "gpt-oss-bf16",
          "gemma4",
          "gemma4-q8_0.gguf",
          "gemma4-moe",
          "gemma4-moe-q5_1.gguf",
          "gemma4-unified"};
}

std::vector<float> Expected(std::string_view name, const std::string& tensor) {
  Tensors tensors;
  const auto path = (FixtureModel("expected") / name).replace_extension(".safetensors");
  EXPECT_EQ(ReadSafetensors(path, tensors), absl::OkStatus());
  return tensors.at(tensor).Decode();
}

double RelativeError(std::span<const float> actual, std::span<const float> expected) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{actual[i]} - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

bool SameBits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(std::as_bytes(std::span(a)), std::as_bytes(std::span(b)));
}

absl::StatusOr<Graph> GraphOf(const std::filesystem::path& model, int context,
                              GraphOptions options) {
  ASSIGN_OR_RETURN(const ModelFiles files, ModelFiles::Open(model));
  return files.BuildGraph(context, options);
}

Scratch::Scratch(std::string_view model) {
  const std::string_view base = model.substr(0, model.find('+'));
  for (const auto& file : std::filesystem::directory_iterator(FixtureModel(base))) {
    Write(file.path().filename().string(), ReadBytes(file));
  }
  if (base != model) Write("config.json", ReadBytes(FixtureModel("variants") / model += ".json"));
}

}  // namespace isofuse::testing
