// Chooses the experts of row y. A thread finds an expert's rank by counting those that beat it, and
// each then sums the softmax's weights: as a row sum, or with matrices in the order of their ranks.
#version 460
#define PARAMS RouteParams
#include "common.glsl"
#include "reduce.glsl"

shared float logits[kMaxExperts];
shared uint ranking[kMaxExperts];

float Weight(uint expert) {
  const float exponent = logits[expert] - logits[ranking[0]];
  return kPortable ? Exp(exponent) : exp(max(exponent, -120.0));
}

float TotalWeight() {
  const bool by_rank = !kPortable || p.among_chosen != 0;
  const uint chains = kPortable ? kChains : 1;
  float sum = 0.0;
  for (uint i = Thread() % chains; i < (p.among_chosen != 0 ? p.slots : p.count); i += chains) {
    sum += Weight(by_rank ? ranking[i] : i);
  }
  return SumOver(chains, sum);
}

void main() {
  for (uint expert = Thread(); expert < p.count; expert += kThreads) {
    // NaN would have no rank, and leave a slot without an expert.
    const float logit = RowOf(p.logits, Group().y, p.count).at[expert];
    CheckRange(logit, -kLowest, p.faults, Group().y);
    const bool is_nan = Magnitude(logit) > 0x7f800000u;
    logits[expert] = is_nan ? kLowest : clamp(logit, kLowest, -kLowest);
  }
  barrier();
  for (uint expert = Thread(); expert < p.count; expert += kThreads) {
    const float own = logits[expert];
    uint rank = 0;
    for (uint other = 0; other < p.count; ++other) {
      rank += uint(logits[other] > own || (logits[other] == own && other < expert));
    }
    ranking[rank] = expert;
  }
  barrier();
  if (!kPortable && Thread() >= p.slots) return;
  const float total = TotalWeight();
  for (uint slot = Thread(); slot < p.slots; slot += kThreads) {
    const float weight = Weight(ranking[slot]);
    RowOf(p.experts, Group().y, p.slots).at[slot] = float(ranking[slot]);
    RowOf(p.shares, Group().y, p.slots).at[slot] =
        kPortable ? weight * Reciprocal(total) : weight / total;
  }
}
