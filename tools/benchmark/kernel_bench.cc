// kernel-bench: times single ops on each back end that has a device. Names are OP/SHAPE/BACKEND.
//
// The times are the device's own, without copies to and from it. "share" is the least traffic that
// the op needs, over that time, as a share of the bandwidth of one long read.
#include <benchmark/benchmark.h>
#include <isofuse/isofuse.h>

#include <array>
#include <string>
#include <vector>

namespace {

using isofuse::graph::Builder;
using isofuse::graph::Tensor;
using Buffers = std::vector<std::vector<float>>;

// A graph with data for its inputs and room for its outputs.
struct Workload {
  Tensor Input(int rows, int columns) {
    std::vector<float>& data = inputs.emplace_back(static_cast<size_t>(rows) * columns);
    for (size_t i = 0; i < data.size(); ++i)
      data[i] = static_cast<float>(i * 7919 % 1021) / 256 - 2;
    bytes += sizeof(float) * data.size();
    return builder.Input(rows, columns);
  }

  void Output(Tensor x) {
    bytes +=
        sizeof(float) * outputs.emplace_back(static_cast<size_t>(x.rows()) * x.columns()).size();
    builder.Output(x);
  }

  Builder builder;
  Buffers inputs;
  Buffers outputs;
  size_t bytes = 0;
};

void Softmax(Workload& w, int rows, int columns) {
  w.Output(w.builder.Softmax(w.Input(rows, columns)));
}

void LayerNorm(Workload& w, int rows, int columns) {
  const std::vector<float> ones(columns, 1);
  w.Output(w.builder.LayerNorm(w.Input(rows, columns), ones, ones));
}

void AddRmsNorm(Workload& w, int rows, int columns) {
  const Tensor sum = w.builder.Add(w.Input(rows, columns), w.Input(rows, columns));
  w.Output(sum);
  w.Output(w.builder.RmsNorm(sum, std::vector<float>(columns, 1)));
}

// 32 heads of 64. The kernel reads keys and values in f16, and rounding them is not timed.
void Attention(Workload& w, int queries, int keys) {
  constexpr int kWidth = 32 * 64;
  const Tensor cached = w.Input(keys, kWidth);
  w.Output(w.builder.Attention(w.Input(queries, kWidth), cached, cached));
}

// A window of 3 x 3.
void Im2col(Workload& w, int channels, int side) {
  const isofuse::graph::Axis axis = {.size = side, .window = 3, .padding = 1};
  w.Output(w.builder.Im2col(w.Input(side * side, channels), axis, axis));
}

struct Case {
  const char* op;
  void (*build)(Workload&, int, int);
  int first;
  int second;
};

constexpr auto kCases = std::to_array<Case>({
    {"softmax", Softmax, 8192, 50257},
    {"softmax", Softmax, 1, 151936},
    {"layer_norm", LayerNorm, 65536, 768},
    {"layer_norm", LayerNorm, 16384, 4096},
    {"layer_norm", LayerNorm, 8, 16384},
    {"add_rms_norm", AddRmsNorm, 1, 4096},
    {"add_rms_norm", AddRmsNorm, 16384, 4096},
    {"attention", Attention, 1, 512},
    {"attention", Attention, 7, 512},
    {"attention", Attention, 1, 1024},
    {"attention", Attention, 7, 1024},
    {"im2col", Im2col, 320, 128},
});

void Time(benchmark::State& state, const Case& timed, const std::string& backend) {
  const auto failed = [&](const auto& result) {
    if (!result) state.SkipWithError(result.error().message().c_str());
    return !result;
  };
  Workload w;
  timed.build(w, timed.first, timed.second);
  const auto program = w.builder.Compile({.backend = backend});
  if (failed(program)) return;
  if (failed(
          program->Run({w.inputs.begin(), w.inputs.end()}, {w.outputs.begin(), w.outputs.end()})))
    return;
  const auto bandwidth = program->MeasureBandwidth();
  if (failed(bandwidth)) return;

  double total = 0;
  while (state.KeepRunning()) {
    const auto kernels = program->Profile();
    if (failed(kernels)) return;
    double seconds = 0;
    for (const isofuse::KernelTiming& kernel : *kernels) {
      if (kernel.name != "cache_write") seconds += kernel.seconds;
    }
    state.SetIterationTime(seconds);
    total += seconds;
  }
  const double rate = static_cast<double>(w.bytes * state.iterations()) / total;
  state.counters["GB/s"] = rate / 1e9;
  state.counters["share"] = rate / *bandwidth;
  state.SetLabel(program->device().name);
}

}  // namespace

int main(int argc, char** argv) {
  // A fixed count, as each search for one would set the gigabytes up again.
  constexpr int kIterations = 20;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const std::string& backend : isofuse::Backends()) {
    if (!isofuse::Devices(backend)) continue;
    for (const Case& timed : kCases) {
      const std::string name = std::string(timed.op) + "/" + std::to_string(timed.first) + "x" +
                               std::to_string(timed.second) + "/" + backend;
      benchmark::RegisterBenchmark(name.c_str(), Time, timed, backend)
          ->UseManualTime()
          ->Iterations(kIterations)
          ->Unit(benchmark::kMicrosecond);
    }
  }
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 1;
}
