// One output's logits as rank keys. Adjustments are applied on the way, so the logits stay as the
// model wrote them.
#pragma once

#include "backends/cuda/kernels/rank_key.cuh"
#include "backends/cuda/kernels/sampling.h"

namespace isofuse::cuda {

inline constexpr int kLaneLogits = SamplingParams::kChunk / kWarpSize;

enum class View : uint8_t { kRaw, kAdjusted };

class LogitRow {
 public:
  __device__ LogitRow(const SamplingParams& p, int output, View view)
      : logits_(p.logits + static_cast<size_t>(output) * p.vocabulary),
        vocabulary_(p.vocabulary),
        words_(p.adjustments) {
    if (view == View::kRaw || words_ == nullptr) return;
    places_ = reinterpret_cast<const AdjustmentPlaces*>(words_)[output];
  }

  __device__ bool adjusts() const { return (places_.allowed | places_.edits) != 0; }

  __device__ Key operator[](TokenId token) const {
    return KeyOf(Sanitised(Adjusted(logits_[token], token)), token);
  }

  // A lane's share of a chunk, with -infinity past the vocabulary's end. Returns whether the
  // model's logits were finite.
  __device__ bool Load(int chunk, Key (&keys)[kLaneLogits]) const {
    const TokenId first = chunk * SamplingParams::kChunk + Lane();
    float logits[kLaneLogits];
    bool finite = true;
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) {
      const TokenId token = first + i * kWarpSize;
      logits[i] = token < vocabulary_ ? logits_[token] : -kInfinity;
      finite &= token >= vocabulary_ || isfinite(logits[i]);
    }
    if (places_.allowed != 0) {
#pragma unroll
      for (int i = 0; i < kLaneLogits; ++i) logits[i] = Masked(logits[i], first + i * kWarpSize);
    }
    if (places_.edits != 0) {
      const uint2 edits = EditsOf(chunk);
#pragma unroll
      for (int i = 0; i < kLaneLogits; ++i)
        logits[i] = Edited(logits[i], first + i * kWarpSize, edits);
    }
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i)
      keys[i] = KeyOf(Sanitised(logits[i]), first + i * kWarpSize);
    return finite;
  }

 private:
  __device__ float Adjusted(float logit, TokenId token) const {
    if (places_.allowed != 0) logit = Masked(logit, token);
    if (places_.edits == 0) return logit;
    return Edited(logit, token, EditsOf(token / SamplingParams::kChunk));
  }

  // No edit brings a token back from -infinity.
  __device__ float Masked(float logit, TokenId token) const {
    return (words_[places_.allowed + token / 32] >> token % 32 & 1) != 0 ? logit : -kInfinity;
  }

  // The first, and the one after the last.
  __device__ uint2 EditsOf(int chunk) const {
    return {words_[places_.ranges + chunk], words_[places_.ranges + chunk + 1]};
  }

  __device__ float Edited(float logit, TokenId token, uint2 among) const {
    const auto* edits = reinterpret_cast<const LogitEdit*>(words_ + places_.edits);
    while (among.x < among.y) {
      const uint32_t middle = (among.x + among.y) / 2;
      const TokenId found = edits[middle].token;
      if (found == token) return edits[middle](logit);
      among = found < token ? uint2{middle + 1, among.y} : uint2{among.x, middle};
    }
    return logit;
  }

  const float* logits_;
  int vocabulary_;
  const uint32_t* words_;
  AdjustmentPlaces places_;
};

}  // namespace isofuse::cuda
