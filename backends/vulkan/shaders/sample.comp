// Sampling as backends/contract/sampling.h defines it, for row y, in the phases that kVariant names.
//
//   kSummarise  Group x finds the peak and the weight of strip x of the logits.
//   kGather     Group x lists the tokens of its strip that might be kept. Greedy steps skip this.
//   kDraw       One group applies the filters to that list by radix selection, and draws.
//   kChoose     Takes the place of kDraw in greedy steps.
//
// The list is in no fixed order, but only counts, fixed-point sums and maxima are taken over it.
#version 460
#define PARAMS SampleParams
#include "common.glsl"
#include "reduce.glsl"

// Gumbel noise spans less than 20, and tokens this far down together weigh nothing.
const float kNegligible = -30.0;
const uint kNoToken = ~0u;

struct Summary {
  float peak;
  uint token;
  float weight;
  float tempered_weight;
};

layout(buffer_reference, buffer_reference_align = 16) buffer Summaries { Summary at[]; };

OutputRow request;

uint Strips() { return CEIL_DIV(p.vocabulary, p.strip_tokens); }
Summaries OwnStrips() { return Summaries(Offset(p.strips, Group().y, 16 * kMaxStrips)); }
Words Candidates() { return Words(Offset(p.candidates, Group().y, 4 * (p.vocabulary + 1))); }
bool Draws() { return request.forced < 0 && request.inverse_temperature > 0.0; }
bool HasTopK() { return request.top_k > 0 && request.top_k < p.vocabulary; }

// Finite, with NaN at the bottom and one zero.
float Logit(uint token) {
  const uint bits = Words(Offset(p.logits, Group().y, 4 * p.vocabulary)).at[token];
  const uint magnitude = bits & 0x7fffffffu;
  if (magnitude > 0x7f800000u) return kLowest;
  return magnitude == 0 ? 0.0 : uintBitsToFloat(bits - uint(magnitude == 0x7f800000u));
}

float Exponent(float logit, float peak, float inverse_temperature) {
  return logit == kLowest && peak != kLowest ? -120.0
                                             : max((logit - peak) * inverse_temperature, -120.0);
}

// Merges every thread's summary.
Summary Merge(Summary own) {
  const float peak = MaxOver(kThreads, own.peak);
  const float tempered =
      own.tempered_weight * exp(Exponent(own.peak, peak, request.inverse_temperature));
  return Summary(peak, MinOver(kThreads, own.peak == peak ? own.token : kNoToken),
                 SumOver(kThreads, own.weight * exp(Exponent(own.peak, peak, 1.0))),
                 Draws() ? SumOver(kThreads, tempered) : 0.0);
}

Summary OwnStrip() {
  if (Thread() >= Strips()) return Summary(kLowest, kNoToken, 0.0, 0.0);
  const Summary strip = OwnStrips().at[Thread()];
  return strip;
}

void Summarise() {
  const uint first = Group().x * p.strip_tokens + Thread();
  const uint end = min((Group().x + 1) * p.strip_tokens, p.vocabulary);
  Summary own = Summary(kLowest, first < end ? first : kNoToken, 0.0, 0.0);
  for (uint token = first; token < end; token += kThreads) {
    const float logit = Logit(token);
    CheckRange(RowOf(p.logits, Group().y, p.vocabulary).at[token], -kLowest, p.faults, request.row);
    if (logit > own.peak) own.peak = logit, own.token = token;
  }
  for (uint token = first; token < end; token += kThreads) {
    const float logit = Logit(token);
    own.weight += exp(Exponent(logit, own.peak, 1.0));
    own.tempered_weight += exp(Exponent(logit, own.peak, request.inverse_temperature));
  }
  const Summary strip = Merge(own);
  if (Thread() != 0) return;
  OwnStrips().at[Group().x] = strip;
  if (Group().x == 0) Candidates().at[0] = 0;
}

shared float strip_peaks[kMaxStrips];

// At least k tokens reach the k-th highest peak of a strip.
float TopKBar(float own_peak) {
  strip_peaks[Thread()] = own_peak;
  barrier();
  uint reaching = 0;
  for (uint strip = 0; strip < Strips(); ++strip) reaching += uint(strip_peaks[strip] >= own_peak);
  return MaxOver(kThreads, reaching >= request.top_k ? own_peak : kLowest);
}

void Gather() {
  if (!Draws()) return;
  const Summary own = OwnStrip();
  const Summary row = Merge(own);
  float bar = kLowest;
  float least = kNegligible;
  if (HasTopK()) {
    bar = TopKBar(own.peak);
  } else {
    // Tokens lighter than this weigh less together than what top_p leaves out.
    const float light = 0.5 * (1.0 - request.top_p) * row.tempered_weight / float(p.vocabulary);
    least = max(max(least, request.log_min_p), log(max(light, 1e-30)));
  }
  const uint end = min((Group().x + 1) * p.strip_tokens, p.vocabulary);
  for (uint token = Group().x * p.strip_tokens + Thread(); token < end; token += kThreads) {
    const float logit = Logit(token);
    if (logit < bar || Exponent(logit, row.peak, request.inverse_temperature) < least) continue;
    Candidates().at[1 + atomicAdd(Candidates().at[0], 1)] = token;
  }
}

// A 64-bit number, high word first, that is larger for a token that ranks earlier.
uvec2 RankOf(uint token, float logit) {
  const uint bits = floatBitsToUint(logit);
  return uvec2(logit < 0.0 ? ~bits : bits | 0x80000000u, ~token);
}

bool Reaches(uvec2 rank, uvec2 cut) { return rank.x != cut.x ? rank.x > cut.x : rank.y >= cut.y; }

// A filter keeps the shortest prefix, by rank, that has `share` of a total mass.
struct Filter {
  float unit;  // The mass of a token of weight 1, in fixed point. If 0, every token's mass is 1.
  float share;
  uint total;  // If 0, the mass of all that are still kept.
};

uint MassOf(float logit, float peak, float unit) {
  if (unit == 0.0) return 1;
  return uint(fma(exp(Exponent(logit, peak, request.inverse_temperature)), unit, 0.5));
}

shared uint counts[256];
shared uint masses[256];
shared uvec3 found;  // A bin, its count, and the mass of the bins above it.

// Raises `cut`, the lowest rank that is kept, finding the new one a byte at a time.
uvec2 Narrow(uvec2 cut, float peak, Filter keep) {
  const uint candidates = Candidates().at[0];
  uvec2 prefix = uvec2(0);
  uvec2 known = uvec2(0);
  uint wanted = 0;
  for (uint digit = 0; digit < 8; ++digit) {
    const uvec2 place = (digit < 4 ? uvec2(1, 0) : uvec2(0, 1)) << 24 - digit % 4 * 8;
    barrier();
    counts[Thread()] = 0, masses[Thread()] = 0;
    if (Thread() == 0) found = uvec3(0);
    barrier();
    for (uint i = Thread(); i < candidates; i += kThreads) {
      const uint token = Candidates().at[1 + i];
      const float logit = Logit(token);
      const uvec2 rank = RankOf(token, logit);
      if ((rank & known) != prefix || !Reaches(rank, cut)) continue;
      const uint bin = (digit < 4 ? rank.x : rank.y) >> 24 - digit % 4 * 8 & 255;
      atomicAdd(counts[bin], 1);
      atomicAdd(masses[bin], MassOf(logit, peak, keep.unit));
    }
    barrier();
    uint above = 0;
    uint all_mass = 0;
    for (uint bin = 0; bin < (counts[Thread()] > 0 || digit == 0 ? 256 : 0); ++bin) {
      all_mass += masses[bin];
      above += bin > Thread() ? masses[bin] : 0;
    }
    const uint total = keep.total != 0 ? keep.total : all_mass;
    if (digit == 0) wanted = max(1, uint(ceil(keep.share * float(total))));
    if (above < wanted && above + masses[Thread()] >= wanted) {
      found = uvec3(Thread(), counts[Thread()], above);
    }
    barrier();
    if (found.y == 0) return cut;
    prefix |= place * found.x;
    known |= place * 255;
    wanted -= found.z;
    if (found.y == 1) break;
  }
  return Reaches(prefix, cut) ? prefix : cut;
}

uint Scramble(uint bits) {
  bits = (bits ^ bits >> 16) * 0x85ebca6bu;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  return bits ^ bits >> 16;
}

float GumbelNoise(uint token) {
  const uint first = Scramble(Scramble(request.seed_low + 0x9e3779b9u) ^ request.position);
  const uint second = Scramble(first ^ request.seed_high) + 0x9e3779b9u;
  const float u = (float(Scramble(Scramble(token ^ first) + second) >> 9) + 0.5) / 8388608.0;
  // Near 1, where the winners are, log() has only an absolute bound on its error.
  const float v = 1.0 - u;
  const float series = v * fma(v, fma(v, fma(v, fma(v, 0.2, 0.25), 1.0 / 3.0), 0.5), 1.0);
  return -log(v < 0.0625 ? series : -log(u));
}

uint Draw(Summary row) {
  const float kMass = 2147483648.0;
  const float bound =
      HasTopK() ? min(row.tempered_weight, float(request.top_k)) : row.tempered_weight;
  uvec2 cut = uvec2(0);
  const Filter top_k = Filter(0.0, 1.0, request.top_k);
  const Filter top_p = Filter(kMass / bound, request.top_p, HasTopK() ? 0 : uint(kMass));
  // One call for both, so that the selection is compiled once.
  const uint turns = request.top_p < 1.0 ? 2 : 1;
  [[dont_unroll]] for (uint turn = HasTopK() ? 0 : 1; turn < turns; ++turn) {
    cut = Narrow(cut, row.peak, turn == 0 ? top_k : top_p);
  }

  float best = kLowest;
  uint chosen = kNoToken;
  const uint candidates = Candidates().at[0];
  for (uint i = Thread(); i < candidates; i += kThreads) {
    const uint token = Candidates().at[1 + i];
    const float logit = Logit(token);
    const float exponent = Exponent(logit, row.peak, request.inverse_temperature);
    if (exponent < request.log_min_p || !Reaches(RankOf(token, logit), cut)) continue;
    const float score = exponent + GumbelNoise(token);
    if (score > best || (score == best && token < chosen)) best = score, chosen = token;
  }
  const float top = MaxOver(kThreads, best);
  return MinOver(kThreads, best == top ? chosen : kNoToken);
}

void Choose() {
  const Summary row = Merge(OwnStrip());
  uint token = request.forced < 0 ? row.token : request.forced;
  if (kVariant == kDraw && Draws() && row.peak != kLowest) token = Draw(row);
  if (Thread() != 0) return;
  const float logit = Logit(token);
  const float normalizer = row.peak + log(row.weight);
  const uint choice[] = {
      token, logit == kLowest ? kMinusInfinityBits : floatBitsToUint(logit - normalizer),
      row.peak == kLowest ? kMinusInfinityBits : floatBitsToUint(normalizer)};
  [[unroll]] for (uint i = 0; i < 3; ++i) {
    Words(p.choices).at[3 * Group().y + i] = choice[i];
    Words(p.host_choices).at[3 * Group().y + i] = choice[i];
  }
}

void main() {
  request = OutputRows(p.outputs).at[Group().y];
  if (kVariant == kSummarise) Summarise();
  if (kVariant == kGather) Gather();
  if (kVariant == kChoose || kVariant == kDraw) Choose();
}
