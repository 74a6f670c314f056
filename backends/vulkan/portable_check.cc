#include "backends/vulkan/portable_check.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "backends/common/portable.h"
#include "backends/vulkan/driver/memory.h"
#include "backends/vulkan/measurements.h"
#include "backends/vulkan/program.h"
#include "backends/vulkan/weights/half.h"
#include "graph/builder.h"
#include "graph/formats/blocks.h"

namespace isofuse::vulkan {
namespace {

constexpr uint kTrials = 1024;

struct Expectation {
  const char* operation;
  float result;
};

float DotOfBytes(uint a, uint b) {
  const auto left = std::bit_cast<std::array<int8_t, 4>>(a);
  const auto right = std::bit_cast<std::array<int8_t, 4>>(b);
  return static_cast<float>(std::inner_product(left.begin(), left.end(), right.begin(), 0));
}

// In the order of shaders/portable/check.comp.
std::array<Expectation, 16> Expectations(float x, float y, uint bits) {
  return {{{"a product and a sum", x * y + x},
           {"the sign of zero", 0 + 0 * x},
           {"converting a signed integer", static_cast<float>(static_cast<int32_t>(bits))},
           {"converting an unsigned integer", static_cast<float>(bits)},
           {"an integer dot product", DotOfBytes(bits, bits * bits)},
           {"reading a small f16", HalfToFloat(bits & 0x87ff)},
           {"rounding to f16", static_cast<float>(ToHalf(x * y))},
           {"Short", portable::Short(x)},
           {"Narrow", portable::Narrow(x)},
           {"Reciprocal", portable::Reciprocal(y)},
           {"a setting's reciprocal", 1 / y},
           {"InverseRoot", portable::InverseRoot(y)},
           {"Exp", portable::Exp(x)},
           {"Log", portable::Log(y)},
           {"Gated", portable::Gated(y, x)},
           {"Softplus", portable::Softplus(x)}}};
}

// Q2_K has all that a format can ask of the matrices: short groups, and offsets. With scales of 1,
// its weights are small integers.
Weight WeightOfIntegers(int rows, std::mt19937& random) {
  const auto stored = std::make_shared<std::vector<blocks::Q2_K>>(rows);
  for (blocks::Q2_K& block : *stored) {
    std::ranges::generate(block.fields.bytes, std::ref(random));
    std::ranges::generate(block.codes.bytes, std::ref(random));
    block.scale = block.minimum = std::bit_cast<blocks::Half>(ToHalf(1));
  }
  return {"integers", Format::kQ2_K, rows, kUnit, std::as_bytes(std::span(*stored)), stored};
}

}  // namespace

absl::StatusOr<std::string> FindOtherArithmetic(const Context& context) {
  std::mt19937 random;
  const auto number = [&](int least, uint exponents) {
    const auto fraction = static_cast<float>(random() >> 8 | 1 << 23);
    return std::ldexp(fraction, least - 23 + static_cast<int>(random() % exponents));
  };
  std::vector<ArithmeticTrial> trials(kTrials);
  for (float sign = 1; ArithmeticTrial & trial : trials)
    trial = {number(-6, 13) * (sign = -sign), number(-16, 24), static_cast<uint>(random())};

  const Kernel kernel = {.shader = Shader::kPortableCheck,
                         .subgroup = static_cast<uint>(context.settings.row_subgroup),
                         .portable = true,
                         .integer_dots = static_cast<uint>(context.settings.integer_dots)};
  RETURN_IF_ERROR(RunOnBytes(context, kernel, {kTrials / kernel.threads},
                             std::as_writable_bytes(std::span(trials))));
  for (const ArithmeticTrial& trial : trials) {
    for (const float* got = trial.results;
         const auto [operation, result] : Expectations(trial.x, trial.y, trial.bits)) {
      if (std::bit_cast<uint>(*got++) != std::bit_cast<uint>(result)) return operation;
    }
  }
  return "";
}

// Every sum is an integer below 2^24, so their order does not matter.
absl::StatusOr<bool> IntegerMatricesAgree(Context context) {
  std::mt19937 random;
  const Weight weight = WeightOfIntegers(kIntegerRows, random);
  std::vector<float> inputs(size_t{kIntegerTokens} * kUnit);
  for (float& input : inputs) input = static_cast<float>(random() % 2001) - 1000;

  GraphBuilder builder(1);
  const ValueId x = builder.Input(kUnit, Rows::Fixed(kIntegerTokens));
  const ValueId product = builder.Product(x, builder.Constant(weight));
  builder.Output(product);
  ASSIGN_OR_RETURN(Graph graph, std::move(builder).Finish());
  ASSIGN_OR_RETURN(const Plan plan, MakePlan(std::move(graph), {.tokens = 1}));
  context.overrides += ",prefill_groups=1";
  context.hooks = {};
  ASSIGN_OR_RETURN(const std::unique_ptr<Program> program, MakeProgram(plan, context));
  RETURN_IF_ERROR(program->Upload(plan.buffer(x).offset, std::as_bytes(std::span(inputs))));
  RETURN_IF_ERROR(program->Submit({}));
  RETURN_IF_ERROR(program->Wait().status());
  std::vector<float> results(size_t{kIntegerTokens} * kIntegerRows);
  RETURN_IF_ERROR(
      program->Download(plan.buffer(product).offset, std::as_writable_bytes(std::span(results))));

  const std::vector<float> weights = weight.Decode();
  for (size_t i = 0; i < results.size(); ++i) {
    const float* row = &weights[i % kIntegerRows * kUnit];
    if (results[i] != std::inner_product(row, row + kUnit, &inputs[i / kIntegerRows * kUnit], 0.0f))
      return false;
  }
  return true;
}

}  // namespace isofuse::vulkan
