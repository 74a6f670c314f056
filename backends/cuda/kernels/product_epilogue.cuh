#pragma once

#include "backends/cuda/kernels/kv_cache.cuh"
#include "backends/cuda/kernels/product.h"

namespace isofuse::cuda {

// The stages of an epilogue that are worth a copy of the code each, where it is unrolled many
// times.
struct EpilogueKind {
  __device__ static EpilogueKind Of(const ProductPart& part) {
    return {part.matrix.pair_stride == 0, part.rotation.turns != nullptr,
            part.cache.data != nullptr, part.activation.exists(), part.partner.exists()};
  }

  // Calls visit(*this), in such a way that the compiler sees constants.
  template <typename Visit>
  __device__ __forceinline__ void Specialise(Visit visit) const {
    if (gated) return visit(EpilogueKind{true, false, false});
    if (cached) return visit(EpilogueKind{false, rotated, true});
    if (rotated) return visit(EpilogueKind{false, true, false});
    if (activated) return visit(EpilogueKind{false, false, false, true});
    visit(EpilogueKind{false, false, false});
  }

  __device__ bool plain() const { return !gated && !rotated && !cached; }

  bool gated;
  bool rotated;
  bool cached;
  bool activated;
  bool partnered;  // Only experts are.
};

// The scales and biases of the lane's pair of rows.
struct PairAffine {
  // With experts, `tile` counts through all of them.
  __device__ static PairAffine Of(const PackedMatrix& matrix, int tile, bool exists) {
    const unsigned pair = tile * kTilePairs + Lane() / 4;
    return {exists ? matrix.scales[pair] : float2{},
            exists && matrix.biases ? matrix.biases[pair] : float2{}};
  }

  // For a kernel with no registers to hold them while it multiplies.
  __device__ static void Prefetch(const PackedMatrix& matrix, int tile) {
    PrefetchLine(matrix.scales + static_cast<unsigned>(tile * kTilePairs));
  }

  __device__ float2 operator()(float2 sums) const {
    return {fmaf(sums.x, scales.x, biases.x), fmaf(sums.y, scales.y, biases.y)};
  }

  float2 scales;
  float2 biases;
};

// Takes the sums of one pair of rows to where ProductPart says. The lanes 4 g + t with one t hold
// the eight pairs of one tile and token. Loading is apart from finishing, so that a kernel can
// start the loads long before it has the sums.
class PairEpilogue {
 public:
  struct Operands {
    float2 pair;  // The rotation or the residual: no part has both.
    int slot;
  };

  // Only reads constants. A tile past the matrix's end writes nothing. `tiles_before` are those of
  // earlier experts.
  __device__ PairEpilogue(const ProductPart& part, EpilogueKind kind, int tile, bool exists,
                          int tiles_before = 0)
      : part_(&part), kind_(kind), tile_(tile) {
    const int pair = tile * kTilePairs + Lane() / 4;
    const int stride = part.matrix.pair_stride;
    const int top = kind.gated ? pair : FirstOfPair(pair, stride);
    has_top_ = exists && top < part.matrix.rows;
    has_bottom_ = exists && top + stride < part.matrix.rows;
    affine_ = PairAffine::Of(part.matrix, tiles_before + tile, exists);
    pair_ = pair;
    top_ = kind.cached ? part.cache.ColumnOffset(top) : top;
    bottom_ = kind.cached ? part.cache.ColumnOffset(top + stride) : top + stride;
  }

  // May run before AwaitInputs.
  __device__ Operands LoadConstants(const TokenRow* rows, int token) const {
    if (!kind_.rotated && !kind_.cached) return {};
    const TokenRow row = rows[token];
    if (!kind_.rotated) return {{}, row.slot};
    return {part_->rotation.Turn(row.position, pair_), row.slot};
  }

  __device__ void LoadResidual(int token, Operands& operands) const {
    if (!kind_.plain() || !part_->residual) return;
    const unsigned row = token * part_->matrix.rows;
    // Missing rows read the first column, which costs less than a branch.
    operands.pair = {part_->residual[row + (has_top_ ? top_ : 0)],
                     part_->residual[row + (has_bottom_ ? bottom_ : 0)]};
  }

  // The whole warp calls this; lanes without a real token write nothing.
  __device__ void Finish(int token, bool real, const Operands& operands, float2 sums) const {
    float2 y = affine_(sums);
    const bool top = real && has_top_;
    const bool bottom = real && has_bottom_;
    if (kind_.rotated) y = Rotate(y, operands.pair);
    if (kind_.cached) {
      uint16_t* to = part_->cache.data + part_->cache.SlotOffset(operands.slot);
      StoreIf(top, to + top_, ToCached(y.x));
      StoreIf(top, to + bottom_, ToCached(y.y));
      const bool fits = fabsf(y.x) <= kMaxHalf && fabsf(y.y) <= kMaxHalf;
      StoreIf(top && !fits, part_->cache.faults + token, 1u);
      return;
    }
    const unsigned row = token * part_->matrix.rows;
    if (kind_.gated) {
      if (kind_.partnered) y.y = Activate(y.y, part_->partner);
      return StoreIf(top, part_->out + (row + top_), Activate(y.x, part_->activation) * y.y);
    }
    if (kind_.activated) y = {Activate(y.x, part_->activation), Activate(y.y, part_->activation)};
    if (kind_.plain()) y = {y.x + operands.pair.x, y.y + operands.pair.y};
    StoreIf(top, part_->out + (row + top_), y.x);
    StoreIf(bottom, part_->out + (row + bottom_), y.y);
    if (!kind_.plain()) return;
    const float squares = LaneSum<4>((top ? y.x * y.x : 0) + (bottom ? y.y * y.y : 0));
    const unsigned piece = token * SquaresPieces(part_->matrix.rows) + tile_;
    StoreIf(top && Lane() < 4 && part_->squares, part_->squares + piece, squares);
  }

 private:
  const ProductPart* part_;
  EpilogueKind kind_;
  int tile_;
  bool has_top_;
  bool has_bottom_;
  PairAffine affine_;
  int pair_;
  unsigned top_;  // Offsets in a row of `out`, or in the cache.
  unsigned bottom_;
};

// Step 3 of product.h, for a lane's sums of two tokens as the tensor cores leave them.
__device__ inline void AddChain(const float (&chain)[4], float2 factors, float (&totals)[4]) {
#pragma unroll
  for (int i = 0; i < 4; ++i) totals[i] = fmaf(chain[i], i % 2 ? factors.y : factors.x, totals[i]);
}

// All loads come first, since none can be moved past a store that might alias it.
template <int kColumns>
__device__ __forceinline__ void FinishTile(const ProductParams& product,
                                           const PairEpilogue& epilogue, int first_token,
                                           const float (&totals)[kColumns][4]) {
  constexpr int kBunch = std::min(2 * kColumns, 16);
  const auto token_of = [&](int i) { return first_token + i / 2 * 8 + Lane() % 4 * 2 + i % 2; };
#pragma unroll
  for (int first = 0; first < 2 * kColumns; first += kBunch) {
    PairEpilogue::Operands operands[kBunch];
#pragma unroll
    for (int i = 0; i < kBunch; ++i) {
      const int token = min(token_of(first + i), product.tokens - 1);
      operands[i] = epilogue.LoadConstants(product.rows, token);
      epilogue.LoadResidual(token, operands[i]);
    }
#pragma unroll
    for (int i = first; i < first + kBunch; ++i) {
      epilogue.Finish(token_of(i), token_of(i) < product.tokens, operands[i - first],
                      {totals[i / 2][i % 2], totals[i / 2][2 + i % 2]});
    }
  }
}

}  // namespace isofuse::cuda
