// The frame of a product whose segments go to different teams.
//
// Group (x, y) multiplies kTokens tokens. Its teams form crews, with a team for each segment, and
// a crew has kTiles tiles. The teams leave their sums in shared memory. Then a thread takes one
// pair of rows of one token, adds its segments left to right and finishes it.

const uint kTeamSums = kTiles * kTokens * kTilePairs;

shared vec2 segment_sums[kThreads / kTeam * kTeamSums];

uint Crews() { return kThreads / kTeam / Segments(); }
uint OwnSegment() { return Team() % Segments(); }
uint FirstTile(uint crew) { return (Group().x * Crews() + crew) * kTiles; }
uint FirstToken() { return Group().y * kTokens; }

// The slabs of this team's segment, from x up to y. A team outside the crews has none.
uvec2 OwnSlabs() {
  const uint first = OwnSegment() * SegmentUnits() * kUnitSlabs;
  if (Team() >= Crews() * Segments()) return uvec2(first);
  return uvec2(first, min(first + SegmentUnits() * kUnitSlabs, SlabsIn(SourceColumns())));
}

void LeaveSums(uint tile, uint token, vec2 sums) {
  segment_sums[Team() * kTeamSums + (tile * kTokens + token) * kTilePairs + Lane() / 4] = sums;
}

Epilogue EpilogueOf(uint item) {
  const uint tile = FirstTile(0) + item / (kTokens * kTilePairs);
  const uint token = FirstToken() + item / kTilePairs % kTokens;
  const Epilogue of_pair = EpilogueOfPair(tile * kTilePairs + item % kTilePairs);
  return ForToken(of_pair, item < Crews() * kTeamSums ? token : kEmpty);
}

// `epilogue` is EpilogueOf(Thread()).
void AddSegmentsAndFinish(Epilogue epilogue) {
  barrier();
  for (uint first = 0; first < Crews() * kTeamSums; first += kThreads) {
    const uint item = first + Thread();
    if (first > 0) epilogue = EpilogueOf(item);
    const uint at = min(item / kTeamSums, Crews() - 1) * Segments() * kTeamSums + item % kTeamSums;
    vec2 total = vec2(0);
    [[unroll]] for (uint segment = 0; segment < Segments(); ++segment) {
      total += segment_sums[at + segment * kTeamSums];
    }
    const float squares = Finish(epilogue, total);
    if (IsSet(p.squares)) StoreSquares(epilogue, SumOver(kTilePairs, squares));
  }
}
