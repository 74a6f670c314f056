// A gated delta net, token by token, with its state in registers. Group (x, y) takes 32 columns of
// one head through run y. Eight threads share a column: thread j has rows 32 i + 4 j to
// 32 i + 4 j + 3, for each i below 4. A product with the key or the query is four chains over i,
// added in pairs, and then a butterfly.
//
// First each team leaves a token's unit query and key and its gates in shared memory. Then all walk
// through those tokens.
#version 460
#define PARAMS DeltaParams
#include "common.glsl"
#include "reduce.glsl"
#include "activations.glsl"
#include "recurrence.glsl"

const uint kColumnThreads = 8;
const uint kQuads = 4;
const uint kSlices = kDeltaHeadSize / kDeltaColumns;
const uint kStaged = 8;  // One token for each team.

shared vec4 queries[kStaged * kTeam];
shared vec4 keys[kStaged * kTeam];
shared float values[kStaged * kDeltaColumns];
shared vec2 gates[kStaged];  // The decay, and the strength of the change.
shared uint trail[kStaged];

vec4 state[kQuads];

vec4 ToLength(vec4 v, float wanted) {
  const float squares = SumOver(kTeam, fma(v.w, v.w, fma(v.z, v.z, fma(v.y, v.y, v.x * v.x))));
  return v * (wanted * inversesqrt(squares + 1e-6));
}

// Vulkan's logarithm has an absolute error, which would swamp a small result.
float NativeSoftplus(float x) {
  const float e = exp(clamp(x, -80.0, 20.0));
  const float series = e * fma(e, fma(e, fma(e, -0.25, 1.0 / 3.0), -0.5), 1.0);
  return x > 20.0 ? x : e < 0.03 ? series : log(1.0 + e);
}

void Stage(uint row, uint head) {
  const uint key_head = p.tiled != 0 ? head % p.key_heads : head / (p.value_heads / p.key_heads);
  const Address qkv = Offset(p.qkv, row, 4 * kDeltaHeadSize * (2 * p.key_heads + p.value_heads));
  const vec4 query = Floats4(qkv).at[key_head * kTeam + Lane()];
  const vec4 key = Floats4(qkv).at[(p.key_heads + key_head) * kTeam + Lane()];
  const float value =
      Floats(qkv).at[2 * p.key_heads * kDeltaHeadSize + Group().x * kDeltaColumns + Lane()];
  const float time = RowOf(p.alpha, row, p.value_heads).at[head] + Floats(p.bias).at[head];
  const float beta = RowOf(p.beta, row, p.value_heads).at[head];
  const float rate = Floats(p.rates).at[head];
  const uint page = TrailAt(row);
  barrier();
  queries[Thread()] = ToLength(query, 0.08838834764831845);  // 1 / sqrt(kDeltaHeadSize)
  keys[Thread()] = ToLength(key, 1.0);
  values[Thread()] = value;
  const float decay = Tainted(exp(max(rate * NativeSoftplus(time), -80.0)), rate + time);
  if (Lane() == 0) gates[Team()] = vec2(decay, Activate(kSigmoid, beta));
  if (Lane() == 0) trail[Team()] = page;
  barrier();
}

float Dot(vec4 with[kQuads]) {
  vec4 sums = vec4(0);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) sums = fma(state[i], with[i], sums);
  return SumOver(kColumnThreads, (sums.x + sums.y) + (sums.z + sums.w));
}

// Returns the column's result.
float Advance(uint token) {
  vec4 key[kQuads];
  vec4 query[kQuads];
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    key[i] = keys[token * kTeam + i * kColumnThreads + Thread() % kColumnThreads];
    query[i] = queries[token * kTeam + i * kColumnThreads + Thread() % kColumnThreads];
  }
  const vec2 gate = gates[token];
  const float value = values[token * kDeltaColumns + Thread() / kColumnThreads];
  const float change = fma(-gate.x, Dot(key), value) * gate.y;
  [[unroll]] for (uint i = 0; i < kQuads; ++i) state[i] = fma(key[i], vec4(change), state[i] * gate.x);
  return Dot(query);
}

uint InState(uint quad) { return (Group().x * kQuads + quad) * kThreads + Thread(); }

void Keep(Address page) {
  if (!IsSet(page)) return;
  [[unroll]] for (uint i = 0; i < kQuads; ++i) Floats4(page).at[InState(i)] = state[i];
}

void main() {
  const Run run = RunAt(Group().y);
  const Address before = StateBefore(run);
  [[unroll]] for (uint i = 0; i < kQuads; ++i) {
    state[i] = IsSet(before) ? Floats4(before).at[InState(i)] : vec4(0);
  }
  for (uint first = run.first, end; first < run.end; first = end) {
    end = min((first / kStaged + 1) * kStaged, run.end);
    const Address kept = CheckpointAt(run, end - 1);
    Stage(RowAt(run, min(first + Team(), end - 1)), Group().x / kSlices);
    for (uint position = first; position < end; ++position) {
      const float result = Advance(position - first);
      if (Thread() % kColumnThreads == 0) {
        RowOf(p.result, RowAt(run, position), p.value_heads * kDeltaHeadSize)
            .at[Group().x * kDeltaColumns + Thread() / kColumnThreads] = result;
      }
      Keep(StateIn(trail[position - first]));
    }
    Keep(kept);
  }
}
