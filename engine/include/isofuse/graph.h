// Graphs of your own: build one from ops, compile it for a device, and run it on your data.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "isofuse/devices.h"
#include "isofuse/inspect.h"
#include "isofuse/model.h"
#include "isofuse/result.h"

namespace isofuse {
struct Internals;
}  // namespace isofuse

namespace isofuse::graph {

// A matrix of floats in one builder's graph. Its data lies row after row. Images have a row for
// each pixel, image after image and line after line, and a column for each channel.
class Tensor {
 public:
  // Its shape, which is 0 x 0 once the builder has failed.
  int rows() const { return rows_; }
  int columns() const { return columns_; }

 private:
  friend class Builder;

  uint64_t builder_ = 0;
  int index_ = 0;
  int rows_ = 0;
  int columns_ = 0;
};

// What Builder::Activate applies to each element.
enum class Activation : uint8_t {
  kRelu,      // max(x, 0)
  kSilu,      // x * sigmoid(x)
  kGelu,      // x * (1 + erf(x / sqrt(2))) / 2
  kTanhGelu,  // The same with tanh, as GPT-2 has it.
};

// How a window moves along one axis of an image. The default is an axis of one pixel.
struct Axis {
  int size = 1;      // The image's pixels.
  int window = 1;    // The window's taps.
  int stride = 1;    // Pixels from one place of the window to the next.
  int padding = 0;   // Pixels of zeros at each end.
  int dilation = 1;  // Pixels from one tap to the next.
};

// Builder::Attention applies these to the scores in this order.
struct AttentionOptions {
  // The columns of a head. Query head h reads key head h / (query heads / key heads).
  int head_size = 64;
  // Multiplies the scores. The default is 1 / sqrt(head_size).
  std::optional<float> scale = {};
  // If not 0, a score becomes soft_cap * tanh(score / soft_cap).
  float soft_cap = 0;
  // None, or one for each query head. Takes slope * |query's row - key's row| from a score.
  std::span<const float> alibi_slopes = {};
  // A row for each query and a column for each key, added in every head. -infinity hides a key.
  std::optional<Tensor> mask = {};
  // Hides the keys in later rows than the query's. There must be as many keys as queries.
  bool causal = false;
  // If not 0 and `causal`, a query sees only so many keys, its own row's being the last.
  int window = 0;
};

// Where and how a graph runs. Each field is as in LoadOptions.
struct CompileOptions {
  std::string backend = "auto";
  int device = 0;
  int threads = 0;
  bool fusion = true;
  std::vector<std::string> disabled_rules = {};
  std::string device_settings = {};
  bool portable = false;
};

// A graph on a device. The same inputs always give the same bits. Copies are cheap and refer to the
// same one, and calls from several threads take turns.
class ISOFUSE_API Program {
 public:
  struct ISOFUSE_PRIVATE Impl;

  // The data of each input, or the place for each output, in the order of their declaration.
  using Inputs = std::vector<std::span<const float>>;
  using Outputs = std::vector<std::span<float>>;

  // Where it runs.
  const Device& device() const;

  // The ops after fusion.
  const GraphListing& listing() const;

  // Copies the inputs to the device, runs the graph and copies the outputs back. Each span has to
  // be of its tensor's size.
  Result<void> Run(const Inputs& inputs, const Outputs& outputs) const;

  // Runs the graph on the inputs of the last Run, and times each kernel that it launches.
  Result<std::vector<KernelTiming>> Profile() const;

  // Bytes a second in one long read of the device's memory: the yardstick for a profile.
  Result<double> MeasureBandwidth() const;

 private:
  friend struct isofuse::Internals;
  explicit Program(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

// Collects ops. It copies the weights that it is given. Compile reports the first call that was
// wrong, so calls can nest. A tensor has fewer than 2^31 elements.
class ISOFUSE_API Builder {
 public:
  Builder();
  Builder(Builder&& other) noexcept;
  Builder& operator=(Builder&& other) noexcept;
  ~Builder();

  // Declares what Program::Run takes, and what it gives.
  Tensor Input(int rows, int columns);
  void Output(Tensor x);

  // Element by element.
  Tensor Add(Tensor a, Tensor b);
  Tensor Multiply(Tensor a, Tensor b);
  Tensor Scale(Tensor x, float factor);
  Tensor Activate(Tensor x, Activation activation);

  // Row by row. `bias` and `gain` have one number for each column.
  Tensor AddBias(Tensor x, std::span<const float> bias);
  Tensor RmsNorm(Tensor x, std::span<const float> gain, float epsilon = 1e-5f);
  Tensor LayerNorm(Tensor x, std::span<const float> gain, std::span<const float> bias,
                   float epsilon = 1e-5f);
  // A row that is all -infinity gives zeros.
  Tensor Softmax(Tensor x);

  // x * transpose(weights), which have a row for each column of the result, as in PyTorch's Linear.
  // GPUs multiply in f16 and add in f32.
  Tensor Linear(Tensor x, std::span<const float> weights);

  // A row for each place of the window, with the pixels under it side by side. For signals, leave
  // `down` at its default.
  Tensor Im2col(Tensor images, Axis down, Axis across);

  // Im2col and Linear. `filters` is [result channels][channels][down][across], as in PyTorch.
  Tensor Convolution(Tensor images, std::span<const float> filters, Axis down, Axis across);

  // softmax(queries * transpose(keys)) * values, in each head. Keys and values are rounded to f16.
  // A query that sees no key gives zeros.
  Tensor Attention(Tensor queries, Tensor keys, Tensor values,
                   const AttentionOptions& options = {});

  // Fuses the ops so far and puts them on a device. The program does not need the builder.
  Result<Program> Compile(const CompileOptions& options = {}) const;

 private:
  struct ISOFUSE_PRIVATE Impl;

  template <typename Work>
  ISOFUSE_PRIVATE Tensor Emit(const char* call, std::initializer_list<Tensor> operands, Work work);

  std::unique_ptr<Impl> impl_;
};

}  // namespace isofuse::graph
