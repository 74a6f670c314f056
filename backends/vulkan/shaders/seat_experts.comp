// Decides where a product will find its experts (see Heat in graph/plan/placement.h), and lists the
// moves that fetch.comp then makes. One workgroup ranks the experts by counting: the n-th hottest
// of those wanted from the host meets the n-th coldest on the device.
#version 460
#define PARAMS SeatParams
#include "common.glsl"

shared uint uses[kMaxExperts];
shared float heat[kMaxExperts];
shared uint slots[kMaxExperts];
shared uint coldest[kMaxExperts];
shared uint hottest[kMaxExperts];
shared uint wanted;

#define FOR_EACH_EXPERT(expert) for (uint expert = Thread(); expert < p.count; expert += kThreads)

bool IsResident(uint expert) { return slots[expert] < p.resident; }
bool IsWanted(uint expert) { return !IsResident(expert) && uses[expert] > 0; }
bool IsColder(uint a, uint b) { return heat[a] < heat[b] || (heat[a] == heat[b] && a < b); }

void Rank(uint expert) {
  const bool resident = IsResident(expert);
  if (!resident && !IsWanted(expert)) return;
  uint rank = 0;
  for (uint other = 0; other < p.count; ++other) {
    rank += uint(resident ? IsResident(other) && IsColder(other, expert)
                          : IsWanted(other) && IsColder(expert, other));
  }
  if (resident) {
    coldest[rank] = expert;
  } else {
    hottest[rank] = expert;
    atomicAdd(wanted, 1);
  }
}

uvec2 Move(uint rank) {
  const uint expert = hottest[rank];
  const uint from = slots[expert];
  if (rank >= p.resident || heat[expert] <= heat[coldest[rank]] + p.lead) {
    return uvec2(from - p.resident, kNoSlot);
  }
  slots[expert] = slots[coldest[rank]];
  slots[coldest[rank]] = from;
  return uvec2(from - p.resident, slots[expert]);
}

void main() {
  if (Thread() == 0) wanted = 0;
  FOR_EACH_EXPERT(expert) uses[expert] = 0;
  barrier();
  for (uint use = Thread(); use < p.tokens * p.token_uses; use += kThreads) {
    atomicAdd(uses[uint(Floats(p.experts).at[use])], 1);
  }
  barrier();
  FOR_EACH_EXPERT(expert) {
    const uvec2 seat = Words2(p.seats).at[expert];
    slots[expert] = seat.x;
    heat[expert] = mix(uintBitsToFloat(seat.y), float(uses[expert]) / float(p.tokens), p.pull);
  }
  barrier();
  FOR_EACH_EXPERT(expert) Rank(expert);
  barrier();
  if (Thread() == 0) Words2(p.moves).at[0] = uvec2(wanted, 0);
  for (uint rank = Thread(); rank < wanted; rank += kThreads) {
    Words2(p.moves).at[1 + rank] = Move(rank);
  }
  barrier();
  FOR_EACH_EXPERT(expert) {
    const uint slot = slots[expert];
    Words2(p.seats).at[expert] = uvec2(slot, floatBitsToUint(heat[expert]));
    Words2(p.addresses).at[expert] = IsResident(expert)
                                         ? Offset(p.device, slot, p.slot_bytes)
                                         : Offset(p.window, slot - p.resident, p.slot_bytes);
  }
}
