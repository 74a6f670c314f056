#include "engine/tasks/generation/reply_language.h"

#include <algorithm>

#include "engine/base/errors.h"
#include "engine/text/replies/reply_format.h"
#include "models/files/errors.h"
#include "models/text/jinja/printing.h"

namespace isofuse {
namespace {

using schema::Notation;
using schema::RuleId;

constexpr size_t kCachedLanguages = 32;

bool MustCall(const GenerateOptions& options) {
  return options.tool_choice != "auto" && options.tool_choice != "none";
}

Notation WithPythonWords(Notation notation) {
  notation.true_word = "True";
  notation.false_word = "False";
  notation.null_word = "None";
  return notation;
}

// Each has a notation for each depth. Where templates and their models disagree, both are allowed.
std::vector<std::vector<Notation>> WaysToWrite(ArgumentSyntax syntax, schema::Grammar& rules) {
  using Texts = std::vector<std::string>;
  const RuleId none = rules.Literal("");
  if (syntax == ArgumentSyntax::kXml) {
    const Notation parameters = {.open = none,
                                 .close = none,
                                 .comma = none,
                                 .before_name = rules.Literal(kXmlName),
                                 .after_name = rules.Literal(">\n"),
                                 .after_value = rules.Literal("\n" + std::string(kXmlEnd) + "\n"),
                                 .padded = false,
                                 .raw_without = Texts{">"}};
    const Notation value = {.quote = none, .raw_without = Texts{std::string(kXmlEnd)}};
    return {{parameters, value, {}}, {parameters, WithPythonWords(value), {}}};
  }
  if (syntax == ArgumentSyntax::kPython) {
    const Notation keywords = {.open = rules.Literal("("),
                               .close = rules.Literal(")"),
                               .before_name = none,
                               .after_name = rules.Literal("="),
                               .padded = false,
                               .raw_without = Texts{"=", ":", "\"", "'", ")", "]", "}"}};
    const Notation single_quoted = {.before_name = '\'',
                                    .after_name = rules.Literal("': "),
                                    .quote = '\'',
                                    .raw_without = Texts{"'", "\\"}};
    return {{keywords, WithPythonWords({})}, {keywords, WithPythonWords(single_quoted)}};
  }
  if (syntax == ArgumentSyntax::kGemma) {
    return {{Notation{.before_name = none,
                      .after_name = rules.Literal(":"),
                      .quote = rules.Literal(kGemmaQuote),
                      .padded = false,
                      .raw_without = Texts{std::string(kGemmaQuote)}}}};
  }
  return {{Notation()}};
}

class ReplyGrammar {
 public:
  explicit ReplyGrammar(const GenerateOptions& options)
      : options_(options), format_(*options.reply_format) {}

  absl::StatusOr<schema::Language> Build() && {
    ASSIGN_OR_RETURN(const RuleId answer, Answer());
    const RuleId root = rules_.Sequence({Reasoning(), answer});
    return std::move(rules_).Finish(root);
  }

 private:
  RuleId Reasoning() {
    const bool is_open = format_.start == Section::kReasoning;
    if (format_.reasoning == nullptr || (!is_open && format_.start != Section::kStart))
      return none_;
    const ReasoningStyle& style = *format_.reasoning;
    const bool has_headers = !style.content_open.empty();
    const RuleId rest = rules_.Sequence(
        {rules_.TextWithout({std::string(style.close)}), rules_.Literal(style.close),
         has_headers ? none_ : rules_.Repeat(rules_.AnyOf(" \n"), 0, 2)});
    if (is_open) return rest;
    std::vector<RuleId> opens;
    for (const std::string_view open : style.opens) opens.push_back(rules_.Literal(open));
    return rules_.Repeat(rules_.Sequence({rules_.Choice(opens), rest}), 0, has_headers ? 2 : 1);
  }

  absl::StatusOr<RuleId> Answer() {
    const CallStyle* style = format_.calls;
    const bool can_call = style != nullptr && !format_.tools.empty() &&
                          (!style->marker.empty() || format_.start != Section::kContent);
    if (MustCall(options_) && format_.tools.empty()) {
      return Invalid("tool_choice is ", Quoted(options_.tool_choice), ", but there are no tools");
    }
    if (MustCall(options_) && !can_call) {
      return absl::UnimplementedError(
          "a call cannot be required: it is not known how this chat template marks one here");
    }
    RuleId calls = rules_.Choice({});
    if (can_call && options_.tool_choice != "none") {
      ASSIGN_OR_RETURN(calls, Calls(*style));
    }
    if (MustCall(options_)) return calls;
    ASSIGN_OR_RETURN(const RuleId content, Content(calls));
    return rules_.Choice({rules_.Sequence({rules_.Literal(ContentHeader()), content}), calls});
  }

  std::string_view ContentHeader() const {
    const bool has_begun = format_.start == Section::kContent;
    return format_.reasoning == nullptr || has_begun ? "" : format_.reasoning->content_open;
  }

  // Free text must not begin a call, except one of `calls`.
  absl::StatusOr<RuleId> Content(RuleId calls) {
    if (!options_.json_schema.empty()) return rules_.Value(options_.json_schema);
    if (!options_.regex.empty()) return rules_.Regex(options_.regex);
    const CallStyle* style = format_.calls;
    if (style != nullptr && !style->marker.empty()) {
      const RuleId text = rules_.TextWithout({std::string(style->marker)});
      return rules_.Sequence({text, rules_.Optional(calls)});
    }
    if (style == nullptr || format_.start == Section::kContent || !ContentHeader().empty()) {
      return rules_.TextWithout({});
    }
    std::vector<std::string> starts = {" ", "\t", "\r", "\n"};
    for (const std::string_view opener : style->Openers()) starts.emplace_back(opener);
    return rules_.TextWithout(starts, /*only_at_start=*/true);
  }

  absl::StatusOr<RuleId> Calls(const CallStyle& style) {
    const bool is_named = MustCall(options_) && options_.tool_choice != "required";
    std::vector<RuleId> forms;
    for (const Tool& tool : format_.tools) {
      if (is_named && tool.name != options_.tool_choice) continue;
      ASSIGN_OR_RETURN(const RuleId arguments, Arguments(tool, style.arguments));
      for (const std::string_view form : style.forms) {
        forms.push_back(Form(form, tool.name, arguments));
      }
    }
    if (forms.empty()) {
      return Invalid("tool_choice is ", Quoted(options_.tool_choice),
                     ", which is neither auto, required, none nor the name of a tool");
    }
    const RuleId call = rules_.Choice(std::move(forms));
    const bool one = style.one_call || is_named || !options_.parallel_tool_calls;
    const RuleId others = rules_.Repeat(rules_.Sequence({rules_.Literal(style.between), call}), 0,
                                        schema::kUnbounded);
    return rules_.Sequence(
        {rules_.Literal(style.before), call, one ? none_ : others, rules_.Literal(style.after)});
  }

  RuleId Form(std::string_view form, std::string_view name, RuleId arguments) {
    std::vector<RuleId> parts;
    for (const auto [literal, field] : PiecesOf(form)) {
      parts.push_back(rules_.Literal(literal));
      if (field == 'N') parts.push_back(rules_.Literal(name));
      if (field == 'A') parts.push_back(arguments);
      if (field == 'I') parts.push_back(rules_.Repeat(rules_.AnyOf(kIdLetters), kIdSize, kIdSize));
    }
    return rules_.Sequence(std::move(parts));
  }

  absl::StatusOr<RuleId> Arguments(const Tool& tool, ArgumentSyntax syntax) {
    ASSIGN_OR_RETURN(const jinja::Text json, jinja::ToJson(tool.parameters, {}));
    const jinja::Value type = tool.parameters.Field("type");
    if (!type.text() || type.text()->bytes() != "object") {
      return Invalid("the parameters of the tool ", Quoted(tool.name), " are not of type object");
    }
    std::vector<RuleId> ways;
    for (const std::vector<Notation>& notations : WaysToWrite(syntax, rules_)) {
      const absl::StatusOr<RuleId> rule = rules_.Value(json.bytes(), notations);
      if (!rule.ok()) {
        return absl::Status(
            rule.status().code(),
            absl::StrCat("in the tool ", Quoted(tool.name), ": ", rule.status().message(),
                         "; give it \"strict\": false to do without its schema"));
      }
      ways.push_back(*rule);
    }
    return rules_.Choice(std::move(ways));
  }

  const GenerateOptions& options_;
  const ReplyFormat& format_;
  schema::LanguageBuilder rules_;
  const RuleId none_ = rules_.Literal("");
};

// All that ReplyGrammar looks at.
std::vector<std::string> KeyOf(const GenerateOptions& options, const CacheScope& scope) {
  const ReplyFormat& format = *options.reply_format;
  return {scope,
          absl::StrCat(static_cast<int>(format.start), options.parallel_tool_calls),
          std::string(format.reasoning != nullptr ? format.reasoning->signature : ""),
          std::string(format.calls != nullptr ? format.calls->signature : ""),
          options.tool_choice,
          options.regex,
          options.json_schema,
          format.tools_json};
}

}  // namespace

bool RestrictsReply(const GenerateOptions& options) {
  const ReplyFormat& format = *options.reply_format;
  return HasPattern(options) || MustCall(options) ||
         (format.calls != nullptr && !format.tools.empty()) ||
         (format.reasoning != nullptr && options.reasoning_budget);
}

absl::StatusOr<schema::Language> ReplyLanguage(const GenerateOptions& options) {
  return ReplyGrammar(options).Build();
}

absl::StatusOr<schema::Language> LanguageCache::Get(const GenerateOptions& options,
                                                    const CacheScope& scope) {
  std::vector<std::string> key = KeyOf(options, scope);
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(recent_, [&](const auto& e) { return e.first == key; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return found->second;
  }
  lock.unlock();
  ASSIGN_OR_RETURN(schema::Language language, ReplyLanguage(options));
  lock.lock();
  recent_.emplace_front(std::move(key), language);
  if (recent_.size() > kCachedLanguages) recent_.pop_back();
  return language;
}

}  // namespace isofuse
