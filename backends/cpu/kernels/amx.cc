// One tile product makes a group's integer sums for 16 rows and both byte planes of 8 tokens. The
// vector units apply the steps two groups later, so that neither waits for the other.
#include "backends/cpu/kernels/amx.h"

#include <cstddef>

#ifdef __x86_64__
#define ISOFUSE_AVX512 gnu::target("avx512f")

namespace isofuse::cpu {
namespace {

using Floats [[gnu::vector_size(64), gnu::may_alias]] = float;
using Lanes [[gnu::vector_size(64), gnu::may_alias]] = int32_t;

constexpr int kTileRows = 2 * kAmxTokens;
constexpr int kTileLanes = 16;
constexpr int kQuads = kLongGroup / 4;
constexpr size_t kPlaneStride = sizeof(IntegerUnit) / 2;
static_assert(offsetof(IntegerUnit, second) == kPlaneStride);

// Tiles 0 to 3 are two sets of sums, 4 and 5 the sets' inputs, and 6 and 7 the levels.
struct alignas(kCacheLine) TileShapes {
  uint8_t palette = 1;
  uint8_t reserved[15] = {};
  uint16_t bytes[16] = {64, 64, 64, 64, kLongGroup, kLongGroup, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, kQuads, kQuads};
};

// GCC's intrinsics for these hide from it which memory they touch.
template <int kTile>
inline void LoadTile(const void* from, size_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
}

template <int kTile>
inline void StoreTile(void* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
               :
               : "r"(to), "r"(size_t{kCacheLine}), "i"(kTile)
               : "memory");
}

template <int kSums, int kInputs, int kLevels>
inline void MultiplyTiles() {
  asm volatile("tilezero %%tmm%c0\n\ttdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0"
               :
               : "i"(kSums), "i"(kInputs), "i"(kLevels));
}

using Sums = Lanes[2][kTileRows];
using Ring = Sums[4];

// Walks the groups of one strip, for one tile of tokens after another.
template <bool kOffsets>
class Pipeline {
 public:
  // The ring is not a member, since the assembly would then force all members into memory.
  Pipeline(const IntegerStrip& strip, int groups, const IntegerUnit* x, int tokens, Ring& ring)
      : strip_(strip), ring_(ring), groups_(groups), next_(x), end_(x + tokens) {}

  [[ISOFUSE_AVX512]] void Run(const Matrix& out, StripPrefetch prefetch) {
    prefetch.SpreadOver(groups_ * CeilDiv(out.rows, kAmxTokens));
    const IntegerUnit* x = next_;
    const int tokens = RoundUp(out.rows, kAmxTokens);
    Start<0>();
    Start<1>();
    Keep<0, 0>(ring_[0]);
    Keep<0, 1>(ring_[0]);
    Start<0>();
    Keep<1, 0>(ring_[1]);
    Keep<1, 1>(ring_[1]);
    for (int token = 0, slot = 0; token < out.rows; token += kAmxTokens, x += kAmxTokens) {
      // After the last tokens come the first again, for the next strip.
      const int ahead = token + 2 * kAmxTokens;
      later_ = x - token + (ahead < tokens ? ahead : ahead - tokens);
      Floats totals[2][kAmxTokens];
#pragma GCC unroll 16
      for (int i = 0; i < kTileRows; ++i) totals[i % 2][i / 2] = Floats{};
      for (int group = 0; group < groups_; group += 2, slot ^= 2) {
        prefetch.Step();
        Advance<0>(x, group, slot, totals);
        prefetch.Step();
        Advance<1>(x, group + 1, slot + 1, totals);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kTileRows; ++i) {
        float* to = out[token + i / 2].data() + i % 2 * kTileLanes;
        *reinterpret_cast<Floats*>(to) += totals[i % 2][i / 2] * x[i / 2].scale;
      }
    }
  }

 private:
  template <int kSet>
  void Start() {
    if (next_ >= end_) return;
    const uint32_t* levels = strip_.levels + next_group_ * kQuads * kMostStripRows;
    constexpr size_t kStride = sizeof(uint32_t) * kMostStripRows;
    LoadTile<4 + kSet>(next_->first + next_group_ * kQuads, kPlaneStride);
    LoadTile<6>(levels, kStride);
    MultiplyTiles<2 * kSet, 4 + kSet, 6>();
    LoadTile<7>(levels + kTileLanes, kStride);
    MultiplyTiles<2 * kSet + 1, 4 + kSet, 7>();
    // The two sets take turns, so an odd last group is followed by one that is never finished.
    if (++next_group_ < groups_ || kSet == 0) return;
    next_group_ = 0;
    next_ += kAmxTokens;
  }

  template <int kSet, int kHalf>
  static void Keep(Sums& sums) {
    StoreTile<2 * kSet + kHalf>(sums[kHalf]);
  }

  // Starts the group three ahead, stores the one two ahead, and finishes this one.
  template <int kSet>
  [[ISOFUSE_AVX512]] void Advance(const IntegerUnit* x, int group, int slot,
                                  Floats (&totals)[2][kAmxTokens]) {
    constexpr int kShare = kAmxTokens * sizeof(IntegerUnit) * kLongGroup / portable::kIntegerUnit;
    const char* later = reinterpret_cast<const char*>(later_) + group * kShare;
    Start<1 - kSet>();
#pragma GCC unroll 16
    for (int offset = 0; offset < kShare; offset += kCacheLine) __builtin_prefetch(later + offset);
    Keep<kSet, 0>(ring_[slot ^ 2]);
    Finish(ring_[slot][0], x, group, 0, totals[0]);
    Keep<kSet, 1>(ring_[slot ^ 2]);
    Finish(ring_[slot][1], x, group, kTileLanes, totals[1]);
  }

  [[ISOFUSE_AVX512]] void Finish(const Lanes* planes, const IntegerUnit* x, int group, int row,
                                 Floats* totals) const {
    if (group == groups_) return;
    const int place = group * kMostStripRows + row;
    const Floats step = *reinterpret_cast<const Floats*>(strip_.steps + place);
    const Floats offset =
        kOffsets ? *reinterpret_cast<const Floats*>(strip_.offsets + place) : step;
#pragma GCC unroll 8
    for (int token = 0; token < kAmxTokens; ++token, planes += 2) {
      Floats term = __builtin_convertvector((planes[0] << 8) + planes[1], Floats) * step;
      if (kOffsets) term += x[token].sums[IntegerUnit::FirstGroup(kLongGroup) + group] * offset;
      totals[token] += term;
    }
  }

  const IntegerStrip& strip_;
  Ring& ring_;
  int groups_;
  const IntegerUnit* next_;
  const IntegerUnit* end_;
  const IntegerUnit* later_ = nullptr;  // The tokens to prefetch.
  int next_group_ = 0;
};

template <bool kOffsets>
[[ISOFUSE_AVX512, gnu::flatten]] void MultiplyWithAmx(const IntegerStrip& strip, int columns,
                                                      const IntegerUnit* x, const Matrix& out,
                                                      StripPrefetch prefetch) {
  alignas(kCacheLine) Ring ring;
  Pipeline<kOffsets>(strip, columns / kLongGroup, x, out.rows, ring).Run(out, prefetch);
}

}  // namespace

AmxTiles::AmxTiles(bool offsets)
    : kernel_{offsets ? MultiplyWithAmx<true> : MultiplyWithAmx<false>, 0} {
  static constexpr TileShapes kShapes;
  asm volatile("ldtilecfg %0" : : "m"(kShapes));
}

// Otherwise the system saves 8 KB at each switch of threads.
AmxTiles::~AmxTiles() { asm volatile("tilerelease"); }

}  // namespace isofuse::cpu
#else
namespace isofuse::cpu {

AmxTiles::AmxTiles(bool /*offsets*/) {}
AmxTiles::~AmxTiles() = default;

}  // namespace isofuse::cpu
#endif
