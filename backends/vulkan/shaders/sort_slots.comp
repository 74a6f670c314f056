// Sorts the slots of a step's rows by expert, in one workgroup. Each expert's begin a batch of
// kTokens places. They are in no fixed order, since no sum depends on a slot's neighbours.
#version 460
#define PARAMS SortSlotsParams
#include "common.glsl"

shared uint counts[kMaxExperts];
shared uint cursors[kMaxExperts];
shared uint used_places;

uint ExpertOf(uint slot) { return uint(Floats(p.experts).at[slot]); }
uint PlacesFor(uint expert) { return CEIL_DIV(counts[expert], kTokens) * kTokens; }

void LeaveEmpty(uint first, uint end, uint step) {
  for (uint place = first; place < end; place += step) Places(p.places).at[place].slot = kEmpty;
}

void main() {
  for (uint expert = Thread(); expert < p.count; expert += kThreads) counts[expert] = 0;
  barrier();
  for (uint slot = Thread(); slot < p.slots; slot += kThreads) atomicAdd(counts[ExpertOf(slot)], 1);
  barrier();
  for (uint expert = Thread(); expert < p.count; expert += kThreads) {
    uint first = 0;
    for (uint earlier = 0; earlier < expert; ++earlier) first += PlacesFor(earlier);
    const uint end = first + PlacesFor(expert);
    cursors[expert] = first;
    LeaveEmpty(first + counts[expert], end, 1);
    if (expert == p.count - 1) used_places = end;
  }
  barrier();
  LeaveEmpty(used_places + Thread(), p.batches * kTokens, kThreads);
  for (uint slot = Thread(); slot < p.slots; slot += kThreads) {
    const uint expert = ExpertOf(slot);
    Places(p.places).at[atomicAdd(cursors[expert], 1)] = SlotPlace(slot, expert);
  }
}
