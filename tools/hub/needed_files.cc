#include "tools/hub/needed_files.h"

#include <array>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_format.h"
#include "models/files/json.h"

namespace isofuse::hub {
namespace {

constexpr std::array kOptionalFiles = {"generation_config.json", "tokenizer_config.json",
                                       "chat_template.jinja", "chat_template.json"};
constexpr const char* kShardIndex = "model.safetensors.index.json";

absl::Status Require(const std::string& name, const Obtain& obtain) {
  RETURN_IF_ERROR(CheckFileName(name));
  ASSIGN_OR_RETURN(const bool found, obtain(name));
  return found ? absl::OkStatus() : absl::NotFoundError("there is no " + name);
}

// The first part of a split model, name-00001-of-00003.gguf, stands for all and has the tokenizer.
absl::Status GatherGguf(const std::string& file, Need need, const Obtain& obtain) {
  RETURN_IF_ERROR(Require(file, obtain));
  const size_t stem = file.rfind("-00001-of-");
  if (need == Need::kTokenizer || stem == std::string::npos) return absl::OkStatus();
  int count = 0;
  if (std::sscanf(&file[stem], "-00001-of-%5d", &count) != 1) return absl::OkStatus();
  for (int part = 2; part <= count; ++part) {
    RETURN_IF_ERROR(Require(
        absl::StrFormat("%s-%05d-of-%05d.gguf", file.substr(0, stem), part, count), obtain));
  }
  return absl::OkStatus();
}

absl::Status GatherSafetensors(const std::filesystem::path& snapshot, const Obtain& obtain) {
  ASSIGN_OR_RETURN(const bool whole, obtain("model.safetensors"));
  if (whole) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool sharded, obtain(kShardIndex));
  if (!sharded) return absl::NotFoundError("there is no model.safetensors");
  ASSIGN_OR_RETURN(const JsonTree index, ReadJsonFile(snapshot / kShardIndex));
  std::set<std::string> shards;
  for (const nlohmann::json& shard : index->at("weight_map")) shards.insert(shard);
  for (const std::string& shard : shards) RETURN_IF_ERROR(Require(shard, obtain));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::filesystem::path> GatherFiles(const ModelName& model, Need need,
                                                  const std::filesystem::path& snapshot,
                                                  const Obtain& obtain) {
  if (!model.file.empty()) {
    RETURN_IF_ERROR(GatherGguf(model.file, need, obtain));
    return snapshot / model.file;
  }
  // Optional files come first, so that an interrupted run always lacks a required one.
  for (const char* name : kOptionalFiles) RETURN_IF_ERROR(obtain(name).status());
  RETURN_IF_ERROR(Require("config.json", obtain));
  if (const auto config = ReadJsonFile(snapshot / "config.json", kMaxSettingsBytes);
      need == Need::kWeights && config.ok() && (*config)->contains("num_mel_bins")) {
    RETURN_IF_ERROR(obtain("preprocessor_config.json").status());
  }
  RETURN_IF_ERROR(Require("tokenizer.json", obtain));
  if (need == Need::kWeights) RETURN_IF_ERROR(GatherSafetensors(snapshot, obtain));
  return snapshot;
}

}  // namespace isofuse::hub
