#include "models/blocks/adapter_supply.h"

#include "absl/strings/str_cat.h"
#include "models/blocks/tensor_names.h"
#include "models/files/errors.h"

namespace isofuse {

void AdapterSupply::Refuse(const std::string& problem) {
  const std::string& base = adapter_.base_model;
  status_.Update(absl::InvalidArgumentError(
      absl::StrCat("cannot take the adapter ", adapter_.path.string(),
                   base.empty() ? "" : ", made for " + Quoted(base), ": ", problem)));
}

bool AdapterSupply::HasShape(const Weight& weight, int rows, int columns) {
  if (weight.rows == rows && weight.columns == columns) return true;
  Refuse(absl::StrCat("tensor ", Quoted(weight.name), " is ", weight.rows, " x ", weight.columns,
                      ", but this model needs ", rows, " x ", columns));
  return false;
}

void AdapterSupply::CheckArchitecture(std::string_view gguf_name) {
  if (container() == Container::kGguf && adapter_.architecture != gguf_name)
    Refuse("it is for the architecture " + Quoted(adapter_.architecture));
}

std::optional<Weight> AdapterSupply::TakeWhole(const std::string& name, const Weight& like) {
  const auto found = adapter_.whole.extract(name);
  if (found.empty() || !HasShape(found.mapped(), like.rows, like.columns)) return std::nullopt;
  return found.mapped();
}

void AdapterSupply::ReplaceTables(Tensors& model, Container container) {
  if (adapter_.container != Container::kFolder) return;
  const auto key = [&](Name name) { return std::string(name.in(container)) + ".weight"; };
  for (const Name embedding : {tensor::kEmbedding, tensor::kGpt2Embedding}) {
    if (!model.contains(key(embedding))) continue;
    const Weight original = model.at(key(embedding));
    const auto replace = [&](Name saved, const char* suffix, Name target) {
      const std::optional<Weight> table = TakeWhole(std::string(saved.folder) + suffix, original);
      if (!table) return false;
      model[key(target)] = *table;
      model.erase(std::string(target.in(container)) + ".scale");
      return true;
    };
    // Beside an update, PEFT saves the model's own table, which a tied head goes on sharing.
    const bool tied = !model.contains(key(tensor::kHead));
    replace(embedding, ".base_layer.weight", embedding);
    replace(tensor::kHead, ".base_layer.weight", tied ? embedding : tensor::kHead);
    // One of modules_to_save is a copy, which it does not.
    const Weight shared = model.at(key(embedding));
    replace(tensor::kHead, ".weight", tensor::kHead);
    if (replace(embedding, ".weight", embedding)) model.try_emplace(key(tensor::kHead), shared);
  }
}

std::optional<LowRank> AdapterSupply::Take(const std::string& matrix, int rows, int columns,
                                           bool down_transposed) {
  const auto found = adapter_.updates.extract(matrix);
  if (found.empty()) {
    if (const auto missing = adapter_.promised ? adapter_.promised(matrix) : std::nullopt)
      Refuse("tensor " + Quoted(*missing) + " is missing");
    return std::nullopt;
  }
  const LowRank& update = found.mapped();
  const int rank = update.rank();
  const bool fits =
      down_transposed ? HasShape(update.down, columns, rank) : HasShape(update.down, rank, columns);
  return fits && HasShape(update.up, rows, rank) ? std::optional(update) : std::nullopt;
}

absl::Status AdapterSupply::Finish() {
  if (!adapter_.updates.empty()) {
    Refuse("tensor " + Quoted(adapter_.updates.begin()->second.down.name) +
           " is for a matrix that this model lacks, or for an expert's, which is not supported");
  }
  if (!adapter_.whole.empty()) {
    Refuse("tensor " + Quoted(adapter_.whole.begin()->second.name) +
           " is not supported: only LoRA matrices are, and a whole embedding or head");
  }
  return status_;
}

}  // namespace isofuse
