// What a family makes of tensors and settings that no fixture has.
#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "models/families/family.h"
#include "models/files/json.h"
#include "models/source.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using ::testing::Each;

class EveryTensor : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::filesystem::path path = FixtureModel(GetParam());
    source_ = (is_directory(path) ? OpenFolderSource(path)
                                  : OpenGgufSource(MappedFile::Open(path).value()))
                  .value();
    Settings settings = source_->ReadModelSettings().value();
    recipe_ = ReadLanguageModel(settings).value();
    tensors_ = source_->ReadTensors().value();
  }

  absl::StatusOr<Graph> Build(Tensors tensors) const {
    return recipe_.build({GraphBuilder(1), TensorSupply(source_->container(), std::move(tensors),
                                                        Purpose::kDescribe)});
  }

  // One of each kind, from the first layer that has it.
  std::vector<std::string> Names() const {
    std::set<std::string> kinds;
    std::vector<std::string> names;
    for (const auto& [name, tensor] : tensors_) {
      std::string kind = name;
      std::erase_if(kind, [](char c) { return c >= '0' && c <= '9'; });
      const bool unused = absl::StrContains(name, ".nextn.") || name.ends_with(".input_scale");
      if (kinds.insert(kind).second && !unused) names.push_back(name);
    }
    return names;
  }

  std::unique_ptr<ModelSource> source_;
  Recipe recipe_;
  Tensors tensors_;
};

// GGUF does not say whether a model has these.
bool MayBeAbsent(const std::string& name, const std::string& model) {
  return name == "output.weight" ||
         (model.starts_with("llama") && (name == "rope_freqs.weight" || name.ends_with(".scale")));
}

TEST_P(EveryTensor, IsNamedWhenMissingMisshapenOrExtra) {
  ASSERT_OK(Build(tensors_));
  for (const std::string& name : Names()) {
    Tensors changed = tensors_;
    const std::string quoted = Quoted(name);
    changed.at(name).columns *= 5;
    EXPECT_THAT(Build(changed), FailsWith(quoted + " is "));
    changed.erase(name);
    if (MayBeAbsent(name, GetParam())) continue;
    EXPECT_THAT(Build(changed), FailsWith(quoted + " is missing"));
  }
  tensors_.emplace("blk.0.adapter.weight", tensors_.begin()->second);
  EXPECT_THAT(Build(tensors_), FailsWith("\"blk.0.adapter.weight\" is left over"));
}

std::vector<std::string> ModelsWithOwnFiles() {
  std::vector<std::string> names = FixtureModelNames();
  std::erase_if(names, [](const std::string& name) { return absl::StrContains(name, '+'); });
  return names;
}

INSTANTIATE_TEST_SUITE_P(, EveryTensor, ::testing::ValuesIn(ModelsWithOwnFiles()));

using Keys = std::vector<std::pair<std::string, std::string>>;

std::string LlamaHeader(int tensors, const Keys& keys) {
  std::string bytes = gguf::Header(tensors, keys.size() + 1);
  bytes += gguf::Text("general.architecture") + gguf::String("llama");
  for (const auto& [key, value] : keys) bytes += gguf::Text("llama." + key) + value;
  return bytes;
}

// The windows of a file of Mistral 7B's shape, whose tensors all lie over one stretch of zeros.
std::vector<int> WindowsOfMistralShape(float rope_base) {
  constexpr int kQ4_0 = 2;
  std::string table = gguf::Matrix("token_embd.weight", 32, 4096, kQ4_0) +
                      gguf::Matrix("output_norm.weight", 1, 4096, 0);
  for (int layer = 0; layer < 32; ++layer) {
    const auto add = [&](const char* name, int rows, int columns) {
      table += gguf::Matrix(absl::StrCat("blk.", layer, ".", name, ".weight"), rows, columns,
                            rows == 1 ? 0 : kQ4_0);
    };
    for (const char* name : {"attn_norm", "ffn_norm"}) add(name, 1, 4096);
    for (const char* name : {"attn_q", "attn_output"}) add(name, 4096, 4096);
    for (const char* name : {"attn_k", "attn_v"}) add(name, 1024, 4096);
    for (const char* name : {"ffn_gate", "ffn_up"}) add(name, 14336, 4096);
    add("ffn_down", 4096, 14336);
  }
  const Keys keys = {{"block_count", gguf::U32(32)},
                     {"context_length", gguf::U32(32768)},
                     {"embedding_length", gguf::U32(4096)},
                     {"feed_forward_length", gguf::U32(14336)},
                     {"attention.head_count", gguf::U32(32)},
                     {"attention.head_count_kv", gguf::U32(8)},
                     {"attention.layer_norm_rms_epsilon", gguf::F32(1e-5f)},
                     {"rope.freq_base", gguf::F32(rope_base)}};
  const Scratch scratch;
  const std::filesystem::path path = scratch.Write("a.gguf", LlamaHeader(290, keys) + table);
  resize_file(path, 40'000'000);
  const Graph graph = GraphOf(path, 4097).value();
  std::vector<int> windows;
  for (const Op& op : graph.ops) {
    if (const auto* mask = std::get_if<ops::CausalMask>(&op)) windows.push_back(mask->window);
  }
  return windows;
}

TEST(MistralGguf, HasItsFoldersWindowInTheFirstVersionAlone) {
  EXPECT_EQ(WindowsOfMistralShape(1e4), std::vector(32, 4096));
  EXPECT_THAT(WindowsOfMistralShape(1e6), Each(0)) << "v0.2";
  EXPECT_THAT(WindowsOfMistralShape(5e5), Each(0)) << "Llama 3";
}

void ExpectYarnTable(Settings settings, const std::string& expected_case, float factor) {
  const Weight table = MakeRopeTable(ReadRopeConfig(settings, 128, 32768), 128, 70);
  ASSERT_OK(settings.status());
  const std::vector<float> expected = Expected("rope", expected_case);
  const std::vector<float> at_69 = table.RowRange(69, 1).Decode();
  for (int i = 0; i < 128; ++i) EXPECT_NEAR(at_69[i], factor * expected[2 * 128 + i], 1e-6) << i;
}

TEST(Yarn, TakesThePublishersScaleFromEitherContainer) {
  constexpr float kDeepSeeks = 0.8782488562869419f;
  const JsonTree json = ParseJsonObject(R"({"rope_theta": 1e6, "rope_scaling": {"rope_type": "yarn",
      "factor": 4, "original_max_position_embeddings": 8192, "attn_factor": 0.8782488562869419}})",
                                        "config.json")
                            .value();
  ExpectYarnTable(Settings(json, "config.json"), "yarn", kDeepSeeks);

  const Scratch scratch;
  const auto with = [&](float stored) {
    const Keys keys = {{"rope.freq_base", gguf::F32(1e6)},
                       {"rope.scaling.type", gguf::String("yarn")},
                       {"rope.scaling.factor", gguf::F32(4)},
                       {"rope.scaling.original_context_length", gguf::U32(8192)},
                       {"rope.scaling.yarn_attn_factor", gguf::F32(stored)}};
    return Settings(Gguf::Open(scratch.Write("a.gguf", LlamaHeader(0, keys))).value());
  };
  ExpectYarnTable(with(kDeepSeeks), "yarn", kDeepSeeks);
  ExpectYarnTable(with(1.5), "yarn_attention_factor", 1);
}

}  // namespace
}  // namespace isofuse::testing
