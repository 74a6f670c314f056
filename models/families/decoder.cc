#include "models/families/decoder.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "models/files/errors.h"

namespace isofuse {
namespace {

template <typename... Parts>
absl::Status TensorError(std::string_view name, const Parts&... problem) {
  return absl::InvalidArgumentError(absl::StrCat("tensor ", Quoted(name), problem...));
}

}  // namespace

Decoder::Decoder(const DecoderConfig& config, Tensors tensors, int context)
    : config_(config), tensors_(std::move(tensors)), builder_(context) {}

absl::StatusOr<Graph> Decoder::Build(Layer layer) && {
  if (tensors_.empty()) return absl::InvalidArgumentError("holds no weights");
  const auto table = tensors_.find(FullName(tensor::kEmbedding, ".weight"));
  const int vocabulary = table == tensors_.end() ? 1 : table->second.rows;
  const WeightId embedding = builder_.Constant(Take(tensor::kEmbedding, vocabulary, config_.width));
  rotation_ = MakeRotation();

  ValueId x = builder_.Embed(embedding);
  for (; layer_ < config_.layers && status_.ok(); ++layer_) {
    builder_.SetScope(absl::StrCat("layer", layer_, "."));
    x = layer(*this, x);
  }

  builder_.SetScope("");
  x = builder_.SelectOutputs(Norm(x, tensor::kOutputNorm));
  const WeightId head = config_.tied_head && !Has(tensor::kHead)
                            ? embedding
                            : builder_.Constant(Take(tensor::kHead, vocabulary, config_.width));
  const ValueId logits = builder_.Product(x, head);
  builder_.Output(logits);
  builder_.Sample(logits);

  RETURN_IF_ERROR(status_);
  if (!tensors_.empty()) {
    return TensorError(tensors_.begin()->first, " is left over: this variant is not supported");
  }
  return std::move(builder_).Finish();
}

Decoder::Qkv Decoder::ProjectQkv(ValueId x) {
  const int kv_columns = config_.kv_heads * config_.head_size;
  return {.q = Project(x, tensor::kQuery, config_.heads * config_.head_size, config_.qkv_bias),
          .k = Project(x, tensor::kKey, kv_columns, config_.qkv_bias),
          .v = Project(x, tensor::kValue, kv_columns, config_.qkv_bias)};
}

ValueId Decoder::Attend(Qkv qkv) {
  const ValueId queries = builder_.Rope(qkv.q, rotation_);
  const ValueId keys = builder_.CacheWrite(builder_.Rope(qkv.k, rotation_), config_.head_size);
  const ValueId values = builder_.CacheWrite(qkv.v, config_.head_size);
  const auto scale = static_cast<float>(1 / std::sqrt(config_.head_size));
  const ValueId scores = builder_.Scale(builder_.AttentionScores(queries, keys), scale);
  const ValueId weights = builder_.Softmax(builder_.CausalMask(scores), builder_.graph().context);
  return Project(builder_.AttentionValues(weights, values), tensor::kAttentionOutput, config_.width,
                 config_.attention_output_bias);
}

ValueId Decoder::FeedForward(ValueId x) {
  const bool bias = config_.feed_forward_bias;
  const ValueId gate = builder_.Silu(Project(x, tensor::kGate, config_.feed_forward, bias));
  const ValueId up = Project(x, tensor::kUp, config_.feed_forward, bias);
  return Project(builder_.Multiply(gate, up), tensor::kDown, config_.width, bias);
}

std::string Decoder::FullName(Name name, std::string_view suffix) const {
  const std::string pattern = std::string(name.in(config_.container)).append(suffix);
  return absl::StrReplaceAll(pattern, {{"*", absl::StrCat(layer_)}});
}

bool Decoder::Has(Name name, std::string_view suffix) const {
  return !name.in(config_.container).empty() && tensors_.contains(FullName(name, suffix));
}

// After an error, gives a weight of the right shape without data, so that emitting can go on.
Weight Decoder::Take(Name name, int rows, int columns, std::string_view suffix) {
  const std::string full_name = FullName(name, suffix);
  const auto found = tensors_.extract(full_name);
  if (found.empty()) {
    status_.Update(TensorError(full_name, " is missing"));
  } else if (const Weight& weight = found.mapped();
             weight.rows != rows || weight.columns != columns) {
    status_.Update(TensorError(full_name, " is ", weight.rows, " x ", weight.columns,
                               ", but the configuration needs ", rows, " x ", columns));
  } else {
    return weight;
  }
  return {.name = full_name, .rows = rows, .columns = columns};
}

ValueId Decoder::NormOver(int columns, ValueId x, Name gain) {
  return builder_.RmsNorm(x, builder_.Constant(Take(gain, 1, columns)), config_.norm_epsilon);
}

ValueId Decoder::Project(ValueId x, Name name, int columns, bool needs_bias) {
  const int depth = builder_.graph().columns(x);
  const ValueId product = builder_.Product(x, builder_.Constant(Take(name, columns, depth)));
  if (needs_bias || (config_.container == Container::kGguf && Has(name, ".bias"))) {
    return builder_.AddBias(product, builder_.Constant(Take(name, 1, columns, ".bias")));
  }
  return product;
}

ops::Rotation Decoder::MakeRotation() {
  std::vector<float> divisors;
  if (Has(tensor::kRopeDivisors)) {
    const Weight weight = Take(tensor::kRopeDivisors, 1, config_.head_size / 2);
    if (status_.ok()) divisors = weight.Decode();
    if (!std::all_of(divisors.begin(), divisors.end(), [](float value) { return value > 0; })) {
      status_.Update(TensorError(weight.name, " holds a value that is not positive"));
    }
  }
  Weight table = MakeRopeTable(config_.rope, config_.head_size, builder_.graph().context, divisors);
  return {.table = builder_.Constant(std::move(table)), .pairing = config_.pairing};
}

ValueId PreNormLayer(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectQkv(decoder.Norm(x, tensor::kAttentionNorm));
  x = decoder.Add(x, decoder.Attend(qkv));
  return decoder.Add(x, decoder.FeedForward(decoder.Norm(x, tensor::kFeedForwardNorm)));
}

}  // namespace isofuse
