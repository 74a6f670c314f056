// A gated delta net, token by token. Group (x, y) takes head x through run y. A thread has one
// column of the state in registers, so a product with the key or the query is one chain.
//
// First each 16 threads leave all that one token needs in shared memory. Then all walk through
// those tokens.
#version 460
#define PARAMS DeltaParams
#include "common.glsl"
#include "reduce.glsl"
#include "recurrence.glsl"

const uint kStaged = kDeltaHeadSize / kChains;
const uint kQuads = kDeltaHeadSize / 4;
const float kQueryLength = 0.08838834764831845;  // 1 / sqrt(kDeltaHeadSize)

shared float queries[kStaged * kDeltaHeadSize];
shared float keys[kStaged * kDeltaHeadSize];
shared float values[kStaged * kDeltaHeadSize];
shared vec2 gates[kStaged];          // The decay, and the strength of the change.
shared Address copies[kStaged * 2];  // Where the state after a token is kept, if anywhere.

vec4 state[kQuads];

// The heads of a row are its queries, then its keys, then its values.
Floats HeadAt(uint row, uint head) {
  return RowOf(p.qkv, row * (2 * p.key_heads + p.value_heads) + head, kDeltaHeadSize);
}

void Stage(Run run, uint position, uint head) {
  const uint row = RowAt(run, position);
  const uint key_head = p.tiled != 0 ? head % p.key_heads : head / (p.value_heads / p.key_heads);
  vec3 own[kDeltaHeadSize / kChains];
  vec2 squares = vec2(0);
  [[unroll]] for (uint i = 0; i < own.length(); ++i) {
    const uint column = i * kChains + Thread() % kChains;
    own[i] = vec3(HeadAt(row, key_head).at[column], HeadAt(row, p.key_heads + key_head).at[column],
                  HeadAt(row, 2 * p.key_heads + head).at[column]);
    squares += own[i].xy * own[i].xy;
  }
  const float time = RowOf(p.alpha, row, p.value_heads).at[head] + Floats(p.bias).at[head];
  const float beta = RowOf(p.beta, row, p.value_heads).at[head];
  const float rate = Floats(p.rates).at[head];
  const Address trail = StateIn(TrailAt(row));
  const Address checkpoint = CheckpointAt(run, position);
  const float query_factor = kQueryLength * InverseRoot(SumOver(kChains, squares.x) + 1e-6);
  const float key_factor = InverseRoot(SumOver(kChains, squares.y) + 1e-6);
  const float decay = Tainted(Exp(rate * Softplus(time)), rate + time + beta);

  const uint token = Thread() / kChains;
  barrier();
  [[unroll]] for (uint i = 0; i < own.length(); ++i) {
    const uint at = token * kDeltaHeadSize + i * kChains + Thread() % kChains;
    queries[at] = query_factor * own[i].x;
    keys[at] = key_factor * own[i].y;
    values[at] = own[i].z;
  }
  if (Thread() % kChains == 0) {
    gates[token] = vec2(decay, Gated(1.0, beta));
    copies[2 * token] = trail;
    copies[2 * token + 1] = checkpoint;
  }
  barrier();
}

float Chain(float sum, vec4 terms) { return sum + terms.x + terms.y + terms.z + terms.w; }

// Returns the column's result.
float Advance(uint token) {
  const uint first = token * kDeltaHeadSize;
  const vec2 gate = gates[token];
  float known = 0.0;
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    known = Chain(known, QUAD_OF(keys, first + 4 * i) * state[i]);
  }
  const float change = (values[first + Thread()] - gate.x * known) * gate.y;
  // Keeps a compiler from holding the whole key in registers, which leaves none for the state.
  subgroupBarrier();
  float result = 0.0;
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    state[i] = gate.x * state[i] + QUAD_OF(keys, first + 4 * i) * change;
    result = Chain(result, QUAD_OF(queries, first + 4 * i) * state[i]);
  }
  return result;
}

Floats ColumnIn(Address page) {
  return Floats(Offset(page, Group().x * kDeltaHeadSize * kDeltaHeadSize + Thread(), 4));
}

void Restore(Floats column) {
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    [[unroll]] for (uint j = 0; j < 4; ++j) state[i][j] = column.at[(4 * i + j) * kDeltaHeadSize];
  }
}

void Keep(Floats column) {
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    [[unroll]] for (uint j = 0; j < 4; ++j) column.at[(4 * i + j) * kDeltaHeadSize] = state[i][j];
  }
}

void main() {
  const Run run = RunAt(Group().y);
  const Address before = StateBefore(run);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) state[i] = vec4(0);
  if (IsSet(before)) Restore(ColumnIn(before));
  [[dont_unroll]] for (uint first = run.first; first < run.end; first += kStaged) {
    Stage(run, min(first + Thread() / kChains, run.end - 1), Group().x);
    uint token = 0;
    [[dont_unroll]] do {
      const uint head = RowAt(run, first + token) * p.value_heads + Group().x;
      RowOf(p.result, head, kDeltaHeadSize).at[Thread()] = Advance(token);
      uint copy = 2 * token + (IsSet(copies[2 * token]) ? 0 : 1);  // Few tokens have a trail.
      [[dont_unroll]] do {
        if (IsSet(copies[copy])) Keep(ColumnIn(copies[copy]));
      } while (++copy % 2 != 0);
    } while (++token < min(run.end - first, kStaged));
  }
}
