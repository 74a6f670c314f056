// Where a product's tiles are, and what its variant says.
#include "activations.glsl"

const uint kActivation = kVariant % kPartnerActivated / kActivated;
const uint kPartnerActivation = kVariant % kSeated / kPartnerActivated;
const bool kSorted = (kVariant & kByExpert) != 0;

uint Tiles() { return CEIL_DIV(p.columns, p.gate != 0 ? kTilePairs : kTileRows); }

Address own_tiles;
uint tiles_before = 0;  // Those of earlier experts.

void UseExpert(uint expert) {
  tiles_before = expert * Tiles();
  own_tiles = (kVariant & kSeated) != 0 ? Words2(p.tiles).at[expert]
                                        : Offset(p.tiles, tiles_before, p.tile_bytes);
}

// Every product calls this first, for its batch of kTokens tokens. False if that is empty.
bool FindTiles(uint batch) {
  own_tiles = p.tiles;
  if (kSorted) {
    if (Places(p.experts).at[batch * kTokens].slot == kEmpty) return false;
    UseExpert(Places(p.experts).at[batch * kTokens].expert);
  } else if (kTokens == 1 && IsSet(p.experts)) {
    UseExpert(uint(Floats(p.experts).at[batch]));
  }
  return true;
}

// Tiles past the last repeat it, and are dropped at the end.
Address TileAt(uint tile) { return Offset(own_tiles, min(tile, Tiles() - 1), p.tile_bytes); }
