// BERT: learnt positions, attention both ways, and a layer norm after each residual sum.
// XLM-RoBERTa differs in where its positions start, and in the names of a reranker's head.
#include <algorithm>
#include <string>
#include <utility>

#include "models/blocks/attention.h"
#include "models/blocks/feed_forward.h"
#include "models/families/family.h"

namespace isofuse {
namespace {

struct BertConfig : DecoderConfig {
  int token_types = 2;
  int first_position = 0;  // The row of the table of positions that a first token takes.
  bool roberta = false;
};

void RefuseBertVariants(Settings& settings) {
  for (const auto& [key, supported] :
       {std::pair{"hidden_act", "gelu"}, {"position_embedding_type", "absolute"}}) {
    if (const std::string found = settings.Find<std::string>({key}).value_or(supported);
        found != supported) {
      settings.RefuseAsUnsupported("the ", key, " ", Quoted(found),
                                   " is not supported (supported: ", supported, ")");
    }
  }
  if (settings.Find<bool>({"is_decoder", "*.attention.causal"}).value_or(false))
    settings.RefuseAsUnsupported("BERT with causal attention is not supported");
}

BertConfig ReadBertConfig(Settings& settings, int first_position) {
  LayerConfig layer = {
      .width = 768,
      .norm = {.epsilon = 1e-12f, .centred = true},
      .attention = {.heads = 12},
      .feed_forward = {.width = 3072, .activation = ops::Activation::kExactGelu, .bias = true}};
  AttentionConfig& attention = layer.attention;
  BertConfig config;
  int layers = 12;
  int positions = 512;
  ReadSize(settings, {"num_hidden_layers", "*.block_count"}, kMaxLayers, layers);
  ReadSize(settings, {"hidden_size", "*.embedding_length"}, kMaxWidth, layer.width);
  ReadSize(settings, {"intermediate_size", "*.feed_forward_length"}, kMaxWidth,
           layer.feed_forward.width);
  ReadSize(settings, {"num_attention_heads", "*.attention.head_count"}, kMaxHeads, attention.heads);
  ReadSize(settings, {"max_position_embeddings", "*.context_length"}, kMaxContext, positions);
  ReadSize(settings, {"type_vocab_size", "tokenizer.ggml.token_type_count"}, kMaxHeads,
           config.token_types);
  ReadPositive(settings, {"layer_norm_eps", "*.attention.layer_norm_epsilon"}, layer.norm.epsilon);
  RefuseBertVariants(settings);
  if (layer.width % attention.heads != 0)
    settings.Refuse(attention.heads, " heads do not divide the width ", layer.width);
  if (first_position < 0 || first_position >= positions)
    settings.Refuse("\"pad_token_id\" leaves no position for a token");
  attention.kv_heads = attention.heads;
  attention.head_size = layer.width / attention.heads;
  config.layers.assign(layers, layer);
  config.first_position = first_position;
  config.trained_context = positions - first_position;
  return config;
}

// A reranker's graph takes each token's type as an input, one-hot. Any other token is of type 0.
ValueId AddTokenTypes(Network& net, const BertConfig& config, ValueId x) {
  GraphBuilder& builder = net.builder;
  const Weight types = net.tensors.TakeFloats({"embeddings.token_type_embeddings", "token_types"},
                                              config.token_types, config.width());
  if (net.ending != Ending::kScores || types.rows == 1)
    return builder.AddBias(x, builder.Constant(types.RowRange(0, 1)));
  return builder.Add(x, Apply(net, builder.Input(types.rows), {net.tensors.Transposed(types)}));
}

ValueId EmbedBertTokens(Network& net, const BertConfig& config) {
  GraphBuilder& builder = net.builder;
  constexpr Name kWords = {"embeddings.word_embeddings", "token_embd"};
  ValueId x = Embed(net, TakeEmbedding(net, kWords, config.width()), kWords);
  x = AddTokenTypes(net, config, x);
  const Weight positions =
      net.tensors.Take(Name{"embeddings.position_embeddings", "position_embd"},
                       config.first_position + config.trained_context, config.width());
  x = builder.Add(x, builder.EmbedPositions(builder.Constant(
                         positions.RowRange(config.first_position, config.trained_context))));
  return Norm(net, x, {"embeddings.LayerNorm", "token_embd_norm"}, config.layers.front().norm);
}

ValueId BertLayer(Network& net, const LayerConfig& layer, ValueId x) {
  const auto project = [&](ValueId input, Name name) {
    return Project(net, input, name, layer.width, {.bias = true});
  };
  const Qkv qkv = {project(x, {"encoder.layer.*.attention.self.query", tensor::kQuery.gguf}),
                   project(x, {"encoder.layer.*.attention.self.key", tensor::kKey.gguf}),
                   project(x, {"encoder.layer.*.attention.self.value", tensor::kValue.gguf})};
  const ValueId attended =
      project(Attend(net, qkv, layer.attention),
              {"encoder.layer.*.attention.output.dense", tensor::kAttentionOutput.gguf});
  x = Norm(net, net.builder.Add(x, attended),
           {"encoder.layer.*.attention.output.LayerNorm", "blk.*.attn_output_norm"}, layer.norm);
  const ValueId fed = UngatedFeedForward(net, x, layer.feed_forward,
                                         {"encoder.layer.*.intermediate.dense", tensor::kUp.gguf},
                                         {"encoder.layer.*.output.dense", tensor::kDown.gguf});
  return Norm(net, net.builder.Add(x, fed),
              {"encoder.layer.*.output.LayerNorm", "blk.*.layer_output_norm"}, layer.norm);
}

// Only the first token's score counts. Scoring all costs a twelfth of one layer, and lets every
// encoder end alike.
ValueId ScoreTokens(Network& net, const BertConfig& config, ValueId x) {
  const Name hidden = {config.roberta ? "classifier.dense" : "pooler.dense", "cls"};
  const Name score = {config.roberta ? "classifier.out_proj" : "classifier", "cls.output"};
  if (net.tensors.container() == Container::kGguf && !net.tensors.Find(hidden)) {
    net.tensors.Refuse(net.tensors.FullName(hidden),
                       "is missing: the converter drops BERT's pooler, so give the folder");
  }
  x = Project(net, x, hidden, config.width(), {.bias = true});
  return Project(net, net.builder.SoftCap(x, 1), score, 1, {.bias = true});  // That is tanh.
}

absl::StatusOr<Graph> BuildBert(Network net, const BertConfig& config) {
  net.builder.MakeBidirectional();
  net.options.cache_format = Format::kF16;  // No key outlives its step.
  ValueId x = EmitLayers(net, config, EmbedBertTokens(net, config), BertLayer);
  if (net.ending == Ending::kScores) x = ScoreTokens(net, config, x);
  net.builder.Output(x);
  // The heads of pre-training.
  for (const char* head : {"pooler.", "cls.predictions.", "cls.seq_relationship.", "lm_head."})
    net.tensors.DropAllUnder(head);
  net.adapter.Drop("pooler.dense");
  return std::move(net).Finish();
}

Recipe BertRecipe(const BertConfig& config) {
  Recipe recipe = {.description = DescribeDecoder(config),
                   .retrieves_as = Retriever::kEncoder,
                   .build = [config](Network net) { return BuildBert(std::move(net), config); }};
  recipe.description.max_context = config.trained_context;
  return recipe;
}

}  // namespace

Recipe ReadBert(Settings& settings) { return BertRecipe(ReadBertConfig(settings, 0)); }

// Its GGUF is BERT's, with the table of positions cut to match.
Recipe ReadXlmRoberta(Settings& settings) {
  const int padding = settings.Find<int>({"pad_token_id"}).value_or(1);
  BertConfig config = ReadBertConfig(settings, std::clamp(padding, -2, kMaxContext) + 1);
  config.roberta = true;
  return BertRecipe(config);
}

}  // namespace isofuse
