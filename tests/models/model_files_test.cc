// Files that should give the same model, and files that should be refused. accuracy_test.cc checks
// the logits of the models that these are compared with.
#include "models/model_files.h"

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "graph/dump.h"
#include "models/blocks/rope.h"
#include "models/files/json.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/paths.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using ::testing::ElementsAre;

ModelFiles Open(const fs::path& path) { return ModelFiles::Open(path).value(); }

// Applies a JSON merge patch, in which null removes a key.
void Patch(const Scratch& folder, std::string_view patch, const char* file = "config.json") {
  Json json = *ReadJsonFile(folder.path() / file).value();
  json.merge_patch(Json::parse(patch));
  folder.Write(file, json.dump());
}

void Replace(const Scratch& folder, const char* file, const std::string& from, const char* to) {
  const std::string bytes = ReadBytes(folder.path() / file);
  ASSERT_NE(bytes.find(from), std::string::npos);
  folder.Write(file, absl::StrReplaceAll(bytes, {{from, to}}));
}

// Rewrites the header of model.safetensors, leaving the data at an odd address.
template <typename Edit>
void EditTensors(const Scratch& folder, Edit edit) {
  const std::string bytes = ReadBytes(folder.path() / "model.safetensors");
  uint64_t length = 0;
  std::memcpy(&length, bytes.data(), sizeof(length));
  Json header = Json::parse(bytes.substr(8, length));
  edit(header);
  std::string text = header.dump();
  text.resize(text.size() | 1, ' ');
  folder.Write("model.safetensors", gguf::Text(text) + bytes.substr(8 + length));
}

// The numbers in a graph's ops.
std::vector<float> SettingsOf(const Graph& graph) {
  std::vector<float> numbers;
  const auto note = [&](const auto& op) {
    if constexpr (requires { op.norm.epsilon; }) numbers.push_back(op.norm.epsilon);
    if constexpr (requires { op.epsilon; }) numbers.push_back(op.epsilon);
    if constexpr (requires { numbers.push_back(op.factor); }) numbers.push_back(op.factor);
    if constexpr (requires { op.cap; }) numbers.push_back(op.cap);
    if constexpr (requires { op.window; }) numbers.push_back(op.window);
  };
  for (const Op& op : graph.ops) std::visit(note, op);
  return numbers;
}

std::vector<int> WindowsOf(const fs::path& path, int context) {
  const Graph graph = GraphOf(path, context).value();
  std::vector<int> windows;
  for (const Op& op : graph.ops) {
    if (const auto* mask = std::get_if<ops::CausalMask>(&op)) windows.push_back(mask->window);
  }
  return windows;
}

// The same ops over the same weights, and so the same logits.
void ExpectSameModel(const fs::path& path, std::string_view fixture, GraphOptions options = {}) {
  SCOPED_TRACE(path);
  ASSERT_OK_AND_ASSIGN(Graph graph, GraphOf(path, 96, options));
  ASSERT_OK_AND_ASSIGN(const Graph original, GraphOf(FixtureModel(fixture), 96, options));
  ASSERT_EQ(graph.weights.size(), original.weights.size());
  for (size_t i = 0; i < graph.weights.size(); ++i) {
    graph.weights[i].name = original.weights[i].name;
    EXPECT_TRUE(graph.weights[i].Decode() == original.weights[i].Decode()) << graph.weights[i].name;
  }
  ASSERT_EQ(ToText(graph), ToText(original));
  EXPECT_EQ(SettingsOf(graph), SettingsOf(original));
}

TEST(Rope, TablesHoldOnePairOfThoseThatStayStill) {
  for (const RopeConfig& config : {RopeConfig{.rotated = 64}, RopeConfig{.turning_share = 0.25}}) {
    const std::vector<float> row = MakeRopeTable(config, 256, 10).RowRange(9, 1).Decode();
    ASSERT_EQ(row.size(), 64 + 2);
    EXPECT_GT(row[63], 0);
    EXPECT_EQ(std::pair(row[64], row[65]), std::pair(1.0f, 0.0f));
  }
}

TEST(Rope, TablesMatchTransformersAtFarPositions) {
  constexpr int kHeadSize = 128;
  const std::vector<float> positions = Expected("rope", "positions");
  const Json cases = *ReadJsonFile(FixtureModel("expected/rope.json")).value();
  ASSERT_EQ(cases.size(), 7);
  for (const auto& [name, json] : cases.items()) {
    Settings settings(std::make_shared<Json>(json), name);
    const Weight table =
        MakeRopeTable(ReadRopeConfig(settings, kHeadSize, 32768), kHeadSize, 32768);
    ASSERT_OK(settings.status());
    const std::vector<float> expected = Expected("rope", name);
    std::vector<float> row(kHeadSize);
    for (size_t i = 0; i < positions.size(); ++i) {
      table.DecodeRow(static_cast<int>(positions[i]), std::span(row).first(table.columns));
      for (int column = table.columns; column < kHeadSize; ++column) row[column] = row[column - 2];
      for (int column = 0; column < kHeadSize; ++column) {
        // Exact angles would be off by up to 1e-3.
        EXPECT_NEAR(row[column], expected[i * kHeadSize + column], 1e-6)
            << name << " at position " << positions[i] << ", column " << column;
      }
    }
  }
}

TEST(Folder, TakesRopeSettingsInTheOldStyle) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"llama", R"({"rope_theta": 500, "rope_scaling": {"rope_type": "llama3", "factor": 8,
          "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64}})"},
      {"mistral", R"({"rope_theta": 1e3, "rope_scaling": {"type": "linear", "factor": 2}})"},
      {"qwen2", R"({"rope_theta": 1e3, "max_position_embeddings": 256,
          "rope_scaling": {"type": "yarn", "factor": 4}})"}};
  for (const auto& [model, patch] : cases) {
    const Scratch folder(model);
    Patch(folder, R"({"rope_parameters": null})");
    Patch(folder, patch);
    ExpectSameModel(folder.path(), model);
    EXPECT_EQ(Open(folder.path()).Describe().value().trained_context, 1024);
  }
}

TEST(Folder, FillsInTheFamilysOwnDefaults) {
  const Scratch qwen3("qwen3");  // Its heads of 128 are not width / heads.
  Patch(qwen3, R"({"head_dim": null, "rope_parameters": null, "rms_norm_eps": null,
      "hidden_act": null, "attention_bias": null, "max_position_embeddings": null})");
  ExpectSameModel(qwen3.path(), "qwen3");
  EXPECT_EQ(Open(qwen3.path()).Describe().value().trained_context, 32768);

  const Scratch qwen2("qwen2");
  Patch(qwen2, R"({"head_dim": null, "tie_word_embeddings": null, "use_sliding_window": null})");
  ExpectSameModel(qwen2.path(), "qwen2");
}

TEST(Folder, FindsALanguageModelNestedInALargerOne) {
  const Scratch folder("llama");
  const Json inner = *ReadJsonFile(folder.path() / "config.json").value();
  folder.Write("config.json", Json{{"model_type", "llava"}, {"text_config", inner}}.dump());
  EditTensors(folder, [](Json& header) {
    Json renamed = {{"vision_tower.norm.weight", header["model.norm.weight"]}};
    header.erase("__metadata__");
    for (const auto& [name, fields] : header.items()) renamed["language_model." + name] = fields;
    header = renamed;
  });
  ExpectSameModel(folder.path(), "llama");
}

TEST(Folder, ReadsUnalignedDataAndOldBuffers) {
  const Scratch folder("llama");
  EditTensors(folder, [](Json& header) {
    header["model.layers.0.self_attn.rotary_emb.inv_freq"] = header["model.norm.weight"];
  });
  ExpectSameModel(folder.path(), "llama");
  const Graph graph = GraphOf(folder.path()).value();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(graph.weights[0].data.data()) % 2, 1) << "was copied";
}

TEST(Folder, FollowsLinksToShardsAndReportsABrokenOne) {
  const Scratch snapshot;
  for (const auto& file : fs::directory_iterator(fs::absolute(FixtureModel("qwen2")))) {
    fs::create_symlink(file, snapshot.path() / file.path().filename());
  }
  ExpectSameModel(snapshot.path(), "qwen2");
  const fs::path shard = snapshot.path() / "model-00002-of-00002.safetensors";
  fs::remove(shard);
  fs::create_symlink("nothing", shard);
  EXPECT_THAT(GraphOf(snapshot.path()), FailsWith("00002-of-00002.safetensors: No such file"));
}

TEST(Folder, RefusesSettingsThatItCannotHonour) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {R"({"model_type": "mamba"})", R"(architecture "mamba" is not supported)"},
      {R"({"model_type": null})", R"("model_type" is missing)"},
      {R"({"hidden_act": "gelu"})", R"(activation "gelu" is not supported)"},
      {R"({"rope_parameters": {"rope_type": "dynamic"}})", R"(RoPE scaling "dynamic")"},
      {R"({"rope_scaling": {"type": "linear"}})", R"(RoPE scaling lacks "factor")"},
      {R"({"rope_parameters": {"rope_theta": 0}})", "out of range"},
      {R"({"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"({"quantization_config": {"quant_method": "awq"}})", "quantization_config"},
      {R"({"hidden_size": "96"})", R"("hidden_size" is not a 32-bit integer)"},
      {R"({"num_hidden_layers": 2000000000})", "not between 1 and 1024"},
      {R"({"num_attention_heads": 0})", R"("num_attention_heads" is 0)"},
      {R"({"num_key_value_heads": 3})", "4 heads cannot share 3"},
      {R"({"rms_norm_eps": -1})", "must be a positive number"},
      {R"({"num_hidden_layers": 3})", R"("model.layers.2.input_layernorm.weight" is missing)"},
      {R"({"num_hidden_layers": 1})", R"("model.layers.1.input_layernorm.weight" is left over)"},
      {R"({"head_dim": null})", "is 128 x 96, but the configuration needs 96 x 96"},
      {R"({"mlp_bias": true})", R"(gate_proj.bias" is missing)"},
      {R"({"tie_word_embeddings": false})", R"("lm_head.weight" is missing)"}};
  for (const auto& [patch, cause] : cases) {
    const Scratch folder("llama");
    Patch(folder, patch);
    EXPECT_THAT(Open(folder.path()).Describe(), FailsWith(cause));
  }
}

TEST(Folder, NamesWhatIsMissing) {
  const Scratch folder("qwen2");
  Replace(folder, "model.safetensors.index.json", "model-00002", "../model-00002");
  EXPECT_THAT(GraphOf(folder.path()), FailsWith("is not a file name in this folder"));
  fs::remove(folder.path() / "model.safetensors.index.json");
  EXPECT_THAT(GraphOf(folder.path()), FailsWith("has no model.safetensors"));
  fs::remove(folder.path() / "config.json");
  EXPECT_THAT(GraphOf(folder.path()), FailsWith("no config.json"));
  EXPECT_THAT(GraphOf(FixtureModel("llama/model.safetensors")), FailsWith("give the folder"));
}

TEST(Folder, AppliesAWindowOnlyWhereItHidesSomething) {
  const Scratch folder("mistral");
  EXPECT_THAT(WindowsOf(folder.path(), 512), ElementsAre(0, 0));
  EXPECT_THAT(WindowsOf(folder.path(), 513), ElementsAre(512, 512));
  Replace(folder, "config.json", R"("sliding_window": 512)", R"("sliding_window": null)");
  EXPECT_THAT(WindowsOf(folder.path(), 5000), ElementsAre(0, 0));
  Patch(folder, R"({"sliding_window": null})");  // Left out.
  EXPECT_THAT(WindowsOf(folder.path(), 5000), ElementsAre(4096, 4096));

  const Scratch qwen("qwen2");
  Patch(qwen, R"({"sliding_window": 64, "max_window_layers": 1, "layer_types": null})");
  EXPECT_THAT(WindowsOf(qwen.path(), 96), ElementsAre(0, 0));
  Patch(qwen, R"({"use_sliding_window": true})");
  EXPECT_THAT(WindowsOf(qwen.path(), 96), ElementsAre(0, 64));
  Patch(qwen, R"({"layer_types": ["sliding_attention", "full_attention"]})");
  EXPECT_THAT(WindowsOf(qwen.path(), 96), ElementsAre(64, 0));
}

TEST(Folder, TakesConfigurationsAsTheirPublishersWroteThem) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"gemma2", R"({"rope_parameters": null, "layer_types": null, "head_dim": null,
          "query_pre_attn_scalar": null, "tie_word_embeddings": null, "hidden_act": "gelu"})"},
      {"gemma3", R"({"rope_parameters": null, "layer_types": null, "rope_local_base_freq": 100,
          "rope_scaling": {"rope_type": "linear", "factor": 8}})"},
      {"qwen3-moe", R"({"num_local_experts": null, "num_experts": 6})"},
      {"mixtral", R"({"rope_parameters": null, "rope_theta": 1e6, "head_dim": null})"},
      {"smollm3", R"({"no_rope_layers": null, "layer_types": null, "rope_parameters": null})"},
      {"lfm2", R"({"layer_types": null, "full_attn_idxs": [1], "intermediate_size": null,
          "block_ff_dim": 100, "tie_word_embeddings": null, "rope_parameters": null})"},
      {"qwen35-moe", R"({"layer_types": null, "full_attention_interval": 2, "rope_parameters":
          {"partial_rotary_factor": null, "mrope_section": [11, 11, 10], "mrope_interleaved": true}})"},
      {"gpt-oss", R"({"rope_parameters": null, "layer_types": null, "rope_theta": 1e3,
          "rope_scaling": {"rope_type": "yarn", "factor": 4, "truncate": false,
                           "original_max_position_embeddings": 256}})"},
      {"gemma4-moe", R"({"per_layer_config": null, "global_head_dim": 512, "layer_types": null,
          "num_global_key_value_heads": 1})"},
      {"gpt2", R"({"n_inner": null, "layer_norm_epsilon": null, "tie_word_embeddings": null})"}};
  for (const auto& [model, patch] : cases) {
    const Scratch folder(model);
    Patch(folder, patch);
    ExpectSameModel(folder.path(), model);
  }

  const Scratch phi3("phi3");
  Json scaling = ReadJsonFile(phi3.path() / "config.json").value()->at("rope_parameters");
  scaling = {{"type", "su"},
             {"short_factor", scaling["short_factor"]},
             {"long_factor", scaling["long_factor"]}};
  Patch(phi3, Json{{"rope_parameters", nullptr}, {"rope_scaling", scaling}}.dump());
  ExpectSameModel(phi3.path(), "phi3", {.long_rope = true});
}

TEST(Folder, RefusesOtherFamiliesSettingsThatItCannotHonour) {
  const std::vector<std::array<const char*, 3>> cases = {
      {"gemma2", R"({"hidden_activation": "gelu"})", R"(activation "gelu" is not supported)"},
      {"gemma2", R"({"attn_logit_softcapping": -1})", "must be a positive number"},
      {"gemma2", R"({"layer_types": ["full_attention"]})", "lists 1 layers, not 2"},
      {"gemma2", R"({"layer_types": ["full_attention", "mamba"]})", R"(layer type "mamba")"},
      {"gemma2", R"({"layer_types": [1, 2]})", "is not an array, each element a string"},
      {"gemma3", R"({"use_bidirectional_attention": true})", "not causal"},
      {"gemma3", R"({"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}})",
       "RoPE scaling in layers with a sliding window"},
      {"phi3", R"({"rope_parameters": {"long_factor": [1, 2]}})", "needs 16 positive numbers"},
      {"phi3", R"({"intermediate_size": 64})", "is 192 x 64, but the configuration needs 128 x 64"},
      {"qwen3-moe", R"({"num_experts_per_tok": 7})", "is 7, not between 1 and 6"},
      {"qwen3-moe", R"({"moe_intermediate_size": 1000000})", "experts.0.gate_proj.weight"},
      {"qwen3-moe", R"({"num_local_experts": 1000, "num_hidden_layers": 1000})", "past the limit"},
      {"qwen35-moe", R"({"linear_value_head_dim": 64})", "two sizes of head"},
      {"qwen35-moe", R"({"linear_num_key_heads": 3})", "4 value heads cannot share 3"},
      {"qwen35-moe", R"({"rope_parameters": {"partial_rotary_factor": 2}})", "out of range"},
      {"gpt-oss", R"({"swiglu_limit": 10})", R"("swiglu_limit" other than 7)"},
      {"gpt-oss", R"({"intermediate_size": 100})", "gate_up_proj_blocks"},
      {"gemma4-moe", R"({"use_bidirectional_attention": "all"})", "not causal"},
      {"gemma4-moe", R"({"num_kv_shared_layers": 1})", "no earlier layer of its type"},
      {"gemma4-moe", R"({"per_layer_config": {"7": {}}})", "names no layer"},
      {"gemma4-moe", R"({"per_layer_config": {"0": {"sliding_window": 3}}})", "a single layer"},
      {"lfm2", R"({"conv_bias": true})", "conv_bias"},
      {"qwen3-fp8", R"({"quantization_config": {"weight_block_size": [96, 128]}})",
       "powers of two"},
      {"gpt2", R"({"activation_function": "relu"})", R"(activation "relu" is not supported)"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "another scale of attention"},
      {"gpt2", R"({"n_head": 5})", "5 heads do not divide the width 64"}};
  for (const auto& [model, patch, cause] : cases) {
    const Scratch folder(model);
    Patch(folder, patch);
    EXPECT_THAT(Open(folder.path()).Describe(), FailsWith(cause)) << patch;
  }
}

TEST(ModelFiles, ChoosesLongRopeByItsOptionAndNeverByTheContext) {
  const auto table = [](const char* name, bool long_rope) {
    const Graph graph = GraphOf(FixtureModel(name), 32, {.long_rope = long_rope}).value();
    return std::ranges::find(graph.weights, kRopeTableName, &Weight::name)->Decode();
  };
  EXPECT_NE(table("phi3", false), table("phi3", true));
  for (const bool long_rope : {false, true})
    EXPECT_EQ(table("phi3-q5_1.gguf", long_rope), table("phi3", long_rope));
  for (const char* name : {"phi3", "phi3-q5_1.gguf"}) {
    EXPECT_EQ(Open(FixtureModel(name)).Describe().value().max_context, 32);
    EXPECT_THAT(GraphOf(FixtureModel(name), 33), FailsWith("1 and 32; for more, set long_rope"));
  }
  EXPECT_THAT(GraphOf(FixtureModel("llama"), 33, {.long_rope = true}), FailsWith("no LongRoPE"));
}

TEST(ModelFiles, LimitsTheContextToTheLearntPositions) {
  EXPECT_THAT(GraphOf(FixtureModel("gpt2"), 513), FailsWith("513 is not between 1 and 512"));
}

TEST(GgufModel, IsTheSameInAnyAlignmentAndWhenSplit) {
  for (const char* name : {"aligned-16.gguf", "aligned-64.gguf", "split-00001-of-00003.gguf"}) {
    ExpectSameModel(FixtureModel("layouts") / name, "mistral-q4_0.gguf");
  }
}

TEST(GgufModel, GivesAnEarlyPhi3FileItsWindow) {
  const Scratch scratch;
  std::string bytes = ReadBytes(FixtureModel("phi4-q4_0.gguf"));
  bytes = gguf::WithKey(bytes, "phi3.context_length", gguf::U32(4096));
  EXPECT_THAT(WindowsOf(scratch.Write("a.gguf", bytes), 4096), ElementsAre(0, 0));
  bytes = absl::StrReplaceAll(bytes, {{"sliding_window", "something_else"}});
  EXPECT_THAT(WindowsOf(scratch.Write("b.gguf", bytes), 4096), ElementsAre(2047, 2047));
}

TEST(GgufModel, NamesThePartThatItNeeds) {
  const Scratch parts("layouts");
  const fs::path first = parts.path() / "split-00001-of-00003.gguf";
  const fs::path last = parts.path() / "split-00003-of-00003.gguf";
  EXPECT_THAT(GraphOf(last), FailsWith("give the first part"));
  fs::remove(last);
  EXPECT_THAT(GraphOf(first), FailsWith("split-00003-of-00003.gguf: No such file"));
  EXPECT_THAT(GraphOf(parts.Write("renamed.gguf", ReadBytes(first))), FailsWith("one of 3 parts"));
}

TEST(GgufModel, RefusesSettingsThatItCannotHonour) {
  const Scratch scratch;
  const std::string original = ReadBytes(FixtureModel("mistral-q4_0.gguf"));
  const std::vector<std::array<std::string, 3>> cases = {
      {"general.architecture", gguf::String("mamba"), R"(architecture "mamba" is not supported)"},
      {"llama.rope.scaling.type", gguf::String("dynamic"), R"(RoPE scaling "dynamic")"},
      {"llama.rope.scaling.type", gguf::String("longrope"), R"(factors_short.weight" is missing)"},
      {"llama.rope.dimension_count", gguf::U32(16), "RoPE on 16 columns of a head of 32"},
      {"llama.rope.scaling.yarn_ext_factor", gguf::F32(2), R"(yarn_ext_factor" is not supp)"},
      {"llama.rope.freq_base", gguf::F32(NAN), "out of range"},
      {"llama.expert_count", gguf::U32(8), R"("llama.expert_used_count" is missing)"},
      {"llama.attention.causal", gguf::Bool(false), "not causal"},
      {"llama.attention.sliding_window", gguf::Raw(5) + gguf::Raw(-1),
       "sliding window is negative"},
      {"llama.block_count", gguf::U32(1), R"("blk.1.attn_k.weight" is left over)"},
      {"llama.block_count", gguf::U32(~0u), "is not a 32-bit integer"}};
  for (const auto& [key, value, cause] : cases) {
    const fs::path path = scratch.Write("a.gguf", gguf::WithKey(original, key, value));
    EXPECT_THAT(GraphOf(path), FailsWith(cause));
  }
}

TEST(ModelFiles, UsesTheEmbeddingAsTheHeadWhenThereIsNoOther) {
  for (const auto& [name, tied] : {std::pair{"llama", true},
                                   {"llama-bf16.gguf", true},
                                   {"mistral", false},
                                   {"mistral-q4_0.gguf", false}}) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, GraphOf(FixtureModel(name)));
    const WeightId head = std::get<ops::Product>(graph.ops.end()[-2]).parts[0].weights[0];
    EXPECT_EQ(head == std::get<ops::Embed>(graph.ops.front()).table, tied) << name;
  }
}

TEST(ModelFiles, DescribesAModel) {
  ASSERT_OK_AND_ASSIGN(const ModelDescription model, Open(FixtureModel("llama")).Describe());
  EXPECT_EQ(model.family, "llama");
  EXPECT_THAT((std::array{model.layers, model.width, model.heads, model.kv_heads, model.head_size,
                          model.vocabulary, model.trained_context}),
              ElementsAre(2, 96, 4, 2, 32, 320, 1024));
  EXPECT_EQ(model.parameters, 320 * 96 + 2 * 96 * (2 * 128 + 2 * 64 + 3 * 160 + 2) + 96);
  EXPECT_EQ(model.weight_bytes, 2 * model.parameters);
}

TEST(ModelFiles, GivesTheSameTextPartsFromBothContainers) {
  const std::string source = ReadBytes(FixtureModel("llama/chat_template.jinja"));
  for (const char* name : {"llama", "llama-bf16.gguf"}) {
    const ModelFiles files = Open(FixtureModel(name));
    EXPECT_EQ(files.ReadChatTemplate().value(), source);
    const Tokenizer tokenizer = files.LoadTokenizer().value().value();
    EXPECT_EQ(tokenizer.Decode(tokenizer.Encode("the Software").value()), "the Software");
    EXPECT_EQ(tokenizer.Bytes(319), "") << "an embedding row that has no token";
    // The folder has token 0 only in generation_config.json.
    EXPECT_THAT(files.ReadEndTokens(&tokenizer).value(), ElementsAre(0, 2)) << name;
  }
}

TEST(ModelFiles, FindsATemplateInTheTokenizersConfiguration) {
  const Scratch folder("llama");
  const auto with = [&](std::string_view patch) {
    Patch(folder, patch, "tokenizer_config.json");
    return Open(folder.path()).ReadChatTemplate();
  };
  EXPECT_NE(with(R"({"chat_template": "old"})").value(), "old") << "the .jinja file comes first";
  fs::remove(folder.path() / "chat_template.jinja");
  EXPECT_EQ(with("{}").value(), "old");
  EXPECT_EQ(with(R"({"chat_template": [{"name": "rag", "template": "a"},
                                       {"name": "default", "template": "b"}]})")
                .value(),
            "b");
  EXPECT_THAT(with(R"({"chat_template": [5]})"), FailsWith("no chat template named"));
  EXPECT_EQ(with(R"({"chat_template": null})").value(), std::nullopt);
}

TEST(ModelFiles, ReadsSamplingDefaults) {
  for (const char* name : {"qwen3", "qwen3-f16.gguf"}) {
    ASSERT_OK_AND_ASSIGN(const auto defaults, Open(FixtureModel(name)).ReadSamplingDefaults());
    EXPECT_EQ(defaults.temperature, 0.6f);
    EXPECT_EQ(defaults.top_k, 20);
    EXPECT_EQ(defaults.top_p, 0.95f);
    EXPECT_EQ(defaults.min_p, fs::path(name).has_extension() ? 0.05f : 0) << "the file has none";
  }
  const Scratch folder("qwen3");
  Patch(folder, R"({"do_sample": false})", "generation_config.json");
  EXPECT_EQ(Open(folder.path()).ReadSamplingDefaults().value().temperature, 0);
  fs::remove(folder.path() / "generation_config.json");
  EXPECT_EQ(Open(folder.path()).ReadSamplingDefaults().value().temperature, 0);
}

TEST(ModelFiles, LoadsWeightsWithoutTextAndTextWithoutWeights) {
  for (const char* name : {"mistral", "layouts/aligned-16.gguf"}) {
    const ModelFiles files = Open(FixtureModel(name));
    EXPECT_OK(files.Describe());
    EXPECT_FALSE(files.LoadTokenizer().value().has_value());
    EXPECT_EQ(files.ReadChatTemplate().value(), std::nullopt);
    EXPECT_OK(files.ReadEndTokens(nullptr));
  }
  const Scratch folder("llama");
  fs::remove(folder.path() / "model.safetensors");
  fs::remove(folder.path() / "config.json");
  EXPECT_TRUE(Open(folder.path()).LoadTokenizer().value().has_value());
  const std::string header = ReadBytes(FixtureModel("llama-bf16.gguf")).substr(0, 20'000);
  EXPECT_TRUE(Open(folder.Write("cut.gguf", header)).LoadTokenizer().value().has_value());
}

TEST(ModelFiles, LoadsAVocabularyOnlyFile) {
  const std::optional<fs::path> data = ThirdPartyData();
  if (!data) GTEST_SKIP() << "needs ISOFUSE_TEST_DATA";
  const ModelFiles files = Open(*data / "vocab/ggml-vocab-gpt-2.gguf");
  EXPECT_EQ(files.LoadTokenizer().value().value().size(), 50257);
  EXPECT_THAT(files.Describe(), FailsWith("holds no weights"));
}

}  // namespace
}  // namespace isofuse::testing
