// Where stage.comp leaves a product's input. For each block of kBlockTokens tokens and each duet
// of steps, lane 4 g + t has the 16 bytes of its two Right operands for token g.

uint Duets() { return CEIL_DIV(SourceColumns(), kStripeColumns) * (kStripeSteps / 2); }

Words4 BlockAt(Address fragments, uint block) {
  return Words4(Offset(fragments, block, Duets() * kTeam * 16));
}

uint FactorIndex(uint token, uint segment) {
  return (token / kBlockTokens * kMaxSegments + segment) * kBlockTokens + token % kBlockTokens;
}

// The factors of the two tokens of `block` that this lane has sums for.
vec2 LaneFactors(Address factors, uint block, uint segment) {
  return Floats2(factors).at[FactorIndex(block * kBlockTokens, segment) / 2 + Lane() % 4];
}
