// What the host tells the shaders, in the subset that C++ and GLSL share. Addresses come first in
// each struct, so that both languages lay it out alike. An optional operand has the address 0.
#ifdef __cplusplus
#pragma once

#include <cstdint>

namespace isofuse::vulkan {

using uint = uint32_t;
using Address = uint64_t;
#else
#define Address uvec2
#endif

// Work is dealt to teams of consecutive threads, whatever the size of a subgroup.
const uint kTeam = 32;

// As in graph/plan/reductions.h.
const uint kPiece = 16;
const uint kUnit = 256;
const uint kMaxSegments = 8;
const uint kPageKeys = 32;
const uint kSpanKeys = 256;

// See packing.h.
const uint kTileRows = 16;
const uint kTilePairs = 8;
const uint kStripeColumns = 128;
const uint kStripeSteps = 8;

// The tokens that one matrix instruction multiplies, and the queries that it attends for.
const uint kBlockTokens = 8;
const uint kTileQueries = 16;

// The query heads that a workgroup of attention.comp serves.
const uint kPortableHeads = 4;

// The most strips that sampling cuts a row of logits into.
const uint kMaxStrips = 256;

struct TokenRow {
  int token;
  uint position;
  uint page_table;  // Where the pages of its sequence start in the step's list of pages.
  uint page;
};

struct OutputRow {
  uint row;
  uint position;
  int forced;                 // Or -1.
  float inverse_temperature;  // 0 takes the largest logit.
  uint top_k;                 // 0 keeps all.
  float top_p;
  float log_min_p;
  uint seed_low;
  uint seed_high;
};

// Up to kTileQueries consecutive rows of one sequence.
struct QueryTile {
  uint first_row;
  uint rows;
};

struct BeginStepParams {
  Address source;
  Address tables;
  Address choices;
  uint words;
  uint rows;
};

struct EmbedParams {
  Address tiles;
  Address rows;
  Address result;
  Address squares;
  uint tile_bytes;
  uint columns;
  uint by_position;
};

const uint kAdd = 0;
const uint kAddBias = 1;
const uint kMultiply = 2;
const uint kScale = 3;
const uint kSilu = 4;
const uint kGelu = 5;
const uint kSoftCap = 6;
const uint kSelect = 7;
const uint kCausalMask = 8;
const uint kMix = 9;

// An activation multiplies by a second term if there is one, and kMix adds it.
struct ElementwiseParams {
  Address terms[8];
  Address table;         // A bias, a gain, the shares of slots, or the step's outputs or rows.
  Address norm_squares;  // If set, the last term of an add is normalised.
  Address result;
  Address squares;
  uint operation;
  uint count;  // Of terms, of slots, or of positions in the context.
  uint columns;
  uint window;
  float factor;  // Or the cap, or the norm's epsilon.
};

// The rows that a norm or a product reads.
struct RowSource {
  Address x;
  Address outputs;  // If set, row i is the one that output i names.
  Address gain;
  Address squares;
  uint columns;
  float epsilon;
};

struct NormParams {
  RowSource source;
  Address result;
  uint group;   // Columns that are normalised together.
  uint stride;  // Of the result, whose rows end in zeros.
  uint dealt;   // Whether the result's stripes hold, step by step, four columns of each lane.
};

struct LayerNormParams {
  Address x;
  Address term;
  Address sum;
  Address gain;
  Address bias;
  Address result;
  uint rows;
  uint columns;
  float epsilon;
};

const uint kMaxExperts = 1024;

struct RouteParams {
  Address logits;
  Address experts;
  Address shares;
  uint count;
  uint slots;
  uint among_chosen;
};

struct SoftmaxParams {
  Address x;
  Address result;
  uint width;
  uint columns;
};

// A product's input as matrix instructions want it: see staging.glsl.
struct StageParams {
  RowSource source;
  Address fragments;
  Address factors;
};

struct ProductParams {
  RowSource source;  // `x` is the padded rows or the fragments, unless the shader stages them.
  Address factors;
  Address experts;  // If set, each "token" is a slot, and has the tiles of its expert.
  Address tiles;
  Address bias;
  Address residual;
  Address result;
  Address squares;
  uint tile_bytes;
  uint columns;
  uint stride;  // Of the result.
  uint tokens;
  uint gate;     // The activation of the top rows, which then multiplies the bottom rows; or 0.
  uint sharers;  // How many slots have one row of the input.
};

// The heads of a row are its queries, then its keys, then its values.
struct HeadsParams {
  Address x;
  Address rows;
  Address turns;
  Address query_gain;
  Address key_gain;
  Address queries;
  Address key_cache;
  Address value_cache;
  uint head_size;
  uint query_heads;
  uint key_heads;
  uint value_heads;
  uint adjacent;
  float query_epsilon;
  float key_epsilon;
};

struct AttentionParams {
  Address x;  // Queries, or the weights of plain values.
  Address key_cache;
  Address value_cache;
  Address rows;
  Address pages;
  Address tiles;
  Address states;  // If set, each span has a workgroup and leaves its state here.
  Address result;
  uint head_size;
  uint heads;
  uint cache_heads;
  uint spans;
  uint context;
  uint window;  // The context if there is none.
  float scale;  // A score in units of log2 is scale * dot, or cap * tanh(scale * dot).
  float cap;
};

const uint kSummarise = 0;
const uint kGather = 1;
const uint kDraw = 2;
const uint kChoose = 3;

struct SampleParams {
  Address logits;
  Address outputs;
  Address strips;
  Address candidates;  // For each row, their number and then their ids.
  Address choices;
  Address host_choices;
  uint vocabulary;
  uint strip_tokens;
};

struct BufferParams {
  Address data;
  uint count;
};

#ifdef __cplusplus
}  // namespace isofuse::vulkan
#endif
