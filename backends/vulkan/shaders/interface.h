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

// As in backends/common/portable.h and docs/arithmetic.md.
const uint kDenseUnit = 64;
const uint kChains = 16;

// See strips.h.
const uint kUnitStrips = 8;
const uint kRoundedUnitBytes = 640;  // See portable/inputs.glsl.

// What a weight or a scale is stored as.
const uint kCodes = 0;
const uint kHalf = 1;
const uint kBrain = 2;
const uint kSingle = 3;
const uint kE4m3 = 4;

// What a workgroup multiplies with integer matrices.
const uint kIntegerRows = 128;
const uint kIntegerTokens = 64;

// The tokens that one matrix instruction multiplies, and the queries that it attends for.
const uint kBlockTokens = 8;
const uint kTileQueries = 16;

// The most strips that sampling cuts a row of logits into.
const uint kMaxStrips = 256;

// As in backends/common/flat_step.h.
struct TokenRow {
  int token;
  uint position;
  uint slot;
  uint first_page;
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
  uint alternatives;
};

// Consecutive rows of one sequence: up to kTileQueries, or a whole run.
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
const uint kExactGelu = 6;
const uint kRelu = 7;
const uint kSigmoid = 8;
const uint kClampedSilu = 9;
const uint kClampedPlusOne = 10;
const uint kSoftCap = 11;
const uint kSelect = 12;
const uint kCausalMask = 13;
const uint kMix = 14;
const uint kAddMask = 15;
const uint kAlibi = 16;
const uint kColumns = 17;
const uint kExpertRows = 18;

// kMix adds a second term if there is one.
struct ElementwiseParams {
  Address terms[8];      // The second of kAlibi is its slopes.
  Address table;         // A bias, a gain, a mask, slots' shares, or a table of outputs or rows.
  Address norm_squares;  // If set, the last term of an add is normalised.
  Address result;
  Address squares;
  uint operation;
  uint count;  // Of terms, of slots, of keys, or of the columns that kColumns takes from.
  uint columns;
  uint window;   // Or the first of kColumns.
  float factor;  // Or the cap.
  float epsilon;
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

// The slots of a mixture's rows, sorted by expert, lie in batches of such places.
const uint kEmpty = ~0u;

struct SlotPlace {
  uint slot;  // Counted over all rows.
  uint expert;
};

// If there are places, row i of a result is made from the source's row for the slot in place i.
struct Gathering {
  Address places;
  uint sharers;  // How many slots have one row of the source.
  uint padding;
};

struct NormParams {
  RowSource source;
  Address result;
  Address times;
  uint group;  // Columns that are normalised together.
};

struct PortableNormParams {
  Address x;
  Address term;
  Address sum;
  Address gain;
  Address bias;
  Address times;
  Address result;
  uint rows;
  uint columns;
  float inverse_columns;
  float epsilon;
};

// The bits of layer_norm.comp's variant, and the first of im2col.comp's.
const uint kWholeQuads = 1;  // The width is a multiple of four.
const uint kWithTerm = 2;
const uint kRereads = 4;    // A row is more than its threads hold.
const uint kUncentred = 8;  // An RMS norm: no mean and no bias.

struct LayerNormParams {
  Address x;
  Address term;
  Address sum;
  Address gain;
  Address bias;
  Address result;
  uint rows;
  uint columns;
  float inverse_columns;  // A device may divide by a constant and by a variable differently.
  float epsilon;
};

// Sweep in graph/ops.h.
struct Axis {
  uint size;
  uint window;
  uint stride;
  uint padding;
  uint dilation;
  uint steps;
};

struct Im2colParams {
  Address x;
  Address result;
  Axis down;
  Axis across;
  uint pixel_units;
  uint rows;
};

const uint kMaxExperts = 1024;

struct RouteParams {
  Address logits;
  Address experts;
  Address shares;
  Address faults;
  uint count;
  uint slots;
  uint among_chosen;
};

struct SortSlotsParams {
  Address experts;
  Address places;
  uint count;
  uint slots;
  uint batches;
};

// Where an expert of a matrix is kept: on the device, or from slot `resident` on, on the host.
struct Seat {
  uint slot;
  float heat;
};

// Moves are pairs of words. The first has their count; each other has a slot of the host, and the
// slot of the device with which it trades or else this.
const uint kNoSlot = 0xffffffffu;

struct SeatParams {
  Address experts;
  Address seats;
  Address addresses;
  Address moves;
  Address device;
  Address window;
  uint tokens;
  uint token_uses;
  uint count;
  uint resident;
  uint slot_bytes;
  float pull;
  float lead;
};

struct FetchParams {
  Address moves;  // If not set, there is one slot to copy.
  Address host;
  Address window;
  Address device;
  Address tally;  // Counts the slots copied.
  uint slot_bytes;
};

const uint kSoftmaxPiece = 2048;
const uint kMaxRowPieces = 128;  // For one workgroup.

const uint kWholeRows = 0;
const uint kPieceStates = 1;
const uint kPieceResults = 2;

// Each group of the op's columns is a row here.
struct SoftmaxParams {
  Address x;
  Address states;
  Address result;
  uint rows;
  uint width;
};

// A product's input as its shader wants it: see staging.glsl and portable/inputs.glsl.
struct StageParams {
  RowSource source;
  Address staged;
  Address factors;
  Gathering gathering;
};

// A product's variant is kNormed if it applies a norm, plus kActivated times its activation. It may
// leave a gate of kSilu or kGelu to its parameters, and so share a pipeline with other products.
const uint kNormed = 1;
const uint kActivated = 2;
const uint kPartnerActivated = 32;  // Times the activation of what a gate multiplies.
const uint kSeated = 1024;          // Its `tiles` are not the experts', but the address of each.
const uint kByExpert = 2048;        // Its tokens are places, and `experts` is their table.
const uint kScaledRows = 4096;      // Some of its rows have scales of their own.
const uint kUnrounded = 8192;       // It is portable, and rounds its input itself.

struct ProductParams {
  RowSource source;  // `x` is what was staged, unless the shader does that.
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

// The bits of the variant of every shader that touches a cache.
const uint kCapped = 1;
const uint kQuantisedKeys = 2;
const uint kQuantisedValues = 4;
const uint kAllKeys = 8;  // Of a fixed cache, whatever the query's position.
const uint kMasked = 16;
const uint kSloped = 32;
const uint kInArena = 64;  // The pages of the cache are 0, 1, 2 and so on.
const uint kSunk = 128;
const uint kOddHeads = 256;  // Their size is no multiple of eight.

// The heads of a row are its queries, then its keys, then its values.
struct HeadsParams {
  Address x;
  Address rows;
  Address turns;
  Address query_gain;
  Address key_gain;
  Address value_gain;
  Address queries;
  Address key_cache;
  Address value_cache;
  Address faults;
  uint head_size;
  uint query_heads;
  uint key_heads;
  uint value_heads;
  uint adjacent;
  uint table_pairs;  // Of `turns`.
  float query_epsilon;
  float key_epsilon;
  float value_epsilon;
};

struct AttentionParams {
  Address x;  // Queries, or the weights of plain values.
  Address key_cache;
  Address value_cache;
  Address rows;
  Address pages;
  Address tiles;   // The portable shader has none, and finds its sinks here if it has slopes too.
  Address states;  // If set, each span has a workgroup and leaves its state here.
  Address result;
  Address mask;
  Address per_head;  // ALiBi's slopes, or sinks.
  Address faults;
  uint head_size;
  uint heads;
  uint cache_heads;
  uint spans;
  uint keys;    // The positions of the cache.
  uint window;  // All keys if there is none.
  float scale;  // With matrices, a score in units of log2 is scale * dot, or cap * tanh of that.
  float cap;
};

struct SinkSoftmaxParams {
  Address x;
  Address sinks;
  Address result;
  uint heads;
  uint width;
  uint rows;  // For all heads.
};

// A step's runs, and their pages of one recurrent state.
struct Recurrence {
  Address runs;
  Address rows;
  Address pages;
  Address state;
  uint page_bytes;
  uint padding;
};

struct ConvolutionParams {
  Recurrence recurrence;
  Address x;
  Address filters;
  Address result;
  uint channels;
};

const uint kDeltaHeadSize = 128;
const uint kDeltaColumns = 32;  // Of a head's state, for one workgroup.

struct DeltaParams {
  Recurrence recurrence;
  Address qkv;
  Address alpha;
  Address beta;
  Address rates;
  Address bias;
  Address result;
  uint key_heads;
  uint value_heads;
  uint tiled;
};

const uint kSummarise = 0;
const uint kGather = 1;
const uint kSpreadRound = 2;
const uint kDraw = 3;
const uint kChoose = 4;
const uint kListAlternatives = 5;
const uint kWeigh = 6;

// As in backends/contract/step.h and backends/common/device_sampling.h.
const uint kAlternatives = 32;
const uint kSpreadRounds = 4;
const uint kRangeTokens = 256;

const uint kMaxListed = 2047;

struct SampleParams {
  Address logits;
  Address outputs;
  Address adjustments;
  Address strips;
  Address weights;  // Of each strip, as integers.
  Address lists;    // For each output, two of 8 * (1 + kMaxListed) bytes: a count and ranks.
  Address tallies;  // [output][round][slice]
  Address choices;
  Address host_results;  // Choices, or alternatives.
  Address faults;
  uint vocabulary;
  uint strip_tokens;
  uint slices;  // The workgroups of an output's spread round.
  uint rounds;  // That earlier launches have tallied.
};

struct ArithmeticTrial {
  float x;
  float y;  // Positive.
  uint bits;
  float results[16];
};

struct BufferParams {
  Address data;
  uint count;
};

#ifdef __cplusplus
}  // namespace isofuse::vulkan
#endif
