// Stages token y for a product of several tokens, a team for each segment.
#version 460
#define PARAMS StageParams
#include "common.glsl"
#include "reduce.glsl"
#include "row_source.glsl"
#include "fragments.glsl"
#include "staging.glsl"

void StoreInputs(uint duet, uint t, uvec4 halves) {
  if (duet >= Duets()) return;
  const uint lane = Group().y % kBlockTokens * 4 + t;
  BlockAt(p.staged, Group().y / kBlockTokens).at[duet * kTeam + lane] = halves;
}

void main() {
  const uint gathered = GatheredRow(p.gathering, Group().y);
  if (gathered == kEmpty) return;
  const float factor = StageSegment(gathered, Team());
  if (Lane() == 0) Floats(p.factors).at[FactorIndex(Group().y, Team())] = factor;
}
