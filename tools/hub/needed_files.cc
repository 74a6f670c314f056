#include "tools/hub/needed_files.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tools/common/text.h"

namespace isofuse::tools::hub {
namespace {

constexpr std::array kOptionalFiles = {
    "generation_config.json",    "tokenizer_config.json",
    "chat_template.jinja",       "chat_template.json",
    "preprocessor_config.json",  "modules.json",
    "sentence_bert_config.json", "config_sentence_transformers.json"};
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
// The first part of a split model, name-00001-of-00003.gguf, stands for all and has the tokenizer.
constexpr const char* kFirstPart = "-00001-of-";

// Leaves out later parts, and image encoders.
std::vector<std::string> GgufModels(const FileNames& names) {
  std::vector<std::string> models;
  std::ranges::copy_if(names, std::back_inserter(models), [](const std::string& name) {
    return name.ends_with(".gguf") && !absl::StrContains(name, "mmproj") &&
           (absl::StrContains(name, kFirstPart) || !absl::StrContains(name, "-of-0"));
  });
  return models;
}

std::string Offer(const std::vector<std::string>& files) {
  constexpr size_t kMaxShown = 8;
  if (files.empty()) return "";
  std::vector<std::string> shown(std::min(files.size(), kMaxShown));
  std::ranges::transform(std::span(files).first(shown.size()), shown.begin(), Quoted);
  return "; name a file as in hf:owner/repo:Q4_K_M or hf:owner/repo/file.gguf, such as " +
         absl::StrJoin(shown, ", ");
}

void Require(const std::string& name, const FileNames& names) {
  if (!IsFileName(name)) throw Failure(Quoted(name) + " cannot be a file of the model");
  if (!names.contains(name)) throw Failure("there is no " + name + Offer(GgufModels(names)));
}

// Q4_K is not in "model-Q4_K_M.gguf", nor F16 in "model-BF16.gguf".
bool IsQuantisedAs(const std::string& file, const std::string& quantisation) {
  const auto words = [](const std::string& text) {
    return absl::StrReplaceAll(absl::AsciiStrToUpper("-" + text + "-"), {{".", "-"}, {"/", "-"}});
  };
  const std::string wanted = words(quantisation);
  return absl::StrContains(words(file), wanted) ||
         absl::StrContains(words(file), "_" + wanted.substr(1));
}

std::string ChooseGguf(const std::string& quantisation, const FileNames& names) {
  std::vector<std::string> files = GgufModels(names);
  std::erase_if(files, [&](const std::string& file) { return !IsQuantisedAs(file, quantisation); });
  if (files.empty()) {
    throw Failure("there is no " + quantisation + " GGUF file" + Offer(GgufModels(names)));
  }
  // Draft heads may lie beside their model.
  const auto is_heads = [](const std::string& file) {
    return std::filesystem::path(file).filename().string().starts_with("mtp-");
  };
  if (!std::ranges::all_of(files, is_heads)) std::erase_if(files, is_heads);
  if (files.size() > 1) throw Failure("several files are " + quantisation + Offer(files));
  return files.front();
}

std::vector<std::string> PartsOf(const std::string& file) {
  std::vector<std::string> parts = {file};
  const size_t stem = file.rfind(kFirstPart);
  int count = 0;
  if (stem != std::string::npos) std::sscanf(&file[stem], "-00001-of-%5d", &count);
  for (int part = 2; part <= count; ++part) {
    parts.push_back(absl::StrFormat("%s-%05d-of-%05d.gguf", file.substr(0, stem), part, count));
  }
  return parts;
}

std::filesystem::path GatherGguf(const std::string& file, Need need, const Supply& supply) {
  const std::vector<std::string> parts = need == Need::kWeights ? PartsOf(file) : std::vector{file};
  for (const std::string& part : parts) Require(part, supply.names);
  if (need == Need::kWeights) supply.vet(parts);
  std::ranges::for_each(parts, supply.obtain);
  return supply.snapshot / file;
}

FileNames Safetensors(const Supply& supply) {
  if (supply.names.contains(kWeights) || !supply.names.contains(kShardIndex)) return {kWeights};
  supply.obtain(kShardIndex);
  const auto index = nlohmann::json::parse(ReadText(supply.snapshot / kShardIndex));
  FileNames shards;
  for (const nlohmann::json& shard : index.at("weight_map")) shards.insert(shard);
  return shards;
}

// Such as 1_Pooling/config.json, which is how sentence-transformers names them.
bool IsModuleConfig(const std::string& name) {
  return name.ends_with("/config.json") && absl::ascii_isdigit(name.front()) &&
         std::ranges::count(name, '/') == 1 && IsFileName(name);
}

bool IsOptional(const std::string& name) {
  return std::ranges::count(kOptionalFiles, name) > 0 || IsModuleConfig(name) ||
         (name.starts_with("additional_chat_templates/") && name.ends_with(".jinja") &&
          IsFileName(name));
}

std::filesystem::path GatherFolder(Need need, const Supply& supply) {
  if (supply.names.contains("adapter_config.json") && !supply.names.contains("config.json")) {
    throw Failure("this is an adapter, not a model; download it, and give it to --lora");
  }
  Require("config.json", supply.names);
  supply.obtain("config.json");
  for (const std::string& name : supply.names) {
    if (IsOptional(name)) supply.obtain(name);
  }
  FileNames large = {"tokenizer.json"};
  if (need == Need::kWeights) {
    supply.vet({});
    large.merge(Safetensors(supply));
  }
  for (const std::string& name : large) Require(name, supply.names);
  std::ranges::for_each(large, supply.obtain);
  return supply.snapshot;
}

}  // namespace

std::filesystem::path GatherFiles(const ModelName& model, Need need, const Supply& supply) {
  if (!model.is_gguf()) return GatherFolder(need, supply);
  return GatherGguf(model.file.empty() ? ChooseGguf(model.quantisation, supply.names) : model.file,
                    need, supply);
}

}  // namespace isofuse::tools::hub
