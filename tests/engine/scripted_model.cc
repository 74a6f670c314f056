#include "tests/engine/scripted_model.h"

#include <nlohmann/json.hpp>

#include "tests/support/results.h"

namespace isofuse::testing {

ScriptedModel::ScriptedModel(const std::vector<std::string>& special,
                             const std::vector<std::string>& not_special)
    : Scratch("llama") {
  nlohmann::json tokenizer = nlohmann::json::parse(ReadBytes(path() / "tokenizer.json"));
  int id = 3 + 256;
  tokenizer["model"]["merges"].clear();
  std::erase_if(tokenizer["model"]["vocab"].get_ref<nlohmann::json::object_t&>(),
                [&](const auto& entry) { return entry.second >= id; });
  for (const auto* markers : {&special, &not_special}) {
    for (const std::string& marker : *markers) {
      nlohmann::json token = tokenizer["added_tokens"][0];
      token.update({{"id", id++}, {"content", marker}, {"special", markers == &special}});
      tokenizer["added_tokens"].push_back(token);
    }
  }
  Write("tokenizer.json", tokenizer.dump());
}

TextCodec ScriptedModel::codec() const { return Must(TextCodec::Load(path())); }

TokenId ScriptedModel::Id(const std::string& marker) const {
  return Must(codec().Encode(marker, false)).at(0);
}

Model ScriptedModel::Writing(const std::vector<std::string>& texts, int context) const {
  const TextCodec text_codec = codec();
  std::vector<TokenId> start;
  nlohmann::json biases = nlohmann::json::array();
  const auto add = [&](TokenId token) {
    start.push_back(token);
    biases.push_back({start, 100 * start.size()});
  };
  for (const std::string& text : texts) {
    for (const TokenId token : Must(text_codec.Encode(text, false))) add(token);
  }
  add(2);
  Write("generation_config.json", nlohmann::json{{"sequence_bias", biases}}.dump());
  return Must(Model::Load(path(), {.backend = "cpu", .threads = 1, .context = context}));
}

}  // namespace isofuse::testing
