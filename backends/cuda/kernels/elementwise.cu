// A warp takes 32 neighbouring columns of one row. Sums run left to right, and the squares of a
// piece are added by a butterfly.
#include <type_traits>

#include "backends/cuda/kernels/elementwise.h"
#include "backends/cuda/kernels/kv_cache.cuh"

namespace isofuse::cuda {
namespace {

struct Element {
  __device__ const TokenRow& token() const { return all.tables.rows[row]; }

  // The keys that the row reaches are those from First up to End.
  __device__ int End(const formulas::Attended& f) const {
    return f.fixed ? f.positions : token().position + 1;
  }
  __device__ int First(const formulas::Attended& f) const { return max(End(f) - f.window, 0); }

  __device__ int SlotOf(const formulas::Attended& f, int position) const {
    const int index = position / kPageTokens;
    const PageId page = f.pages ? f.pages[f.rows[row].first_page + index] : index;
    return page * kPageTokens + position % kPageTokens;
  }

  const Elements& all;
  int row;
  int column;
  size_t index;
};

// What a whole warp works out once for its row.
__device__ float RowFactor(const auto& /*formula*/, const Elements& /*all*/, int /*row*/) {
  return 1;
}

__device__ float RowFactor(const formulas::Sum& f, const Elements& all, int row) {
  if (!f.gain) return 1;
  return InverseRms(LaneSquares(f.last_squares, row, all.columns).Sum(), all.columns, f.epsilon);
}

// The loads of a sum do not depend on its row's factor, so they go first.
struct Terms {
  float earlier;
  float last;
  float gain;
};

__device__ Terms Compute(const formulas::Sum& f, const Element& at) {
  Terms terms = {f.terms[0][at.index], f.terms[f.count - 1][at.index],
                 f.gain ? f.gain[at.column] : 1};
#pragma unroll
  for (int term = 1; term < ops::Add::kMaxTerms - 1; ++term) {
    if (term < f.count - 1) terms.earlier += f.terms[term][at.index];
  }
  return terms;
}

__device__ float Complete(const auto& /*formula*/, float value, float /*row_factor*/) {
  return value;
}

__device__ float Complete(const formulas::Sum& f, const Terms& terms, float row_factor) {
  return (terms.earlier + terms.last * terms.gain * row_factor) * f.factor;
}

__device__ float Compute(const formulas::Biased& f, const Element& at) {
  return f.x[at.index] + f.bias[at.column];
}

__device__ float Compute(const formulas::Multiplied& f, const Element& at) {
  return f.a[at.index] * f.b[at.index];
}

__device__ float Compute(const formulas::Scaled& f, const Element& at) {
  return f.x[at.index] * f.factor;
}

__device__ float Compute(const formulas::Activated& f, const Element& at) {
  return Activate(f.x[at.index], f.activation);
}

__device__ float Compute(const formulas::Capped& f, const Element& at) {
  const float x = f.x[at.index];
  return isfinite(x) ? f.cap * tanhf(x / f.cap) : x;
}

__device__ float Compute(const formulas::Mixed& f, const Element& at) {
  const float residual = f.residual ? f.residual[at.index] : 0;
  float sum = 0;
  constexpr int kInFlight = 8;
  for (int first = 0; first < f.slots; first += kInFlight) {
    float2 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const unsigned use = at.row * f.slots + min(first + i, f.slots - 1);
      loaded[i] = {f.x[size_t{use} * at.all.columns + at.column], f.shares[use]};
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      sum = first + i < f.slots ? fmaf(loaded[i].x, loaded[i].y, sum) : sum;
  }
  return sum + residual;
}

__device__ float Compute(const formulas::Selected& f, const Element& at) {
  return f.x[static_cast<size_t>(at.all.tables.outputs[at.row].row) * at.all.columns + at.column];
}

__device__ float Compute(const formulas::Sliced& f, const Element& at) {
  return f.first[static_cast<size_t>(at.row) * f.stride + at.column];
}

__device__ float Compute(const formulas::OfExpert& f, const Element& at) {
  const int width = at.all.columns / f.slots;
  const auto expert = static_cast<size_t>(f.experts[at.row * f.slots + at.column / width]);
  return f.table[expert * width + at.column % width];
}

__device__ float Compute(const formulas::AtPosition& f, const Element& at) {
  return f.table[static_cast<size_t>(at.token().position) * at.all.columns + at.column];
}

__device__ float Compute(const formulas::Rotated& f, const Element& at) {
  const int stride = f.rotation.pair_stride;
  const bool second = at.column / stride % 2;
  const int pair = at.column / (2 * stride) * stride + at.column % stride;
  const float* first = f.x + at.index - second * stride;
  const float2 rotated =
      Rotate({first[0], first[stride]}, f.rotation.Turn(at.token().position, pair));
  return second ? rotated.y : rotated.x;
}

__device__ float Compute(const formulas::Cached& f, const Element& at) {
  if (f.cache.quantised) {
    StoreCode(f.cache, at.row, at.token().slot, at.column, f.x[at.index]);
  } else {
    StoreHalf(f.cache, at.row, at.token().slot, at.column, f.x[at.index]);
  }
  return 0;
}

__device__ float Compute(const formulas::Masked& f, const Element& at) {
  const int age = at.token().position - at.column % f.positions;
  return age >= 0 && age < f.window ? f.x[at.index] : -kInfinity;
}

__device__ float Compute(const formulas::Sloped& f, const Element& at) {
  const int distance = abs(at.token().position - at.column % f.positions);
  return fmaf(-f.slopes[at.column / f.positions], distance, f.x[at.index]);
}

__device__ float Compute(const formulas::MaskAdded& f, const Element& at) {
  return f.x[at.index] + f.mask[at.row * f.positions + at.column % f.positions];
}

__device__ float Compute(const formulas::Scores& f, const Element& at) {
  const int position = at.column % f.positions;
  if (position < at.First(f) || position >= at.End(f)) return 0;
  const int head = at.column / f.positions;
  const int size = f.cache.head_size;
  const float* query =
      f.queries + (static_cast<size_t>(at.row) * f.cache.heads * f.group + head) * size;
  const int slot = at.SlotOf(f, position);
  float sum = 0;
  for (int i = 0; i < size; ++i) sum = fmaf(query[i], Load(f.cache, slot, head / f.group, i), sum);
  CheckRange(sum, kMaxFloat, f.cache.faults, at.row);
  return sum;
}

__device__ float Compute(const formulas::WeightedValues& f, const Element& at) {
  const int size = f.cache.head_size;
  const int head = at.column / size;
  const float* weights =
      f.weights + (static_cast<size_t>(at.row) * f.cache.heads * f.group + head) * f.positions;
  float sum = 0;
  for (int position = at.First(f); position < at.End(f);) {
    const int page_end = min(RoundUp(position + 1, kPageTokens), at.End(f));
    for (int slot = at.SlotOf(f, position); position < page_end; ++position, ++slot)
      sum = fmaf(weights[position], Load(f.cache, slot, head / f.group, at.column % size), sum);
  }
  return sum;
}

template <typename Formula>
struct Params {
  Elements elements;
  Formula formula;
};

// With many rows, a warp takes kCount times 32 columns to have more loads in flight.
template <typename Formula, int kCount>
__global__ void __launch_bounds__(kThreads)
    Map(const __grid_constant__ Params<Formula> p, Stamp stamp) {
  StartNextKernel();
  AwaitInputs(stamp);
  const Elements& all = p.elements;
  const int row_warps = CeilDiv(all.columns, kCount * kWarpSize);
  ForEachInWarps(all.rows * row_warps, [&](int item) {
    const int row = item / row_warps;
    const auto own = [&](int i) { return (item % row_warps * kCount + i) * kWarpSize + Lane(); };
    // Lanes past the row's end repeat its last column, so that a formula has the whole warp.
    const auto element = [&](int i) {
      const int column = min(own(i), all.columns - 1);
      return Element{all, row, column, static_cast<size_t>(row) * all.columns + column};
    };
    decltype(Compute(p.formula, element(0))) computed[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) computed[i] = Compute(p.formula, element(i));
    const float row_factor = RowFactor(p.formula, all, row);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float value = Complete(p.formula, computed[i], row_factor);
      const bool inside = own(i) < all.columns;
      if (inside && all.out) all.out[element(i).index] = value;
      if (!all.squares) continue;
      const float squares = LaneSum<1, kSquaresPiece>(inside ? value * value : 0);
      const size_t piece =
          static_cast<size_t>(row) * SquaresPieces(all.columns) + own(i) / kSquaresPiece;
      if (inside && own(i) % kSquaresPiece == 0) all.squares[piece] = squares;
    }
  });
}

// Those that fused graphs still run.
template <typename Formula>
constexpr bool kIsHot =
    std::is_same_v<Formula, formulas::Sum> || std::is_same_v<Formula, formulas::Multiplied> ||
    std::is_same_v<Formula, formulas::Scaled> || std::is_same_v<Formula, formulas::Mixed>;

}  // namespace

template <typename Formula>
Launch Elementwise(const Elements& elements, const Formula& formula, const Hardware& hardware) {
  constexpr int kWide = kIsHot<Formula> ? 4 : 1;
  const auto warps = [&](int count) {
    return static_cast<size_t>(elements.rows) * CeilDiv(elements.columns, count * kWarpSize);
  };
  const bool wide = warps(1) > hardware.multiprocessors * kWarps;
  return Launch::Spread(wide ? Map<Formula, kWide> : Map<Formula, 1>,
                        Params<Formula>{elements, formula}, warps(wide ? kWide : 1), hardware);
}

template Launch Elementwise(const Elements&, const formulas::Sum&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Biased&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Multiplied&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Scaled&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Activated&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Capped&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Mixed&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Selected&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Sliced&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::OfExpert&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::AtPosition&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Rotated&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Cached&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Masked&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Sloped&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::MaskAdded&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::Scores&, const Hardware&);
template Launch Elementwise(const Elements&, const formulas::WeightedValues&, const Hardware&);

}  // namespace isofuse::cuda
