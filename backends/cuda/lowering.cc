#include "backends/cuda/lowering.h"

#include <algorithm>
#include <initializer_list>
#include <utility>
#include <variant>

#include "backends/cuda/kernels/attention.h"
#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/embed.h"
#include "backends/cuda/kernels/norms.h"
#include "backends/cuda/kernels/product.h"
#include "backends/cuda/kernels/sampling.h"
#include "backends/cuda/step_encoding.h"

namespace isofuse::cuda {
namespace {

// Attention reads keys and values in different orders, and which a cache holds shows in its reader.
bool HoldsValues(const Graph& graph, ValueId cache) {
  return std::ranges::any_of(graph.ops, [&](const Op& op) {
    const auto* attention = std::get_if<ops::Attention>(&op);
    return attention != nullptr && attention->value_cache == cache;
  });
}

class Lowering {
 public:
  Lowering(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
           const StepBinding& step)
      : plan_(plan),
        graph_(plan.graph),
        hardware_(hardware),
        weights_(weights),
        storage_(storage),
        step_(step) {}

  Chain Run() && {
    for (const Op& op : graph_.ops) {
      const Operands operands = OperandsOf(op);
      if (RowsOf(operands.outputs.empty() ? operands.inputs[0] : operands.outputs[0]) == 0)
        continue;
      op_ = &op;
      scratch_ = Region(storage_.scratch);
      std::visit(
          [this](const auto& typed) {
            if constexpr (requires { this->Lower(typed); }) Lower(typed);
          },
          op);
      chain_.scratch_bytes = std::max(chain_.scratch_bytes, scratch_.used());
    }
    return std::move(chain_);
  }

  // ---- Elementwise ops ----

  void Lower(const ops::Add& op) {
    formulas::Sum sum = {static_cast<int>(op.terms.size())};
    std::ranges::transform(op.terms, sum.terms, [&](ValueId term) { return Data(term); });
    Map(op.out, sum, op.squares);
  }
  void Lower(const ops::SelectOutputs& op) { Map(op.out, formulas::Selected{Data(op.x)}); }
  void Lower(const ops::AddBias& op) {
    Map(op.out, formulas::Biased{Data(op.x), weights_.Floats(op.bias)});
  }
  void Lower(const ops::Multiply& op) { Map(op.out, formulas::Multiplied{Data(op.a), Data(op.b)}); }
  void Lower(const ops::Scale& op) { Map(op.out, formulas::Scaled{Data(op.x), op.factor}); }
  void Lower(const ops::Silu& op) { Map(op.out, formulas::Activated{Data(op.x)}); }
  void Lower(const ops::CausalMask& op) {
    Map(op.out, formulas::Masked{Data(op.x), graph_.context});
  }
  void Lower(const ops::Rope& op) {
    Map(op.out, formulas::Rotated{Data(op.x), Turns(op.rotation), HeadPairs(op.rotation),
                                  PairStride(op.rotation)});
  }
  void Lower(const ops::CacheWrite& op) {
    Map(op.cache, formulas::Cached{Data(op.x), CacheOf(op.cache)});
  }
  void Lower(const ops::AttentionScores& op) {
    Map(op.out, formulas::Scores{Data(op.queries), CacheOf(op.key_cache),
                                 Group(op.queries, op.key_cache), graph_.context});
  }
  void Lower(const ops::AttentionValues& op) {
    Map(op.out, formulas::WeightedValues{Data(op.weights), CacheOf(op.value_cache),
                                         Group(op.out, op.value_cache), graph_.context});
  }

  // ---- Products ----

  void Lower(const ops::Product& op) {
    Multiply(op.input, RowsOf(op.out),
             {{.matrix = weights_.Matrix(MatrixRecipe::Single(op.projection)),
               .residual = Data(op.residual),
               .out = Data(op.out),
               .squares = Data(op.squares)}});
  }

  void Lower(const ops::GatedProduct& op) {
    if (graph_[op.gate.weight].format == graph_[op.up.weight].format) {
      Multiply(op.input, RowsOf(op.out),
               {{.matrix = weights_.Matrix(MatrixRecipe::Interleaved(op.gate, op.up)),
                 .out = Data(op.out)}});
      return;
    }
    // A tile has one format, so these two cannot meet in an epilogue.
    const ProductPart gate = IntoScratch(op.gate, RowsOf(op.out));
    const ProductPart up = IntoScratch(op.up, RowsOf(op.out));
    Multiply(op.input, RowsOf(op.out), {gate, up});
    Map(op.out, formulas::Multiplied{gate.out, up.out, true}, {}, "gate");
  }

  void Lower(const ops::QkvProduct& op) {
    const int tokens = step_.shape.rows;
    const ProductPart v = {.matrix = weights_.Matrix(MatrixRecipe::Single(op.v)),
                           .cache = CacheOf(op.value_cache)};
    if (!op.q_norm || !op.k_norm) {
      const auto rotated = [&](const ops::Projection& projection, float* out, Cache cache) {
        return ProductPart{
            .matrix = weights_.Matrix(MatrixRecipe::Single(projection, PairStride(op.rotation))),
            .rotation = Turns(op.rotation),
            .head_pairs = HeadPairs(op.rotation),
            .out = out,
            .cache = cache};
      };
      Multiply(
          op.input, tokens,
          {rotated(op.q, Data(op.queries), {}), rotated(op.k, nullptr, CacheOf(op.key_cache)), v});
      return;
    }
    const ProductPart q = IntoScratch(op.q, tokens);
    const ProductPart k = IntoScratch(op.k, tokens);
    Multiply(op.input, tokens, {q, k, v});
    const auto heads = [&](const ProductPart& part, const ops::Norm& norm) {
      return HeadNormParams::Heads{part.matrix.rows / graph_[norm.gain].columns, part.out,
                                   weights_.Floats(norm.gain), norm.epsilon};
    };
    Emit(NormAndRotateHeads(
             {tokens, step_.tables.rows, heads(q, *op.q_norm), heads(k, *op.k_norm),
              Turns(op.rotation), PairStride(op.rotation), Data(op.queries), CacheOf(op.key_cache)},
             hardware_),
         "heads");
  }

  // ---- The rest ----

  void Lower(const ops::Embed& op) {
    Emit(Embed({weights_.Matrix(MatrixRecipe::Single({op.table})), step_.shape.rows,
                step_.tables.rows, storage_.chosen, Data(op.out), Data(op.squares)},
               hardware_));
  }

  void Lower(const ops::RmsNorm& op) {
    Emit(RmsNorm({GroupsOf(op.x, graph_[op.norm.gain].columns, op.out),
                  weights_.Floats(op.norm.gain), Data(op.norm.squares), op.norm.epsilon},
                 hardware_));
  }

  void Lower(const ops::Softmax& op) { Emit(Softmax(GroupsOf(op.x, op.width, op.out), hardware_)); }

  void Lower(const ops::Attention& op) {
    const AttentionParams params = {step_.tables,
                                    Data(op.queries),
                                    CacheOf(op.key_cache),
                                    CacheOf(op.value_cache),
                                    Group(op.queries, op.key_cache),
                                    op.scale,
                                    Data(op.out)};
    const int spans = MaxKeySpans(plan_);
    const size_t heads = static_cast<size_t>(spans) * params.heads();

    const SplitParams split = {
        params,
        step_.shape.rows,
        {spans, scratch_.Take<float2>(heads), scratch_.Take<float>(heads * params.keys.head_size)}};
    if (step_.shape.tiles > 0) Emit(TiledAttention(params, step_.shape.tiles));
    if (step_.shape.has_spans) Emit(SplitAttention(split, hardware_));
    chain_.origins.back().bytes_per_key = 2 * sizeof(uint16_t) * graph_.columns(op.key_cache);
    if (step_.shape.has_long_rows) Emit(MergeSpans(split, hardware_), "merge");
  }

  void Lower(const ops::Sample& op) {
    SamplingParams params = {.outputs = step_.shape.outputs,
                             .vocabulary = graph_.columns(op.logits),
                             .logits = Data(op.logits),
                             .rows = step_.tables.outputs,
                             .chosen = storage_.chosen,
                             .choices = step_.choices};
    params.summaries =
        scratch_.Take<ChunkSummary>(static_cast<size_t>(params.outputs) * params.chunks());
    Emit(SummariseLogits(params, hardware_), "summary");
    Emit(ChooseTokens(params));
  }

 private:
  void Emit(Launch launch, const char* stage = "", size_t weight_bytes = 0) {
    chain_.launches.push_back(std::move(launch));
    chain_.origins.push_back({op_, stage, weight_bytes});
  }

  template <typename Formula>
  void Map(ValueId out, const Formula& formula, std::optional<ValueId> squares = {},
           const char* stage = "") {
    Emit(Elementwise({RowsOf(out), graph_.columns(out), Data(out), Data(squares), step_.tables},
                     formula, hardware_),
         stage);
  }

  void Multiply(const ops::ProductInput& input, int tokens,
                std::initializer_list<ProductPart> parts) {
    ProductParams params = {
        .tokens = tokens,
        .rows = step_.tables.rows,
        .input = {.x = Data(input.x),
                  .depth = graph_.columns(input.x),
                  .outputs = input.outputs_only ? step_.tables.outputs : nullptr}};
    if (input.norm) {
      params.input.gain = weights_.Floats(input.norm->gain);
      params.input.squares = Data(input.norm->squares);
      params.input.epsilon = input.norm->epsilon;
    }
    size_t bytes = 0;
    for (const ProductPart& part : parts) {
      params.parts[params.part_count++] = part;
      bytes += part.matrix.tiles() * part.matrix.tile_bytes();
    }
    StagedInput& staged = params.staged = StagingFor(params, hardware_);
    if (staged.padded_tokens > 0) {
      staged.halves =
          reinterpret_cast<uint4*>(scratch_.Take(staged.halves_bytes(params.input.depth)));
      staged.factors = reinterpret_cast<float*>(scratch_.Take(staged.factors_bytes()));
      Emit(StageInput(params, hardware_), "input");
    }
    const auto product = staged.tile_tokens > 0 ? TiledProduct : StreamedProduct;
    Emit(product(params, hardware_), "", bytes);
  }

  ProductPart IntoScratch(const ops::Projection& projection, int tokens) {
    const PackedMatrix& matrix = weights_.Matrix(MatrixRecipe::Single(projection));
    return {.matrix = matrix,
            .out = scratch_.Take<float>(static_cast<size_t>(tokens) * matrix.rows)};
  }

  int RowsOf(ValueId value) const {
    return graph_[value].shape.rows == Rows::kOutputs ? step_.shape.outputs : step_.shape.rows;
  }

  // Null for a cache, or for no value.
  float* Data(std::optional<ValueId> value) const {
    if (!value || storage_.arena == nullptr || plan_.buffer(*value).bytes == 0) return nullptr;
    return reinterpret_cast<float*>(storage_.arena + plan_.buffer(*value).offset);
  }

  Cache CacheOf(ValueId cache) const {
    const Shape& shape = graph_[cache].shape;
    return {storage_.caches.empty() ? nullptr : storage_.caches.at(cache),
            shape.columns / shape.head_size, shape.head_size,
            HoldsValues(graph_, cache) ? Cache::kValues : Cache::kKeys};
  }

  Groups GroupsOf(ValueId x, int width, ValueId out) const {
    return {RowsOf(x) * (graph_.columns(x) / width), width, Data(x), Data(out)};
  }

  int Group(ValueId queries, ValueId cache) const {
    return graph_.columns(queries) / graph_.columns(cache);
  }

  const float2* Turns(const ops::Rotation& rotation) {
    return reinterpret_cast<const float2*>(weights_.Floats(rotation.table));
  }
  int HeadPairs(const ops::Rotation& rotation) const { return graph_[rotation.table].columns / 2; }
  int PairStride(const ops::Rotation& rotation) const {
    return rotation.pairing == ops::Pairing::kHalves ? HeadPairs(rotation) : 1;
  }

  const Plan& plan_;
  const Graph& graph_;
  const Hardware& hardware_;
  Weights& weights_;
  const Storage& storage_;
  const StepBinding& step_;
  Chain chain_;
  const Op* op_ = nullptr;
  Region scratch_;
};

}  // namespace

bool CanLower(const Op& op) {
  return std::visit(
      [](const auto& typed) {
        return requires(Lowering & lowering) { lowering.Lower(typed); };
      },
      op);
}

Chain Lower(const Plan& plan, const Hardware& hardware, Weights& weights, const Storage& storage,
            const StepBinding& step) {
  return Lowering(plan, hardware, weights, storage, step).Run();
}

}  // namespace isofuse::cuda
