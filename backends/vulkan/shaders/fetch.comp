// Copies slots of weights from the host to a window on the device. A thread has the same 16 bytes
// of every slot, so two slots can trade their contents without a barrier.
#version 460
#define PARAMS FetchParams
#include "common.glsl"

void main() {
  const uint word = Group().x * kThreads + Thread();
  if (word >= p.slot_bytes / 16) return;
  const uint count = IsSet(p.moves) ? Words(p.moves).at[0] : 1;
  for (uint i = 0; i < count; ++i) {
    const uvec2 move = IsSet(p.moves) ? Words2(p.moves).at[1 + i] : uvec2(0, kNoSlot);
    Words4 host = Words4(Offset(p.host, move.x, p.slot_bytes));
    uvec4 held = host.at[word];
    if (move.y != kNoSlot) {
      Words4 device = Words4(Offset(p.device, move.y, p.slot_bytes));
      const uvec4 leaving = device.at[word];
      device.at[word] = held;
      host.at[word] = leaving;
      held = leaving;
    }
    Words4(Offset(p.window, move.x, p.slot_bytes)).at[word] = held;
  }
  if (word == 0 && count > 0) Words(p.tally).at[0] += count;
}
