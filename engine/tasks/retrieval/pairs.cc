#include "engine/tasks/retrieval/pairs.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/errors.h"
#include "engine/tasks/retrieval/plain_text.h"
#include "models/text/utf8.h"

namespace isofuse {
namespace {

// The question that Qwen3-Reranker was trained on, for files that do not hold it as a template.
constexpr std::string_view kQwen3Instruction =
    "Given a web search query, retrieve relevant passages that answer the query";
constexpr std::string_view kQwen3Question =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and "
    "the Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n"
    "<|im_start|>user\n<Instruct>: {{ messages[0].content }}\n<Query>: {{ messages[1].content }}\n"
    "<Document>: {{ messages[2].content }}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>{{ '\\n\\n' }}";

absl::Status AboutQuery(const absl::Status& status) {
  if (status.ok() || absl::IsResourceExhausted(status)) return status;
  return {status.code(), absl::StrCat("the query: ", status.message())};
}

// How many tokens of each `tokenizers` keeps under "longest_first".
std::pair<size_t, size_t> ShareRoom(size_t query, size_t document, size_t room) {
  if (query + document <= room) return {query, document};
  const size_t shorter = std::min({query, document, room / 2});
  return query > document ? std::pair(room - shorter, shorter) : std::pair(shorter, room - shorter);
}

// A template, and the messages that come before the document.
struct Question {
  absl::StatusOr<RenderedChat> Render(std::string_view document) const {
    std::vector<ChatMessage> messages = first_messages;
    messages.push_back(ChatMessage{"document", std::string(document)});
    return format.jinja.Render(messages, settings);
  }

  absl::StatusOr<std::vector<TokenId>> Encode(std::string_view text,
                                              std::span<const ByteRange> callers) const {
    return tokenizer.Encode(
        text,
        {.add_special_tokens = false, .literal_ranges = callers, .guarded_tokens = format.markers});
  }

  const Tokenizer& tokenizer;
  PromptTemplate format;
  ChatTemplateOptions settings;
  std::vector<ChatMessage> first_messages;
};

absl::StatusOr<Question> AskAbout(const Blueprint& blueprint, const TextCodec::Impl& codec,
                                  std::string_view query, const RerankOptions& options) {
  const RetrievalSettings& model = *blueprint.retrieval;
  const bool own = model.has_pair_template;
  ASSIGN_OR_RETURN(
      PromptTemplate format,
      own ? codec.own_template : PromptTemplate::Make(kQwen3Question, codec.tokenizer));
  std::optional<std::string> instruction = options.prompt ? options.prompt : model.default_prompt;
  if (!instruction && !own) instruction = kQwen3Instruction;
  std::vector<ChatMessage> messages;
  if (instruction) messages.push_back(ChatMessage{"system", *instruction});
  messages.push_back(ChatMessage{"query", std::string(query)});
  const Tokenizer& tokenizer = codec.tokenizer;
  ChatTemplateOptions settings;
  settings.ending = model.opens_turn ? ChatEnding::kOpenNewTurn : ChatEnding::kNothing;
  if (tokenizer.bos()) settings.bos_token = tokenizer.Bytes(*tokenizer.bos());
  if (tokenizer.eos()) settings.eos_token = tokenizer.Bytes(*tokenizer.eos());
  return Question{tokenizer, std::move(format), std::move(settings), std::move(messages)};
}

}  // namespace

absl::StatusOr<PairMaker> PairInFrame(const Blueprint& blueprint, std::string_view query,
                                      const RerankOptions& options) {
  ASSIGN_OR_RETURN(const TextCodec::Impl* const codec, CodecOf(blueprint));
  const RetrievalSettings& model = *blueprint.retrieval;
  const Tokenizer& tokenizer = codec->tokenizer;
  const TextFrame& frame = tokenizer.frame();
  if (frame.between.empty())
    return absl::UnimplementedError("the model's tokenizer does not say how to join two texts");
  ASSIGN_OR_RETURN(
      const size_t room,
      RoomBeside(frame.before.size() + frame.between.size() + frame.after.size(), blueprint));
  const std::string prompt = options.prompt.value_or(model.default_prompt.value_or(""));
  const auto of_query = PlainTokens(tokenizer, model.lowers, prompt, query, room);
  RETURN_IF_ERROR(AboutQuery(of_query.status()));
  if (of_query->size() > room && !options.truncate) return AboutQuery(TooLongFor(blueprint));

  const auto with =
      [&, room, first = *of_query](std::string_view document) -> absl::StatusOr<TokenizedText> {
    ASSIGN_OR_RETURN(const std::vector<TokenId> second,
                     PlainTokens(tokenizer, model.lowers, "", document, room));
    if (first.size() + second.size() > room && !options.truncate) return TooLongFor(blueprint);
    const auto [of_first, of_second] = ShareRoom(first.size(), second.size(), room);
    TokenizedText pair = {.marked = frame.marks_second ? of_second + frame.after.size() : 0};
    for (const std::span<const TokenId> part :
         {std::span(frame.before), std::span(first).first(of_first), std::span(frame.between),
          std::span(second).first(of_second), std::span(frame.after)}) {
      pair.tokens.insert(pair.tokens.end(), part.begin(), part.end());
    }
    return pair;
  };
  return PairMaker{with, room - std::min(room, of_query->size())};
}

absl::StatusOr<PairMaker> PairInQuestion(const Blueprint& blueprint, std::string_view query,
                                         const RerankOptions& options) {
  ASSIGN_OR_RETURN(const TextCodec::Impl* const codec, CodecOf(blueprint));
  const size_t context = blueprint.retrieval_context;
  const auto start = EnoughOf(query, context, codec->tokenizer);
  RETURN_IF_ERROR(AboutQuery(start.ok() ? ValidateUtf8(*start) : start.status()));
  ASSIGN_OR_RETURN(const Question question, AskAbout(blueprint, *codec, *start, options));

  // With a document of one letter, it shows what follows any.
  ASSIGN_OR_RETURN(const RenderedChat least, question.Render("a"));
  ASSIGN_OR_RETURN(const auto fewest, question.Encode(least.text, least.caller_ranges));
  if (fewest.size() > context) {
    return absl::OutOfRangeError(absl::StrCat(
        "the query and the instruction leave no room for a document in a context of ", context));
  }
  ASSIGN_OR_RETURN(const RenderedChat other, question.Render("b"));
  if (least.text == other.text || least.caller_ranges.empty())
    return absl::UnimplementedError("the model's chat template has no place for a document");
  ASSIGN_OR_RETURN(const std::vector<TokenId> ending,
                   question.Encode(least.text.substr(least.caller_ranges.back().end), {}));
  ASSIGN_OR_RETURN(const size_t room, RoomBeside(ending.size(), blueprint));

  const auto with = [&, codec, context, room, question,
                     ending](std::string_view document) -> absl::StatusOr<TokenizedText> {
    ASSIGN_OR_RETURN(document, EnoughOf(document, context, codec->tokenizer));
    RETURN_IF_ERROR(ValidateUtf8(document));
    ASSIGN_OR_RETURN(const RenderedChat asked, question.Render(document));
    ASSIGN_OR_RETURN(std::vector<TokenId> tokens, question.Encode(asked.text, asked.caller_ranges));
    if (tokens.size() > context) {
      if (!options.truncate) return TooLongFor(blueprint);
      tokens.resize(room);
      tokens.insert(tokens.end(), ending.begin(), ending.end());
    }
    return TokenizedText{std::move(tokens)};
  };
  return PairMaker{with, context - fewest.size()};
}

}  // namespace isofuse
