// A gated delta net, token by token. Group (x, y) takes head x through run y. A thread has one
// column of the state in registers, so a product with the key or the query is one chain.
//
// First each 16 threads leave a token's query, key and gates in shared memory. Then all walk through
// those tokens.
#version 460
#define PARAMS DeltaParams
#include "common.glsl"
#include "reduce.glsl"
#include "recurrence.glsl"

const uint kStaged = kDeltaHeadSize / kChains;

shared vec2 queries_and_keys[kStaged * kDeltaHeadSize];
shared vec2 gates[kStaged];  // The decay, and the strength of the change.

float state[kDeltaHeadSize];

// The heads of a row are its queries, then its keys, then its values.
Floats HeadAt(uint row, uint head) {
  return RowOf(p.qkv, row * (2 * p.key_heads + p.value_heads) + head, kDeltaHeadSize);
}

void Stage(uint row, uint head) {
  const uint key_head = p.tiled != 0 ? head % p.key_heads : head / (p.value_heads / p.key_heads);
  vec2 own[kDeltaHeadSize / kChains];
  vec2 squares = vec2(0);
  [[unroll]] for (uint i = 0; i < own.length(); ++i) {
    const uint column = i * kChains + Thread() % kChains;
    own[i] = vec2(HeadAt(row, key_head).at[column], HeadAt(row, p.key_heads + key_head).at[column]);
    squares += own[i] * own[i];
  }
  const vec2 factors = vec2(0.08838834764831845 * InverseRoot(SumOver(kChains, squares.x) + 1e-6),
                            InverseRoot(SumOver(kChains, squares.y) + 1e-6));  // 1 / sqrt(128), and 1
  const float time = RowOf(p.alpha, row, p.value_heads).at[head] + Floats(p.bias).at[head];
  const float beta = RowOf(p.beta, row, p.value_heads).at[head];
  const float rate = Floats(p.rates).at[head];
  const uint token = Thread() / kChains;
  barrier();
  [[unroll]] for (uint i = 0; i < own.length(); ++i) {
    queries_and_keys[token * kDeltaHeadSize + i * kChains + Thread() % kChains] = factors * own[i];
  }
  const float decay = Tainted(Exp(rate * Softplus(time)), rate + time + beta);
  if (Thread() % kChains == 0) gates[token] = vec2(decay, Gated(1.0, beta));
  barrier();
}

// Returns the column's result.
float Advance(uint token, float value) {
  const vec2 gate = gates[token];
  float known = 0.0;
  [[unroll]] for (uint i = 0; i < kDeltaHeadSize; ++i) {
    known += queries_and_keys[token * kDeltaHeadSize + i].y * state[i];
  }
  const float change = (value - gate.x * known) * gate.y;
  float result = 0.0;
  [[unroll]] for (uint i = 0; i < kDeltaHeadSize; ++i) {
    const vec2 query_and_key = queries_and_keys[token * kDeltaHeadSize + i];
    state[i] = gate.x * state[i] + query_and_key.y * change;
    result += query_and_key.x * state[i];
  }
  return result;
}

Floats ColumnIn(Address page) {
  return Floats(Offset(page, Group().x * kDeltaHeadSize * kDeltaHeadSize + Thread(), 4));
}

void main() {
  const Run run = RunAt(Group().y);
  const Address before = StateBefore(run);
  [[unroll]] for (uint i = 0; i < kDeltaHeadSize; ++i) state[i] = 0.0;
  if (IsSet(before)) {
    [[unroll]] for (uint i = 0; i < kDeltaHeadSize; ++i) state[i] = ColumnIn(before).at[i * kDeltaHeadSize];
  }
  [[dont_unroll]] for (uint position = run.first; position < run.end; ++position) {
    const uint row = RowAt(run, position);
    const uint token = (position - run.first) % kStaged;
    const float value = HeadAt(row, 2 * p.key_heads + Group().x).at[Thread()];
    const Address trail = StateIn(TrailAt(row));
    const Address checkpoint = CheckpointAt(run, position);
    if (token == 0) Stage(RowAt(run, min(position + Thread() / kChains, run.end - 1)), Group().x);
    RowOf(p.result, row * p.value_heads + Group().x, kDeltaHeadSize).at[Thread()] = Advance(token, value);
    [[dont_unroll]] for (uint copy = 0; copy < 2; ++copy) {
      const Address page = copy == 0 ? trail : checkpoint;
      if (!IsSet(page)) continue;
      [[unroll]] for (uint i = 0; i < kDeltaHeadSize; ++i) ColumnIn(page).at[i * kDeltaHeadSize] = state[i];
    }
  }
}
