// Sampling as backends/contract/sampling.h defines it, in the rounds of
// backends/common/device_sampling.h. Output y goes through the phases that kVariant names.
//
//   kSummarise         Group x finds the peak and the weight of strip x of the logits.
//   kWeigh             Group x weighs strip x instead, in integers and against the peak of all.
//   kGather            Group x adds to list z the tokens of its strip that might be among the first.
//   kSpreadRound       Group x tallies its slice of the tokens.
//   kDraw              One group applies top-k, does the rounds that remain, and reports.
//   kChoose            Takes the place of kDraw in greedy steps.
//   kListAlternatives  One group ranks the likeliest tokens.
#version 460
#define PARAMS SampleParams
#include "common.glsl"
#include "logit_row.glsl"
#include "reduce.glsl"
// After those:
#include "ranking.glsl"

// Weights are counted in units of 2^-40 or 2^-31, so a token this far below the peak weighs
// nothing. Nor can it win: Gumbel noise lies between -2.9 and 16.7.
const float kNegligible = kPortable ? -28.0 : -23.0;
const uint kNoToken = ~0u;

// A value, and the lowest token that has it.
struct Best {
  float value;
  uint token;
};

struct Summary {
  Best adjusted;
  float peak;  // Of the model's own logits, like the weight.
  float weight;
};

// What a round has found.
struct Tally {
  uvec2 weight;
  Best winner;
};

layout(buffer_reference, buffer_reference_align = 16) buffer Summaries { Summary at[]; };
layout(buffer_reference, buffer_reference_align = 16) buffer Tallies { Tally at[]; };

OutputRow request;

uint Strips() { return CEIL_DIV(p.vocabulary, p.strip_tokens); }
uint StripStart() { return Group().x * p.strip_tokens; }
uint StripEnd() { return min(StripStart() + p.strip_tokens, p.vocabulary); }
Summaries OwnStrips() { return Summaries(Offset(p.strips, Group().y, 16 * kMaxStrips)); }
bool Draws() { return request.forced < 0 && request.inverse_temperature > 0.0; }

Tallies TalliesOf(uint round) {
  return Tallies(Offset(p.tallies, Group().y * kSpreadRounds + round, 16 * p.slices));
}

float Exponent(float logit, float peak, float inverse_temperature) {
  return logit == kLowest && peak != kLowest ? -120.0
                                             : max((logit - peak) * inverse_temperature, -120.0);
}

uvec2 WeightOf(float exponent) {
  if (!kPortable) return uvec2(0, uint(fma(exp(exponent), 2147483648.0, 0.5)));
  const float high = Exp(exponent) * 256.0;
  return uvec2(high, (high - floor(high)) * 4294967296.0);
}

// A portable weight of at least 1 as a float. The bits that do not fit still decide a tie.
float Unscaled(uvec2 weight) {
  const int shift = findMSB(weight.x) + 1;
  const uint top = weight.x << 32 - shift | weight.y >> shift | uint(weight.y << 32 - shift != 0);
  return float(top) * uintBitsToFloat(127 - 40 + shift << 23);
}

// `weight` times the first 24 bits of a fraction below 1, rounded down, but at least 1.
uvec2 Share(uvec2 weight, float fraction) {
  uvec2 highs, lows;
  umulExtended(weight, uvec2(uint(max(fraction, 0.0) * 16777216.0) << 8), highs, lows);
  const uvec2 share = Sum64(uvec2(highs.x, lows.x), uvec2(0, highs.y));
  return share == uvec2(0) ? uvec2(0, 1) : share;
}

// These merge every thread's own.
Best Merge(Best own) {
  const float value = MaxOver(kThreads, own.value);
  return Best(value, MinOver(kThreads, own.value == value ? own.token : kNoToken));
}

Summary Merge(Summary own) {
  const Best adjusted = Merge(own.adjusted);
  float peak = adjusted.value;
  if (IsSet(p.adjustments)) peak = MaxOver(kThreads, own.peak);
  if (kPortable) return Summary(adjusted, peak, 0.0);
  return Summary(adjusted, peak, SumOver(kThreads, own.weight * exp(Exponent(own.peak, peak, 1.0))));
}

// In three parts, which leave room for their carries.
uvec2 Merge(uvec2 weight) {
  const uint low = SumOver(kThreads, weight.y & 0xffffu);
  const uint middle = SumOver(kThreads, weight.y >> 16);
  return Sum64(uvec2(SumOver(kThreads, weight.x), low), uvec2(middle >> 16, middle << 16));
}

Tally Merge(Tally own) { return Tally(Merge(own.weight), Merge(own.winner)); }

Summary OwnStrip() {
  if (Thread() >= Strips()) return Summary(Best(kLowest, kNoToken), kLowest, 0.0);
  const Summary strip = OwnStrips().at[Thread()];
  return strip;
}

void Summarise() {
  UseAdjustments();
  const uint first = StripStart() + Thread();
  Summary own = Summary(Best(kLowest, first < StripEnd() ? first : kNoToken), kLowest, 0.0);
  for (uint token = first; token < StripEnd(); token += kThreads) {
    CheckRange(uintBitsToFloat(RawBits(token)), -kLowest, p.faults, request.row);
    const float logit = RawLogit(token);
    const float adjusted = Adjusted(logit, token);
    own.peak = max(own.peak, logit);
    if (adjusted > own.adjusted.value) own.adjusted = Best(adjusted, token);
  }
  for (uint token = first; token < StripEnd() && !kPortable; token += kThreads) {
    own.weight += exp(Exponent(RawLogit(token), own.peak, 1.0));
  }
  const Summary strip = Merge(own);
  if (Thread() != 0) return;
  OwnStrips().at[Group().x] = strip;
  if (Group().x == 0) ListOf(kTopKList).found = 0, ListOf(kAlternativesList).found = 0;
}

Words2 StripWeights() { return Words2(Offset(p.weights, Group().y, 8 * kMaxStrips)); }

void Weigh() {
  const float peak = MaxOver(kThreads, OwnStrip().peak);
  uvec2 weight = uvec2(0);
  for (uint token = StripStart() + Thread(); token < StripEnd(); token += kThreads) {
    weight = Sum64(weight, WeightOf(Exponent(RawLogit(token), peak, 1.0)));
  }
  weight = Merge(weight);
  if (Thread() == 0) StripWeights().at[Group().x] = weight;
}

void Gather() {
  const uint list = gl_WorkGroupID.z;
  const bool for_draw = list == kTopKList;
  const uint k = !for_draw ? request.alternatives : Draws() ? request.top_k : 0;
  if (k == 0) return;
  if (for_draw) UseAdjustments();
  const Summary own = OwnStrip();
  const float own_peak = for_draw ? own.adjusted.value : own.peak;
  const float peak = MaxOver(kThreads, own_peak);
  const float bar = BarFor(k, own_peak, Strips());
  if (strip_peaks[Group().x] < bar) return;
  for (uint token = StripStart() + Thread(); token < StripEnd(); token += kThreads) {
    const Rank rank = RankOf(token);
    const float exponent = Exponent(LogitOf(rank), peak, request.inverse_temperature);
    if (LogitOf(rank) < bar || (for_draw && exponent < kNegligible)) continue;
    const uint place = atomicAdd(ListOf(list).found, 1);
    if (place < kMaxListed) ListOf(list).at[place] = rank;
  }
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
  if (kPortable) return -Log(-Log(u));
  // Near 1, where the winners are, log() has only an absolute bound on its error.
  const float v = 1.0 - u;
  const float series = v * fma(v, fma(v, fma(v, fma(v, 0.2, 0.25), 1.0 / 3.0), 0.5), 1.0);
  return -log(v < 0.0625 ? series : -log(u));
}

// This thread's part of a round over the candidates that reach `cut`.
Tally Count(Rank cut, float peak, uint slice, uint slices) {
  Tally own = Tally(uvec2(0), Best(kLowest, kNoToken));
  for (uint i = slice * kThreads + Thread(); i < candidates; i += slices * kThreads) {
    const Rank rank = Candidate(i);
    const float exponent = Exponent(LogitOf(rank), peak, request.inverse_temperature);
    if (exponent < kNegligible || !Reaches(rank, cut)) continue;
    own.weight = Sum64(own.weight, WeightOf(exponent));
    if (exponent < request.log_min_p) continue;
    const float score = exponent + GumbelNoise(TokenOf(rank));
    const bool ties = score == own.winner.value && TokenOf(rank) < own.winner.token;
    if (score > own.winner.value || ties) own.winner = Best(score, TokenOf(rank));
  }
  return own;
}

// Goes through the rounds that earlier launches have tallied, and then does the next, if spread, or
// else all that remain. Some token must be allowed.
uint Draw(float peak) {
  const bool spread = kVariant == kSpreadRound;
  const uint tallied = request.top_k == 0 ? p.rounds : 0;
  Rank cut = Rank(0);
  if (!spread && request.top_k > 0) {
    UseList(kTopKList);
    cut = CutFor(request.top_k);
  }
  uint winner = kNoToken;
  uvec2 kept_weight;
  [[dont_unroll]] for (uint round = 0;; ++round) {
    Tally own = Tally(uvec2(0), Best(kLowest, kNoToken));
    if (round >= tallied) {
      if (round > 0) cut = Sum64(RankOf(winner), uvec2(0, 1));
      own = Count(cut, peak, spread ? Group().x : 0, spread ? p.slices : 1);
    } else if (Thread() < p.slices) {
      own = TalliesOf(round).at[Thread()];
    }
    const Tally tally = Merge(own);
    if (spread && round == tallied) {
      if (Thread() == 0) TalliesOf(round).at[Group().x] = tally;
      break;
    }
    if (round > 0 && !Reaches(tally.weight, kept_weight)) break;
    winner = tally.winner.token;
    if (request.top_p >= 1.0) break;
    if (round == 0) kept_weight = Share(tally.weight, request.top_p);
  }
  return winner;
}

void SpreadRound() {
  if (!Draws() || request.top_k > 0) return;
  UseAdjustments();
  const float peak = MaxOver(kThreads, OwnStrip().adjusted.value);
  if (peak != kLowest) Draw(peak);
}

// The whole workgroup calls this.
float LogNormalizer(Summary row) {
  if (!kPortable) return row.peak + log(row.weight);
  return row.peak +
         Log(Unscaled(Merge(Thread() < Strips() ? StripWeights().at[Thread()] : uvec2(0))));
}

void Choose() {
  UseAdjustments();
  const Summary row = Merge(OwnStrip());
  const bool stuck = request.forced < 0 && row.adjusted.value == kLowest;
  uint token = request.forced < 0 ? row.adjusted.token : request.forced;
  if (kVariant == kDraw && Draws() && !stuck) token = Draw(row.adjusted.value);
  const float normalizer = LogNormalizer(row);
  if (Thread() != 0) return;
  const float logit = stuck ? kLowest : RawLogit(token);
  const uint choice[] = {
      token, logit == kLowest ? kMinusInfinityBits : floatBitsToUint(logit - normalizer),
      row.peak == kLowest ? kMinusInfinityBits : floatBitsToUint(normalizer)};
  [[unroll]] for (uint i = 0; i < 3; ++i) {
    Words(p.choices).at[3 * Group().y + i] = choice[i];
    Words(p.host_results).at[3 * Group().y + i] = choice[i];
  }
}

shared Rank alternatives[kAlternatives];
shared uint alternatives_found;

void ListAlternatives() {
  if (request.alternatives == 0) return;
  if (Thread() == 0) alternatives_found = 0;
  const float normalizer = LogNormalizer(Merge(OwnStrip()));
  UseList(kAlternativesList);
  const Rank cut = CutFor(request.alternatives);
  for (uint i = Thread(); i < candidates; i += kThreads) {
    const Rank rank = Candidate(i);
    if (Reaches(rank, cut)) alternatives[atomicAdd(alternatives_found, 1)] = rank;
  }
  barrier();
  if (Thread() >= alternatives_found) return;
  const Rank own = alternatives[Thread()];
  uint place = Group().y * kAlternatives;
  for (uint i = 0; i < alternatives_found; ++i) place += uint(!Reaches(own, alternatives[i]));
  Words2(p.host_results).at[place] = uvec2(TokenOf(own), floatBitsToUint(LogitOf(own) - normalizer));
}

void main() {
  request = OutputRows(p.outputs).at[Group().y];
  candidates = p.vocabulary;
  if (kVariant == kSummarise) Summarise();
  if (kVariant == kWeigh) Weigh();
  if (kVariant == kGather) Gather();
  if (kVariant == kSpreadRound) SpreadRound();
  if (kVariant == kChoose || kVariant == kDraw) Choose();
  if (kVariant == kListAlternatives) ListAlternatives();
}
