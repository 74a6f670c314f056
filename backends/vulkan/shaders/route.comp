// Chooses the experts of row y. A thread finds an expert's rank by counting those that beat it, and
// a slot's thread then sums the softmax's weights in the order of their ranks.
#version 460
#define PARAMS RouteParams
#include "common.glsl"

shared float logits[kMaxExperts];
shared uint ranking[kMaxExperts];

float Weight(uint rank) { return exp(max(logits[ranking[rank]] - logits[ranking[0]], -120.0)); }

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
  for (uint slot = Thread(); slot < p.slots; slot += kThreads) {
    float total = 0.0;
    for (uint rank = 0; rank < (p.among_chosen != 0 ? p.slots : p.count); ++rank) {
      total += Weight(rank);
    }
    RowOf(p.experts, Group().y, p.slots).at[slot] = float(ranking[slot]);
    RowOf(p.shares, Group().y, p.slots).at[slot] = Weight(slot) / total;
  }
}
