#include "models/families/decoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"

namespace isofuse {
namespace {

Weight PartOfVector(const Weight& vector, int first, int count) {
  if (count == vector.columns || vector.data.empty()) return vector;
  const Weight column = Weight::FromFloats(vector.name, vector.columns, vector.Decode());
  Weight part = column.RowRange(first, count);
  std::swap(part.rows, part.columns);
  return part;
}

std::vector<float> TakeDivisors(Name name, int pairs, TensorSupply& tensors) {
  const Weight weight = tensors.Take(name, 1, pairs);
  if (!tensors.status().ok()) return {};
  std::vector<float> divisors = weight.Decode();
  if (!AreDivisors(divisors, pairs))
    tensors.Refuse(weight.name, "holds a value that is not positive");
  return divisors;
}

}  // namespace

Decoder::Decoder(DecoderConfig config, Tensors tensors, int context, GraphOptions options)
    : config_(std::move(config)),
      options_(options),
      tensors_(config_.container, std::move(tensors)),
      builder_(context) {}

absl::StatusOr<Graph> Decoder::Build(Layer layer) && {
  const Weight* table = tensors_.Find(config_.embedding);
  const int vocabulary = table ? table->rows : 1;
  const WeightId embedding =
      builder_.Constant(tensors_.Take(config_.embedding, vocabulary, config_.width));
  ValueId x = builder_.Embed(embedding);
  if (config_.embedding_scale != 1) x = builder_.Scale(x, config_.embedding_scale);
  if (const std::optional<Name>& name = config_.position_table) {
    Weight positions = tensors_.Take(*name, config_.trained_context, config_.width);
    x = Add(x, builder_.EmbedPositions(builder_.Constant(std::move(positions))));
  } else {
    rotation_ = window_rotation_ = MakeRotation(config_.rope, TakeRopeDivisors());
    if (config_.window_rope) window_rotation_ = MakeRotation(*config_.window_rope, {});
  }

  for (; layer_ < config_.layers && tensors_.status().ok(); ++layer_) {
    builder_.SetScope(absl::StrCat("layer", layer_, "."));
    tensors_.SetLayer(layer_);
    x = layer(*this, x);
  }

  builder_.SetScope("");
  x = builder_.SelectOutputs(Norm(x, config_.output_norm));
  const WeightId head =
      config_.tied_head && !Has(tensor::kHead)
          ? embedding
          : builder_.Constant(tensors_.Take(tensor::kHead, vocabulary, config_.width));
  ValueId logits = builder_.Product(x, head);
  if (config_.logit_cap > 0) logits = builder_.SoftCap(logits, config_.logit_cap);
  builder_.Output(logits);
  builder_.Sample(logits);

  RETURN_IF_ERROR(tensors_.Finish());
  return std::move(builder_).Finish();
}

Decoder::Qkv Decoder::NormHeads(Qkv qkv) {
  return {.q = NormOver(config_.head_size, qkv.q, tensor::kQueryNorm),
          .k = NormOver(config_.head_size, qkv.k, tensor::kKeyNorm),
          .v = qkv.v};
}

Decoder::Qkv Decoder::ProjectQkv(ValueId x) {
  const int kv_columns = config_.kv_heads * config_.head_size;
  return {.q = Project(x, tensor::kQuery, config_.heads * config_.head_size, config_.qkv_bias),
          .k = Project(x, tensor::kKey, kv_columns, config_.qkv_bias),
          .v = Project(x, tensor::kValue, kv_columns, config_.qkv_bias)};
}

Decoder::Qkv Decoder::ProjectJoinedQkv(ValueId x, Name name) {
  const int kv_columns = config_.kv_heads * config_.head_size;
  const std::vector<ValueId> parts = ProjectParts(
      x, name, {config_.heads * config_.head_size, kv_columns, kv_columns}, config_.qkv_bias);
  return {parts[0], parts[1], parts[2]};
}

ValueId Decoder::Attend(Qkv qkv, Name output) {
  const int context = builder_.graph().context;
  const int window = config_.WindowOf(layer_);
  if (const std::optional<ops::Rotation>& rotation = window > 0 ? window_rotation_ : rotation_) {
    qkv.q = builder_.Rope(qkv.q, *rotation);
    qkv.k = builder_.Rope(qkv.k, *rotation);
  }
  const ValueId keys = builder_.CacheWrite(qkv.k, config_.head_size, options_.cache_format);
  const ValueId values = builder_.CacheWrite(qkv.v, config_.head_size, options_.cache_format);
  const int divisor = config_.attention_divisor > 0 ? config_.attention_divisor : config_.head_size;
  // A window that holds the whole context hides nothing, and need not ask anything of a back end.
  const Scoring scoring = {.scale = static_cast<float>(1 / std::sqrt(divisor)),
                           .soft_cap = config_.attention_cap,
                           .window = window < context ? window : 0};
  const ValueId mixed = builder_.Attention(qkv.q, keys, values, scoring);
  return Project(mixed, output, config_.width, config_.attention_output_bias);
}

ValueId Decoder::GateAndDown(ValueId gate, ValueId up) {
  const ValueId gated = builder_.Multiply(builder_.Activate(gate, config_.activation), up);
  return Project(gated, tensor::kDown, config_.width, config_.feed_forward_bias);
}

ValueId Decoder::FeedForward(ValueId x) {
  const bool bias = config_.feed_forward_bias;
  const ValueId gate = Project(x, tensor::kGate, config_.feed_forward, bias);
  return GateAndDown(gate, Project(x, tensor::kUp, config_.feed_forward, bias));
}

ValueId Decoder::JoinedFeedForward(ValueId x, Name gate_and_up) {
  const std::vector<ValueId> parts = ProjectParts(
      x, gate_and_up, {config_.feed_forward, config_.feed_forward}, config_.feed_forward_bias);
  return GateAndDown(parts[0], parts[1]);
}

ValueId Decoder::UngatedFeedForward(ValueId x, Name up, Name down) {
  const ValueId hidden = Project(x, up, config_.feed_forward, config_.feed_forward_bias);
  return Project(builder_.Activate(hidden, config_.activation), down, config_.width,
                 config_.feed_forward_bias);
}

ValueId Decoder::MixtureOfExperts(ValueId x) {
  const ExpertsConfig& experts = config_.experts;
  const ValueId logits = Project(x, tensor::kRouter, experts.count, /*needs_bias=*/false);
  const ops::Route route = builder_.Route(logits, experts.used, experts.renormalise);
  const auto project = [&](ValueId input, Name name, int rows, int columns) {
    std::vector<WeightId> weights;
    for (Weight& weight : tensors_.TakeExperts(name, experts.count, rows, columns)) {
      weights.push_back(builder_.Constant(std::move(weight)));
    }
    return builder_.ExpertProduct(input, std::move(weights), route.experts);
  };
  const ValueId gate = project(x, tensor::kExpertGates, experts.feed_forward, config_.width);
  const ValueId up = project(x, tensor::kExpertUps, experts.feed_forward, config_.width);
  const ValueId gated = builder_.Multiply(builder_.Activate(gate, config_.activation), up);
  return builder_.MixExperts(
      project(gated, tensor::kExpertDowns, config_.width, experts.feed_forward), route.shares);
}

ValueId Decoder::NormOver(int columns, ValueId x, Name name) {
  Weight stored = tensors_.Take(name, 1, columns);
  if (config_.gain_offset != 0 && tensors_.status().ok()) {
    std::vector<float> gains = stored.Decode();
    for (float& gain : gains) gain += config_.gain_offset;
    stored = Weight::FromFloats(stored.name, 1, std::move(gains));
  }
  const WeightId gain = builder_.Constant(std::move(stored));
  if (!config_.layer_norms) return builder_.RmsNorm(x, gain, config_.norm_epsilon);
  const WeightId bias = builder_.Constant(tensors_.Take(name, 1, columns, ".bias"));
  return builder_.LayerNorm(x, gain, bias, config_.norm_epsilon);
}

ValueId Decoder::Project(ValueId x, Name name, int columns, bool needs_bias) {
  return ProjectParts(x, name, {columns}, needs_bias).front();
}

std::vector<ValueId> Decoder::ProjectParts(ValueId x, Name name, const std::vector<int>& columns,
                                           bool needs_bias) {
  const int depth = builder_.graph().columns(x);
  const int total = std::reduce(columns.begin(), columns.end());
  const Weight weight = config_.transposed ? tensors_.TakeTransposed(name, total, depth)
                                           : tensors_.Take(name, total, depth);
  const bool has_bias =
      needs_bias || (config_.container == Container::kGguf && tensors_.Find(name, ".bias"));
  const Weight bias = has_bias ? tensors_.Take(name, 1, total, ".bias") : Weight();
  std::vector<ValueId> parts;
  for (int first = 0; const int count : columns) {
    ValueId part = builder_.Product(x, builder_.Constant(weight.RowRange(first, count)));
    if (has_bias)
      part = builder_.AddBias(part, builder_.Constant(PartOfVector(bias, first, count)));
    parts.push_back(part);
    first += count;
  }
  return parts;
}

std::vector<float> Decoder::TakeRopeDivisors() {
  const RopeConfig& rope = config_.rope;
  const int pairs = config_.head_size / 2;
  if (rope.scaling != RopeScaling::kLongRope) {
    return Has(tensor::kRopeDivisors) ? TakeDivisors(tensor::kRopeDivisors, pairs, tensors_)
                                      : std::vector<float>();
  }
  if (config_.container == Container::kFolder)
    return options_.long_rope ? rope.long_divisors : rope.short_divisors;
  std::vector<float> for_short = TakeDivisors(tensor::kShortRopeDivisors, pairs, tensors_);
  std::vector<float> for_long = TakeDivisors(tensor::kLongRopeDivisors, pairs, tensors_);
  return options_.long_rope ? for_long : for_short;
}

ops::Rotation Decoder::MakeRotation(const RopeConfig& rope, std::span<const float> divisors) {
  Weight table = MakeRopeTable(rope, config_.head_size, builder_.graph().context, divisors);
  return {.table = builder_.Constant(std::move(table)), .pairing = config_.pairing};
}

ValueId PreNormLayer(Decoder& decoder, ValueId x) {
  const Decoder::Qkv qkv = decoder.ProjectQkv(decoder.Norm(x, tensor::kAttentionNorm));
  x = decoder.Add(x, decoder.Attend(qkv));
  return decoder.Add(x, decoder.FeedForward(decoder.Norm(x, tensor::kFeedForwardNorm)));
}

}  // namespace isofuse
