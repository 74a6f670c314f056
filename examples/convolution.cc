// A residual block of convolutions, through the graph API: convolution_example
#include <isofuse/graph.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <vector>

namespace {

constexpr int kSide = 32;
constexpr int kChannels = 16;

int Fail(const isofuse::Error& error) {
  std::cerr << error.message() << '\n';
  return 1;
}

}  // namespace

int main() {
  namespace graph = isofuse::graph;
  std::mt19937 random(7);
  const auto noise = [&](int count) {
    std::vector<float> numbers(count);
    std::ranges::generate(numbers, [&] { return std::normal_distribution(0.0f, 0.1f)(random); });
    return numbers;
  };

  graph::Builder builder;
  const auto convolve = [&](graph::Tensor x) {
    const graph::Axis axis = {.size = kSide, .window = 3, .padding = 1};
    x = builder.Convolution(x, noise(kChannels * kChannels * 3 * 3), axis, axis);
    return builder.Activate(builder.AddBias(x, noise(kChannels)), graph::Activation::kRelu);
  };
  const graph::Tensor image = builder.Input(kSide * kSide, kChannels);
  builder.Output(builder.Add(image, convolve(convolve(image))));
  const auto program = builder.Compile();
  if (!program) return Fail(program.error());

  const std::vector<float> pixels = noise(image.rows() * image.columns());
  std::vector<float> result(pixels.size());
  if (const auto ran = program->Run({pixels}, {result}); !ran) return Fail(ran.error());
  std::cout << program->listing().text << "brightest on " << program->device().name << ": "
            << std::ranges::max(result) << '\n';
}
