// The part of ModelFiles that reads draft heads.
#include <algorithm>
#include <utility>

#include "models/families/family.h"
#include "models/model_files.h"
#include "models/source.h"

namespace isofuse {
namespace {

struct StoredHeads {
  HeadsIn place = HeadsIn::kNone;
  Recipe recipe;
  Tensors tensors;
  int vocabulary = 0;  // If the files tell.
};

absl::StatusOr<StoredHeads> ReadStoredHeads(const ModelSource& source) {
  ASSIGN_OR_RETURN(Settings settings, source.ReadModelSettings());
  StoredHeads heads;
  const bool assistant = NamesAssistant(settings);
  if (assistant) {
    heads.recipe = ReadGemma4Assistant(settings);
    RETURN_IF_ERROR(settings.status());
  } else {
    ASSIGN_OR_RETURN(heads.recipe, ReadLanguageModel(settings));
  }
  if (!heads.recipe.add_heads) return heads;
  ASSIGN_OR_RETURN(const Tensors all, source.ReadTensors());
  ASSIGN_OR_RETURN(heads.tensors,
                   assistant ? all : source.ReadHeadTensors(heads.recipe.description.layers));
  if (!assistant && heads.tensors.empty()) return heads;
  const auto is_of_first_layer = [](const auto& entry) { return LayerIn(entry.first) == "0"; };
  heads.place = !assistant && std::ranges::any_of(all, is_of_first_layer) ? HeadsIn::kModel
                                                                          : HeadsIn::kOwnFiles;
  const auto embedding =
      all.find(std::string(tensor::kEmbedding.in(source.container())) + ".weight");
  if (embedding != all.end()) heads.vocabulary = embedding->second.rows;
  return heads;
}

}  // namespace

absl::StatusOr<HeadsIn> ModelFiles::FindHeads() const {
  ASSIGN_OR_RETURN(const StoredHeads heads, ReadStoredHeads(*source_));
  return heads.place;
}

absl::StatusOr<Graph> ModelFiles::AddHeadsTo(const ModelDescription& model, Graph graph,
                                             GraphOptions options) const {
  ASSIGN_OR_RETURN(StoredHeads heads, ReadStoredHeads(*source_));
  if (heads.place == HeadsIn::kNone) return FileError(path(), "has no draft heads");
  if (heads.vocabulary != 0 && heads.vocabulary != model.vocabulary) {
    return FileError(path(), "has another vocabulary: ", heads.vocabulary,
                     " tokens, where the model has ", model.vocabulary);
  }
  const ModelDescription& meant = heads.recipe.description;
  if (meant.gguf_architecture != model.gguf_architecture || meant.width != model.width) {
    return FileError(path(), "is for a ", meant.gguf_architecture, " model of width ", meant.width,
                     ", not a ", model.gguf_architecture, " model of width ", model.width);
  }
  absl::StatusOr<Graph> whole = heads.recipe.add_heads(
      {.builder = GraphBuilder(std::move(graph)),
       .tensors = TensorSupply(source_->container(), std::move(heads.tensors), Purpose::kRun),
       .options = options},
      model);
  if (!whole.ok()) return FileError(path(), whole.status().message());
  return whole;
}

}  // namespace isofuse
