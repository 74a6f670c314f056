// A gated delta net, token by token, with its state in registers.
//
// The columns of a head's state are independent, so a block takes 32 of them through one run. Eight
// lanes share a column: lane j has rows 32 i + 4 j to 32 i + 4 j + 3, for each i below 4. A product
// with the key or the query is four chains over i, added in pairs, and then a butterfly.
//
// Tokens come a page at a time. First the warps share them out, and leave their unit queries and
// keys and their gates in shared memory. Then all walk through them, with no barrier on the way.
#include "backends/cuda/kernels/math.cuh"
#include "backends/cuda/kernels/recurrent.h"

namespace isofuse::cuda {
namespace {

constexpr int kHeadSize = DeltaParams::kHeadSize;
constexpr int kColumnLanes = 8;
constexpr int kBlockColumns = kThreads / kColumnLanes;
constexpr int kSlices = kHeadSize / kBlockColumns;
constexpr int kLaneQuads = kHeadSize / 4 / kColumnLanes;
static_assert(kHeadSize == 4 * kWarpSize && kBlockColumns == kWarpSize);

struct StagedToken {
  float4 query[kWarpSize];
  float4 key[kWarpSize];
  float values[kBlockColumns];
  float decay;
  float strength;
  float* trail;
};

// One token's inputs, spread over a warp.
struct RawToken {
  __device__ void Load(const DeltaParams& p, int row, int head, int first_column) {
    const ops::DeltaHeads& heads = p.heads;
    const float* qkv =
        p.qkv + static_cast<size_t>(row) * (2 * heads.key_heads + heads.value_heads) * kHeadSize;
    const auto* quads =
        reinterpret_cast<const float4*>(qkv) + heads.KeyHeadOf(head) * kWarpSize + Lane();
    query = quads[0];
    key = quads[heads.key_heads * kWarpSize];
    value = qkv[(2 * heads.key_heads + head) * kHeadSize + first_column + Lane()];
    alpha = p.alpha[row * heads.value_heads + head];
    beta = p.beta[row * heads.value_heads + head];
    trail = p.recurrence.TrailAt(row);
  }

  __device__ static float4 ToLength(float4 v, float length) {
    const float squares = LaneSum(fmaf(v.w, v.w, fmaf(v.z, v.z, fmaf(v.y, v.y, v.x * v.x))));
    const float factor = length * rsqrtf(squares + ops::DeltaRule::kEpsilon);
    return {v.x * factor, v.y * factor, v.z * factor, v.w * factor};
  }

  __device__ void Stage(float rate, float bias, StagedToken& to) const {
    to.query[Lane()] = ToLength(query, rsqrtf(kHeadSize));
    to.key[Lane()] = ToLength(key, 1);
    to.values[Lane()] = value;
    const float time = alpha + bias;
    const float softplus = time > 20 ? time : log1pf(__expf(time));
    if (Lane() != 0) return;
    to.decay = expf(rate * softplus) + Taint(rate + time + beta);
    to.strength = __frcp_rn(1 + __expf(-beta));
    to.trail = trail;
  }

  float4 query;
  float4 key;
  float value;
  float alpha;
  float beta;
  float* trail;
};

// A lane's share of one column.
class Column {
 public:
  // `slice` is null for zeros.
  __device__ explicit Column(const float4* slice) {
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i)
      rows_[i] = slice ? slice[i * kThreads + threadIdx.x] : float4{};
  }

  __device__ void Store(float4* slice) const {
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) slice[i * kThreads + threadIdx.x] = rows_[i];
  }

  // Calls store(token, result), where the result is the column's in its upper lanes. One token's
  // query and the next one's key meet the same state, so they share a butterfly.
  template <typename Store>
  __device__ void Walk(const StagedToken* tokens, int count, Store store) {
    Quads key(tokens[0].key);
    float sums = Dots(key, key);
#pragma unroll 2
    for (int i = 0; i < count; ++i) {
      const StagedToken& token = tokens[i];
      const Quads query(token.query);
      const Quads next_key(tokens[min(i + 1, count - 1)].key);
      const float value = token.values[threadIdx.x / kColumnLanes];
      const float recalled = __shfl_sync(kAllLanes, sums, Lane() & -kColumnLanes);
      Learn(key, token.decay, fmaf(-token.decay, recalled, value) * token.strength);
      key = next_key;
      sums = Dots(key, query);
      store(i, sums);
    }
  }

 private:
  struct Quads {
    __device__ explicit Quads(const float4* all) {
#pragma unroll
      for (int i = 0; i < kLaneQuads; ++i)
        at[i] = all[i * kColumnLanes + threadIdx.x % kColumnLanes];
    }

    float4 at[kLaneQuads];
  };

  __device__ void Learn(const Quads& key, float decay, float change) {
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const float4 k = key.at[i];
      float4& own = rows_[i];
      own = {fmaf(k.x, change, own.x * decay), fmaf(k.y, change, own.y * decay),
             fmaf(k.z, change, own.z * decay), fmaf(k.w, change, own.w * decay)};
    }
  }

  __device__ float LaneDot(const Quads& with) const {
    float4 sums = {};
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const float4 w = with.at[i];
      sums = {fmaf(rows_[i].x, w.x, sums.x), fmaf(rows_[i].y, w.y, sums.y),
              fmaf(rows_[i].z, w.z, sums.z), fmaf(rows_[i].w, w.w, sums.w)};
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
  }

  // The lower half of the column's lanes gets one product, and the upper half the other.
  __device__ float Dots(const Quads& lower, const Quads& upper) const {
    constexpr int kHalf = kColumnLanes / 2;
    const float2 own = {LaneDot(lower), LaneDot(upper)};
    const bool is_upper = threadIdx.x & kHalf;
    return LaneSum<1, kHalf>((is_upper ? own.y : own.x) +
                             __shfl_xor_sync(kAllLanes, is_upper ? own.x : own.y, kHalf));
  }

  float4 rows_[kLaneQuads];
};

constexpr int BlocksOf(const DeltaParams& p) {
  return p.recurrence.run_count * p.heads.value_heads * kSlices;
}

__global__ void __launch_bounds__(kThreads, 2)
    Recur(const __grid_constant__ DeltaParams p, Stamp stamp) {
  constexpr int kWarpTokens = kPageTokens / kWarps;
  extern __shared__ __align__(16) StagedToken staged[];
  StartNextKernel();
  if (blockIdx.x >= BlocksOf(p)) return AwaitInputs(stamp);
  const int slice = blockIdx.x % (p.heads.value_heads * kSlices);
  const int head = slice / kSlices;
  const QueryTile run = p.recurrence.runs[blockIdx.x / (p.heads.value_heads * kSlices)];
  const auto kept_after = [&](int position) {
    auto* page = reinterpret_cast<float4*>(p.recurrence.After(run, position));
    return page ? page + slice * (kLaneQuads * kThreads) : nullptr;
  };
  // Earlier steps wrote the state, so it need not wait for the kernel's inputs.
  Column column(run.first_position > 0 ? kept_after(run.first_position - 1) : nullptr);
  const float rate = p.rates[head];
  const float bias = p.bias[head];
  const int width = p.heads.value_heads * kHeadSize;
  const int end = run.first_position + run.rows;

#pragma unroll 1
  for (int first = run.first_position, count = 0; first < end; first += count) {
    count = min(RoundUp(first + 1, kPageTokens), end) - first;
    const int first_row = run.first_row + first - run.first_position;
    float4* kept = kept_after(first);
    if (first == run.first_position) AwaitInputs(stamp);
    RawToken raw[kWarpTokens];
#pragma unroll
    for (int i = 0; i < kWarpTokens; ++i) {
      const int token = i * kWarps + Warp();
      if (token < count) raw[i].Load(p, first_row + token, head, slice % kSlices * kBlockColumns);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWarpTokens; ++i) {
      const int token = i * kWarps + Warp();
      if (token < count) raw[i].Stage(rate, bias, staged[token]);
    }
    __syncthreads();
    float* out = p.out + static_cast<size_t>(first_row) * width + slice * kBlockColumns +
                 threadIdx.x / kColumnLanes;
    column.Walk(staged, count, [&](int token, float result) {
      StoreIf(threadIdx.x % kColumnLanes == kColumnLanes - 1, out + token * width, result);
      if (auto* trail = reinterpret_cast<float4*>(staged[token].trail))
        column.Store(trail + slice * (kLaneQuads * kThreads));
    });
    if (kept) column.Store(kept);
  }
}

}  // namespace

Launch DeltaRule(const DeltaParams& params, const Hardware& hardware) {
  constexpr int kBytes = kPageTokens * sizeof(StagedToken);
  static_assert(kBytes <= Hardware::kLeastSharedBytes);
  if (BlocksOf(params) <= hardware.multiprocessors)
    return Launch::Resident(Recur, params, hardware);
  return {Recur, params, dim3(BlocksOf(params)), kThreads, kBytes};
}

}  // namespace isofuse::cuda
