#include "models/speech/log_mel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <numbers>

#include "models/table_math.h"

namespace isofuse {
namespace {

constexpr int kFrequencies = kMelFrameSamples / 2 + 1;
constexpr float kLeastPower = 1e-10f;
constexpr float kDecadesKept = 8;

using Frame = std::array<float, kMelFrameSamples>;

// The power spectrum of a frame under a Hann window, by one Cooley-Tukey split into 20 x 20. Every
// inner loop runs over 20 independent sums, so vectors of any width give the same bits.
class PowerSpectrum {
 public:
  PowerSpectrum() {
    for (int i = 0; i < kMelFrameSamples; ++i) {
      hann_[i] = static_cast<float>(0.5 - 0.5 * table_math::TurnBy(kTurn * i).cos);
    }
    for (int i = 0; i < kSide; ++i) {
      inner_[i] = Roots(i * kSide, 0);
      for (int band = 0; band < kBands; ++band) outer_[band][i] = Roots(i, band * kSide);
    }
  }

  std::span<const float> Of(const Frame& frame) {
    std::array<Lanes, kSide> combs;  // The transforms of every 20th sample, from each start.
    for (int start = 0; start < kSide; ++start) {
      Lanes sum;
      for (int i = 0; i < kSide; ++i) {
        sum.AddProduct(frame[i * kSide + start] * hann_[i * kSide + start], inner_[i]);
      }
      combs[start] = sum;
    }
    for (int band = 0; band < kBands; ++band) {
      Lanes sum;
      for (int start = 0; start < kSide; ++start) sum.AddProduct(combs[start], outer_[band][start]);
      for (int i = 0; i < kSide; ++i) {
        power_[band * kSide + i] = sum.real[i] * sum.real[i] + sum.imaginary[i] * sum.imaginary[i];
      }
    }
    return std::span(power_).first(kFrequencies);
  }

 private:
  static constexpr int kSide = 20;
  static constexpr int kBands = kFrequencies / kSide + 1;
  static constexpr double kTurn = 2 * std::numbers::pi / kMelFrameSamples;
  static_assert(kSide * kSide == kMelFrameSamples);

  struct Lanes {
    void AddProduct(float a, const Lanes& b) {
      for (int i = 0; i < kSide; ++i) {
        real[i] += a * b.real[i];
        imaginary[i] += a * b.imaginary[i];
      }
    }

    void AddProduct(const Lanes& a, const Lanes& b) {
      for (int i = 0; i < kSide; ++i) {
        real[i] += a.real[i] * b.real[i] - a.imaginary[i] * b.imaginary[i];
        imaginary[i] += a.real[i] * b.imaginary[i] + a.imaginary[i] * b.real[i];
      }
    }

    std::array<float, kSide> real = {};
    std::array<float, kSide> imaginary = {};
  };

  // What turns sample `sample` into its share of the frequencies from `first` on.
  static Lanes Roots(int sample, int first) {
    Lanes roots;
    for (int i = 0; i < kSide; ++i) {
      const auto [cos, sin] = table_math::TurnBy(kTurn * sample * (first + i));
      roots.real[i] = static_cast<float>(cos);
      roots.imaginary[i] = static_cast<float>(-sin);
    }
    return roots;
  }

  Frame hann_;
  std::array<Lanes, kSide> inner_;
  std::array<std::array<Lanes, kSide>, kBands> outer_;
  std::array<float, kBands * kSide> power_;
};

// A triangle of unit area over the frequencies from `first` on.
struct MelFilter {
  float Apply(std::span<const float> power) const {
    float sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sum += weights[i] * power[first + i];
    return sum;
  }

  int first = 0;
  std::vector<float> weights;
};

// Slaney's scale: linear up to 15 mels at 1 kHz, and from there 27 mels for each factor of 6.4.
std::vector<MelFilter> MelFilters(int bins) {
  const double log_step = table_math::Log(6.4) / 27;
  const double top = 15 + table_math::Log(kMelSampleRate / 2000.0) / log_step;
  const auto corner = [&](int index) {
    const double mels = top * index / (bins + 1);
    return 1000 * (mels < 15 ? mels / 15 : table_math::Exp((mels - 15) * log_step));
  };
  std::vector<MelFilter> filters(bins);
  for (int bin = 0; bin < bins; ++bin) {
    const double low = corner(bin);
    const double peak = corner(bin + 1);
    const double high = corner(bin + 2);
    MelFilter& filter = filters[bin];
    for (int i = 0; i < kFrequencies; ++i) {
      const double hertz = 1.0 * i * kMelSampleRate / kMelFrameSamples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first = i;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
  }
  return filters;
}

// The frame around `centre` of a signal that is `samples`, then zeros up to `length`, and mirrored
// beyond both ends.
Frame FrameAt(std::span<const float> samples, int64_t length, int64_t centre) {
  Frame frame;
  const int64_t first = centre - kMelFrameSamples / 2;
  if (first >= 0 && first + kMelFrameSamples <= std::ssize(samples)) {
    std::copy_n(&samples[first], kMelFrameSamples, frame.begin());
    return frame;
  }
  for (int i = 0; i < kMelFrameSamples; ++i) {
    const int64_t index = std::min(std::abs(first + i), 2 * (length - 1) - (first + i));
    frame[i] = index < std::ssize(samples) ? samples[index] : 0;
  }
  return frame;
}

}  // namespace

std::vector<float> LogMel(std::span<const float> samples, int bins, size_t least_frames) {
  const auto length = static_cast<int64_t>(std::max(samples.size(), least_frames * kMelHop));
  const std::vector<MelFilter> filters = MelFilters(bins);
  const auto spectrum = std::make_unique<PowerSpectrum>();
  std::vector<float> rows;
  rows.reserve(length / kMelHop * bins);
  for (int64_t centre = 0; centre + kMelHop <= length; centre += kMelHop) {
    const std::span<const float> power = spectrum->Of(FrameAt(samples, length, centre));
    for (const MelFilter& filter : filters) {
      const double level = table_math::Log(std::max(filter.Apply(power), kLeastPower));
      rows.push_back(static_cast<float>(level * std::numbers::log10e));
    }
  }
  const float floor = std::ranges::max(rows) - kDecadesKept;
  for (float& value : rows) value = (std::max(value, floor) + 4) / 4;
  return rows;
}

}  // namespace isofuse
