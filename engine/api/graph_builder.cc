// The public builder checks each call as it comes, so the inner one only ever sees valid operands.
#include <atomic>
#include <cmath>
#include <utility>

#include "engine/api/graph_program.h"
#include "engine/base/errors.h"
#include "graph/builder.h"
#include "graph/verifier.h"

namespace isofuse::graph {
namespace {

using Floats = std::span<const float>;
using Emitted = absl::StatusOr<ValueId>;

uint64_t NextSerial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

absl::StatusOr<Weight> MatrixOf(const char* name, Floats numbers, int64_t columns) {
  if (numbers.empty() || numbers.size() % columns != 0 || !std::in_range<int>(numbers.size()))
    return Invalid(numbers.size(), " ", name, " do not make rows of ", columns);
  return Weight::FromFloats(name, static_cast<int>(numbers.size() / columns),
                            {numbers.begin(), numbers.end()});
}

absl::StatusOr<WeightId> VectorOf(GraphBuilder& graph, const char* name, Floats numbers,
                                  int count) {
  if (std::ssize(numbers) != count)
    return Invalid(name, " has ", numbers.size(), " numbers where ", count, " are needed");
  return graph.Constant(Weight::FromFloats(name, 1, {numbers.begin(), numbers.end()}));
}

absl::Status CheckEpsilon(float epsilon) {
  return std::isfinite(epsilon) && epsilon >= 0 ? absl::OkStatus()
                                                : Invalid("epsilon is ", epsilon);
}

ops::Sweep SweepOf(Axis axis) {
  return {axis.size, axis.window, axis.stride, axis.padding, axis.dilation};
}

absl::StatusOr<ops::Activation> InnerActivation(Activation activation) {
  switch (activation) {
    case Activation::kRelu:
      return ops::Activation::kRelu;
    case Activation::kSilu:
      return ops::Activation::kSilu;
    case Activation::kGelu:
      return ops::Activation::kExactGelu;
    case Activation::kTanhGelu:
      return ops::Activation::kGelu;
  }
  return Invalid("there is no activation ", static_cast<int>(activation));
}

absl::Status CheckAttention(Tensor queries, Tensor keys, Tensor values,
                            const AttentionOptions& options) {
  if (options.head_size < 1 || keys.columns() % options.head_size != 0)
    return Invalid("keys of ", keys.columns(), " columns are not heads of ", options.head_size);
  if (values.rows() != keys.rows() || values.columns() != keys.columns())
    return Invalid("the keys and the values differ in shape");
  if (options.causal && queries.rows() != keys.rows())
    return Invalid("it is causal, but has ", queries.rows(), " queries and ", keys.rows(), " keys");
  if (options.window != 0 && !options.causal) return Invalid("it has a window, but is not causal");
  if (options.mask && options.mask->columns() != keys.rows())
    return Invalid("the mask has ", options.mask->columns(), " columns for ", keys.rows(), " keys");
  return absl::OkStatus();
}

}  // namespace

struct Builder::Impl {
  static ValueId Id(Tensor x) { return static_cast<ValueId>(x.index_); }

  const uint64_t serial = NextSerial();
  GraphBuilder graph{/*context=*/1};
  absl::Status status;
};

Builder::Builder() : impl_(std::make_unique<Impl>()) {}
Builder::Builder(Builder&& other) noexcept = default;
Builder& Builder::operator=(Builder&& other) noexcept = default;
Builder::~Builder() = default;

template <typename Work>
Tensor Builder::Emit(const char* call, std::initializer_list<Tensor> operands, Work work) {
  if (!impl_->status.ok()) return {};
  const Graph& graph = impl_->graph.graph();
  const Emitted value = Catching([&]() -> Emitted {
    for (const Tensor& operand : operands) {
      if (operand.builder_ != impl_->serial) return Invalid("a tensor is not of this builder");
    }
    ASSIGN_OR_RETURN(const ValueId result, Emitted(work(impl_->graph)));
    RETURN_IF_ERROR(Verify(graph));
    return result;
  });
  if (!value.ok()) {
    impl_->status = {value.status().code(), absl::StrCat(call, ": ", value.status().message())};
    return {};
  }
  Tensor tensor;
  tensor.builder_ = impl_->serial;
  tensor.index_ = static_cast<int>(*value);
  tensor.rows_ = graph.rows(*value).fixed;
  tensor.columns_ = graph.columns(*value);
  return tensor;
}

Tensor Builder::Input(int rows, int columns) {
  return Emit("Input", {}, [&](GraphBuilder& g) { return g.Input(columns, Rows::Fixed(rows)); });
}

void Builder::Output(Tensor x) {
  Emit("Output", {x}, [&](GraphBuilder& g) {
    g.Output(Impl::Id(x));
    return Impl::Id(x);
  });
}

Tensor Builder::Add(Tensor a, Tensor b) {
  return Emit("Add", {a, b}, [&](GraphBuilder& g) { return g.Add(Impl::Id(a), Impl::Id(b)); });
}

Tensor Builder::Multiply(Tensor a, Tensor b) {
  return Emit("Multiply", {a, b},
              [&](GraphBuilder& g) { return g.Multiply(Impl::Id(a), Impl::Id(b)); });
}

Tensor Builder::Scale(Tensor x, float factor) {
  return Emit("Scale", {x}, [&](GraphBuilder& g) { return g.Scale(Impl::Id(x), factor); });
}

Tensor Builder::Activate(Tensor x, Activation activation) {
  return Emit("Activate", {x}, [&](GraphBuilder& g) -> Emitted {
    ASSIGN_OR_RETURN(const ops::Activation inner, InnerActivation(activation));
    return g.Activate(Impl::Id(x), inner);
  });
}

Tensor Builder::AddBias(Tensor x, Floats bias) {
  return Emit("AddBias", {x}, [&](GraphBuilder& g) -> Emitted {
    ASSIGN_OR_RETURN(const WeightId biases, VectorOf(g, "bias", bias, x.columns()));
    return g.AddBias(Impl::Id(x), biases);
  });
}

Tensor Builder::RmsNorm(Tensor x, Floats gain, float epsilon) {
  return Emit("RmsNorm", {x}, [&](GraphBuilder& g) -> Emitted {
    RETURN_IF_ERROR(CheckEpsilon(epsilon));
    ASSIGN_OR_RETURN(const WeightId gains, VectorOf(g, "gain", gain, x.columns()));
    return g.RmsNorm(Impl::Id(x), gains, epsilon);
  });
}

Tensor Builder::LayerNorm(Tensor x, Floats gain, Floats bias, float epsilon) {
  return Emit("LayerNorm", {x}, [&](GraphBuilder& g) -> Emitted {
    RETURN_IF_ERROR(CheckEpsilon(epsilon));
    ASSIGN_OR_RETURN(const WeightId gains, VectorOf(g, "gain", gain, x.columns()));
    ASSIGN_OR_RETURN(const WeightId biases, VectorOf(g, "bias", bias, x.columns()));
    return g.LayerNorm(Impl::Id(x), gains, biases, epsilon);
  });
}

Tensor Builder::Softmax(Tensor x) {
  return Emit("Softmax", {x}, [&](GraphBuilder& g) { return g.Softmax(Impl::Id(x), x.columns()); });
}

Tensor Builder::Linear(Tensor x, Floats weights) {
  return Emit("Linear", {x}, [&](GraphBuilder& g) -> Emitted {
    ASSIGN_OR_RETURN(Weight matrix, MatrixOf("weights", weights, x.columns()));
    return g.Product(Impl::Id(x), g.Constant(std::move(matrix)));
  });
}

Tensor Builder::Im2col(Tensor images, Axis down, Axis across) {
  return Emit("Im2col", {images}, [&](GraphBuilder& g) {
    return g.Im2col(Impl::Id(images), SweepOf(down), SweepOf(across));
  });
}

Tensor Builder::Convolution(Tensor images, Floats filters, Axis down, Axis across) {
  return Emit("Convolution", {images}, [&](GraphBuilder& g) -> Emitted {
    const ops::Im2col window = {Impl::Id(images), SweepOf(down), SweepOf(across)};
    ASSIGN_OR_RETURN(const Shape patches, PatchesOf(g.graph(), window));
    ASSIGN_OR_RETURN(const Weight matrix, MatrixOf("filters", filters, patches.columns));
    return g.Convolution(window.x, matrix, window.down, window.across);
  });
}

Tensor Builder::Attention(Tensor queries, Tensor keys, Tensor values,
                          const AttentionOptions& options) {
  const auto attend = [&](GraphBuilder& g) -> Emitted {
    RETURN_IF_ERROR(CheckAttention(queries, keys, values, options));
    const int size = options.head_size;
    Scoring scoring = {.scale = options.scale.value_or(1 / std::sqrt(size)),
                       .soft_cap = options.soft_cap,
                       .causal = options.causal,
                       .window = options.window};
    if (options.mask) scoring.mask = Impl::Id(*options.mask);
    if (!options.alibi_slopes.empty()) {
      ASSIGN_OR_RETURN(scoring.slopes,
                       VectorOf(g, "alibi_slopes", options.alibi_slopes, queries.columns() / size));
    }
    const ValueId key_cache = g.CacheWrite(Impl::Id(keys), {CacheRole::kKeys, size});
    const ValueId value_cache = g.CacheWrite(Impl::Id(values), {CacheRole::kValues, size});
    return g.Attention(Impl::Id(queries), key_cache, value_cache, scoring);
  };
  return Emit("Attention", {queries, keys, values, options.mask.value_or(queries)}, attend);
}

Result<Program> Builder::Compile(const CompileOptions& options) const {
  return Attempt([&]() -> absl::StatusOr<Program> {
    RETURN_IF_ERROR(impl_->status);
    const Graph& graph = impl_->graph.graph();
    if (graph.outputs.empty()) return Invalid("the graph has no output");
    return CompileProgram(graph, options);
  });
}

}  // namespace isofuse::graph
