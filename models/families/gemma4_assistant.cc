// The assistants of Gemma 4: a few narrow layers that have only queries, and read the last caches
// of their model. Their input is a token's embedding and the hidden state that chose the token.
//
// Some rank clusters of tokens first, to save time. Here they score every token.
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/blocks/heads.h"
#include "models/families/family.h"
#include "models/families/gemma4.h"

namespace isofuse {
namespace {

// Finds the caches, and gives the layers the model's window and the position after its last token.
absl::StatusOr<SharedCaches> FitToModel(Gemma4Config& config, const ModelDescription& model,
                                        const Graph& graph, const Trunk& trunk) {
  SharedCaches caches = {};
  for (LayerConfig& layer : config.decoder.layers) {
    AttentionConfig& attention = layer.attention;
    int last = model.layers - 1;
    while (last >= 0 && (model.windows[last] > 0) != HasWindow(layer)) --last;
    if (last < 0 || graph.cache(trunk.caches[last].keys).head_size != attention.head_size ||
        graph.columns(trunk.caches[last].keys) != attention.kv_heads * attention.head_size) {
      return absl::InvalidArgumentError(
          absl::StrCat("is for another model: its layer ", layer.index, " needs a cache of ",
                       attention.kv_heads, " heads of ", attention.head_size));
    }
    caches[HasWindow(layer) ? 1 : 0] = trunk.caches[last];
    attention.window = model.windows[last];
    attention.rope.value().first_position = 1;
  }
  return caches;
}

absl::StatusOr<Graph> AddAssistant(Network net, const ModelDescription& model,
                                   Gemma4Config config) {
  constexpr Name kBefore = {"pre_projection", "nextn.pre_projection"};
  constexpr Name kAfter = {"post_projection", "nextn.post_projection"};
  GraphBuilder& builder = net.builder;
  const DecoderConfig& decoder = config.decoder;
  const Trunk trunk(builder.graph());
  ASSIGN_OR_RETURN(SharedCaches caches, FitToModel(config, model, builder.graph(), trunk));
  builder.Output(trunk.hidden_outputs);
  net.tensors.DropAllUnder("masked_embd_");

  DraftHeads heads = {.hidden = trunk.hidden_outputs, .common_tokens = model.vocabulary};
  heads.entry = heads.common_entry = AddGuessEntry(net, "guess", heads, [&](ValueId hidden) {
    const ValueId token =
        builder.Scale(builder.Embed(trunk.embedding), static_cast<float>(std::sqrt(model.width)));
    ValueId x = ProjectPair(net, token, hidden, kBefore, decoder.width());
    x = EmitLayers(net, decoder, x, [&](Network& net, const LayerConfig& layer, ValueId x) {
      return Gemma4Layer(net, layer, x, config, caches, std::nullopt);
    });
    x = Norm(net, x, tensor::kOutputNorm, decoder.layers.back().norm);
    const bool tied = !net.tensors.Find(tensor::kHead);
    if (!tied) net.tensors.Drop(tensor::kEmbedding);
    return Guess{.hidden = Project(net, x, kAfter, model.width),
                 .logits = Project(net, builder.SelectOutputs(x),
                                   tied ? tensor::kEmbedding : tensor::kHead, model.vocabulary)};
  });
  builder.SetHeads(heads);
  return std::move(net).Finish();
}

}  // namespace

bool NamesAssistant(Settings& settings) {
  const auto name = settings.Find<std::string>({"/model_type", "general.architecture"});
  return name == "gemma4_assistant" || name == "gemma4_unified_assistant" ||
         name == "gemma4-assistant";
}

Recipe ReadGemma4Assistant(Settings& settings) {
  const Gemma4Config config =
      ReadGemma4Config(settings, {.window = 512, .is_assistant = true}, /*layer_input=*/0);
  if (config.layer_input > 0)
    settings.RefuseAsUnsupported("an assistant with embeddings for its layers is not supported");
  int width = settings.container() == Container::kFolder ? 1536 : 0;
  ReadSize(settings, {"/backbone_hidden_size", "*.embedding_length_out"}, kMaxWidth, width);
  return {.description = {.width = width, .gguf_architecture = "gemma4"},
          .add_heads = [config](Network net, const ModelDescription& model) {
            return AddAssistant(std::move(net), model, config);
          }};
}

}  // namespace isofuse
