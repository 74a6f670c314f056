// Copies a step's tables from host memory, a word a thread, and puts in the tokens that stand for
// a choice of the step before (ChosenFor in backends/contract/step.h).
#version 460
#define PARAMS BeginStepParams
#include "common.glsl"

const uint kRowWords = 4;
const uint kChoiceWords = 3;

void main() {
  const uint index = Group().x * kThreads + Thread();
  if (index >= p.words) return;
  uint word = Words(p.source).at[index];
  const bool is_token = index < p.rows * kRowWords && index % kRowWords == 0;
  if (is_token && int(word) < 0) word = Words(p.choices).at[~word * kChoiceWords];
  Words(p.tables).at[index] = word;
}
