// GPT-2: layer norms, learnt positions, biases everywhere and a feed-forward block without a gate.
#include <string>

#include "models/families/family.h"

namespace isofuse {
namespace {

constexpr Name kFirstNorm = {"h.*.ln_1", "blk.*.attn_norm"};
constexpr Name kAttentionInput = {"h.*.attn.c_attn", "blk.*.attn_qkv"};
constexpr Name kAttentionOutput = {"h.*.attn.c_proj", "blk.*.attn_output"};
constexpr Name kSecondNorm = {"h.*.ln_2", "blk.*.ffn_norm"};
constexpr Name kUp = {"h.*.mlp.c_fc", "blk.*.ffn_up"};
constexpr Name kDown = {"h.*.mlp.c_proj", "blk.*.ffn_down"};

void RefuseGpt2Variants(Settings& settings) {
  const auto activation = settings.Find<std::string>({.folder = "activation_function"});
  if (activation && activation != "gelu_new" && activation != "gelu_pytorch_tanh") {
    settings.RefuseAsUnsupported("activation ", Quoted(*activation),
                                 " is not supported (supported: gelu_new)");
  }
  if (!settings.Find<bool>({.folder = "scale_attn_weights"}).value_or(true) ||
      settings.Find<bool>({.folder = "scale_attn_by_inverse_layer_idx"}).value_or(false)) {
    settings.RefuseAsUnsupported("GPT-2 with another scale of attention is not supported");
  }
}

DecoderConfig ReadGpt2Config(Settings& settings) {
  DecoderConfig config = {.container = settings.container(),
                          .layers = 12,
                          .width = 768,
                          .heads = 12,
                          .trained_context = 1024,
                          .norm_epsilon = 1e-5f,
                          .tied_head = true,
                          .qkv_bias = true,
                          .attention_output_bias = true,
                          .feed_forward_bias = true,
                          .activation = ops::Activation::kGelu,
                          .position_table = Name{"wpe", "position_embd"},
                          .layer_norms = true,
                          .transposed = settings.container() == Container::kFolder,
                          .embedding = {"wte", "token_embd"},
                          .output_norm = {"ln_f", "output_norm"}};
  ReadSize(settings, {"n_layer", "*.block_count"}, kMaxLayers, config.layers);
  ReadSize(settings, {"n_embd", "*.embedding_length"}, kMaxWidth, config.width);
  ReadSize(settings, {"n_inner", "*.feed_forward_length"}, kMaxWidth, config.feed_forward,
           4 * config.width);
  ReadSize(settings, {"n_head", "*.attention.head_count"}, kMaxHeads, config.heads);
  ReadSize(settings, {"n_positions", "*.context_length"}, kMaxContext, config.trained_context);
  ReadPositive(settings, {"layer_norm_epsilon", "*.attention.layer_norm_epsilon"},
               config.norm_epsilon);
  settings.Read({.folder = "tie_word_embeddings"}, config.tied_head);
  RefuseGpt2Variants(settings);
  if (config.width % config.heads != 0)
    settings.Refuse(config.heads, " heads do not divide the width ", config.width);
  config.kv_heads = config.heads;
  config.head_size = config.width / config.heads;
  return config;
}

ValueId Gpt2Layer(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectJoinedQkv(decoder.Norm(x, kFirstNorm), kAttentionInput);
  x = decoder.Add(x, decoder.Attend(qkv, kAttentionOutput));
  return decoder.Add(x, decoder.UngatedFeedForward(decoder.Norm(x, kSecondNorm), kUp, kDown));
}

}  // namespace

const Family kGpt2 = {{"gpt2", "gpt2"}, ReadGpt2Config, Gpt2Layer};

}  // namespace isofuse
