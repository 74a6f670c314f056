#pragma once

#include <cstdint>
#include <functional>

#include "graph/status.h"
#include "models/blocks/config.h"
#include "models/blocks/decoder.h"
#include "models/blocks/network.h"
#include "models/files/settings.h"
#include "models/model_description.h"

namespace isofuse {

// How a family embeds or reranks, if it does.
enum class Retriever : uint8_t { kNone, kEncoder, kDecoder };

// Adds draft heads to the graph of `model`, which the network's builder holds.
using AddHeads = std::function<absl::StatusOr<Graph>(Network net, const ModelDescription& model)>;

// What a model's settings say, before any tensor is read.
struct Recipe {
  ModelDescription description;  // But for what the tensors tell.
  int short_rope_context = 0;    // If it has LongRoPE, the most that the short frequencies serve.
  Retriever retrieves_as = Retriever::kNone;
  std::function<absl::StatusOr<Graph>(Network net)> build;
  AddHeads add_heads = nullptr;  // If its files may have some, in a layer after the model's.
};

ModelDescription DescribeDecoder(const DecoderConfig& config);

// For a model that BuildDecoder can put together.
Recipe DecoderRecipe(const DecoderConfig& config, EmitLayer emit);

// A family reads its settings, leaving any error in them.
Recipe ReadBert(Settings& settings);
Recipe ReadGemma2(Settings& settings);
Recipe ReadGemma3(Settings& settings);
Recipe ReadGemma4(Settings& settings);
Recipe ReadGemma4Unified(Settings& settings);
Recipe ReadGpt2(Settings& settings);
Recipe ReadGptOss(Settings& settings);
Recipe ReadLfm2(Settings& settings);
Recipe ReadLlama(Settings& settings);
Recipe ReadMinistral3(Settings& settings);
Recipe ReadMistral(Settings& settings);
Recipe ReadMixtral(Settings& settings);
Recipe ReadPhi3(Settings& settings);
Recipe ReadQwen2(Settings& settings);
Recipe ReadQwen3(Settings& settings);
Recipe ReadQwen3Moe(Settings& settings);
Recipe ReadQwen35(Settings& settings);
Recipe ReadQwen35Moe(Settings& settings);
Recipe ReadSmolLm3(Settings& settings);
Recipe ReadXlmRoberta(Settings& settings);

// An assistant is nothing but draft heads. Its recipe has no `build`.
bool NamesAssistant(Settings& settings);
Recipe ReadGemma4Assistant(Settings& settings);

// By the family of language models that `settings` names.
absl::StatusOr<Recipe> ReadLanguageModel(Settings& settings);

}  // namespace isofuse
