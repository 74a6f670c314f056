// What to generate, and what comes of it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "isofuse/text_codec.h"

namespace isofuse {

// The same options after the same tokens always give the same reply. Fields that are left unset
// take what the model's files say, as docs/api.md describes.
struct GenerateOptions {
  // The most tokens to generate. The end of the context is a limit too.
  std::optional<int> max_tokens = {};

  // Divides the logits; 0 always takes the likeliest token.
  std::optional<float> temperature = {};
  // Keeps this many of the likeliest tokens; 0 keeps all.
  std::optional<int> top_k = {};
  // Then keeps the fewest that hold this share of their probability; 1 keeps all.
  std::optional<float> top_p = {};
  // Then keeps those at least this likely relative to the likeliest; 0 keeps all.
  std::optional<float> min_p = {};
  // With a token's position, decides the draw.
  uint64_t seed = 0;

  // Added to logits before sampling; -infinity bans a token.
  std::map<TokenId, float> logit_bias = {};
  // Divides the positive and multiplies the negative logits of tokens in the prompt or the reply.
  std::optional<float> repetition_penalty = {};
  // Subtracted from the logit of each token that is in the reply.
  float presence_penalty = 0;
  // Subtracted once for each time that a token is in the reply.
  float frequency_penalty = 0;

  // If not empty, the reply's content is JSON that is valid under this JSON Schema, and the reply
  // ends with it. That rules out the next two options.
  std::string json_schema = {};

  // Generation ends before the first of these texts.
  std::vector<std::string> stop = {};
  // Carries on past the model's end tokens.
  bool ignore_end_tokens = false;
  // How many of the likeliest tokens to report beside each chosen one. More than 32 are ranked on
  // the host, which slows all sequences of a GPU.
  int top_logprobs = 0;
  // Checks up to this many guessed tokens a step, which changes only the speed. They come from
  // the draft (0 stands for 8), from draft heads (0 stands for 3), or else from earlier text.
  int speculate = 0;
  // Ends generation within one step, from any thread.
  std::stop_token stop_token = {};
  // Sets aside what the model's files say about generating: unset fields then mean greedy decoding.
  bool ignore_model_settings = false;

  // In place of `json_schema`, and like it: a regular expression that the whole content matches.
  std::string regex = {};
  // From ChatPrompt; a Chat sets it itself. Without it, all of a reply is content.
  std::shared_ptr<const ReplyFormat> reply_format = {};
  // "auto", "required", "none" or the name of the one tool to call. Whenever there are tools, calls
  // are held to their schemas.
  std::string tool_choice = "auto";
  // False allows at most one call.
  bool parallel_tool_calls = true;
  // The reasoning is closed after this many tokens, and the answer follows.
  std::optional<int> reasoning_budget = {};
};

// A token that the model could have chosen.
struct Alternative {
  bool operator==(const Alternative&) const = default;

  TokenId id = 0;
  float logprob = 0;
};

// A token with the natural logarithm of its probability, as the model gives it: before temperature,
// filters, bias and penalties.
struct ScoredToken {
  bool operator==(const ScoredToken&) const = default;

  TokenId id = 0;
  float logprob = 0;
  std::vector<Alternative> top = {};  // As many as top_logprobs asked for, likeliest first.
};

// Why generation ended.
enum class FinishReason : uint8_t {
  kUnfinished,    // It has not, or it failed.
  kEndToken,      // The model wrote one of its end tokens.
  kStopText,      // The text reached one of GenerateOptions::stop.
  kMaxTokens,     // GenerateOptions::max_tokens were generated.
  kContextFull,   // The session holds as many tokens as the context.
  kCancelled,     // The caller stopped it.
  kJsonComplete,  // Nothing can follow the value that a schema or a regex asked for.
  kToolCalls,     // The model ended by calling tools.
};

// "length" for either limit, "tool_calls", "cancelled", "unfinished", or else "stop".
ISOFUSE_API std::string_view ToString(FinishReason reason);

// A call that the model wrote in full.
struct ToolCall {
  bool operator==(const ToolCall&) const = default;

  std::string id = {};  // For the "tool_call_id" of the message that has its result.
  std::string name = {};
  std::string arguments_json = {};  // An object.
};

// What guessing did for a reply. Unlike its tokens, that depends on what else was running.
struct Speculation {
  Speculation& operator+=(const Speculation& more) {
    drafted += more.drafted;
    accepted += more.accepted;
    rounds += more.rounds;
    seconds += more.seconds;
    return *this;
  }

  // The mean time that it took to make a step's guesses and to check them.
  double round_seconds() const { return rounds > 0 ? seconds / rounds : 0; }

  int drafted = 0;     // Guesses that were checked.
  int accepted = 0;    // Those that were right.
  int rounds = 0;      // Steps that checked any.
  double seconds = 0;  // Of all those rounds.
};

// Generated text and its tokens.
struct Completion {
  // Whole UTF-8, markers included, without end tokens or the stop text. Empty if the model has no
  // vocabulary.
  std::string text;
  // Includes the end token, or the tokens that spelled the stop text.
  std::vector<ScoredToken> tokens;
  FinishReason finish_reason = FinishReason::kUnfinished;

  // The parts of `text`, without the markers between them and the white space around those.
  std::string content = {};
  std::string reasoning = {};
  std::vector<ToolCall> tool_calls = {};  // Filled in when the reply ends.

  Speculation speculation = {};
};

}  // namespace isofuse
