#include "engine/sampling/schema/language.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/sampling/schema/reader.h"
#include "engine/sampling/schema/regex.h"
#include "engine/sampling/schema/value_writer.h"
#include "models/text/utf8.h"

namespace isofuse::schema {
namespace {

constexpr size_t kMaxPatternBytes = size_t{64} << 10;

}  // namespace

absl::StatusOr<RuleId> LanguageBuilder::Value(std::string_view json_schema,
                                              const std::vector<Notation>& notations) {
  ASSIGN_OR_RETURN(Document document, Document::Parse(json_schema));
  const std::vector<Notation> json(1);
  const RuleId first = size();
  RuleId root = 0;
  try {
    Budget budget;
    Patterns patterns(budget);
    Logic logic = ReadLogic(document, patterns, budget);
    root =
        ValueWriter(notations.empty() ? json : notations, document, logic, patterns, *this, budget)
            .Write(logic.root);
  } catch (const Budget::Spent&) {
    document.ReportUnsupported(document.root(), "it is too complex to enforce");
  } catch (const Unenforceable& error) {
    document.ReportUnsupported(document.root(),
                               absl::StrCat("it is too complex to enforce: ", error.what()));
  }
  RETURN_IF_ERROR(document.status());
  if (!Prune(root, first))
    return absl::InvalidArgumentError("no value is valid under the JSON Schema");
  return root;
}

absl::StatusOr<RuleId> LanguageBuilder::Regex(std::string_view pattern) {
  const auto refusal = [](const auto&... problem) {
    return absl::InvalidArgumentError(absl::StrCat("the regular expression ", problem...));
  };
  if (pattern.size() > kMaxPatternBytes) return refusal("has over ", kMaxPatternBytes, " bytes");
  if (!ValidateUtf8(pattern).ok()) return refusal("is not valid UTF-8");
  try {
    Budget budget;
    const Dfa dfa = Matching(ParseRegex(pattern, budget), Extent::kWholeText, budget);
    if (dfa.empty()) return refusal("matches nothing");
    return Speller(*this, budget).Texts(dfa, Escapes::kNone);
  } catch (const Budget::Spent&) {
    return refusal("is too complex to enforce");
  } catch (const Unenforceable& error) {
    return refusal("is not supported: ", error.what());
  }
}

RuleId LanguageBuilder::TextWithout(const std::vector<std::string>& texts, bool only_at_start) {
  Budget budget;
  const std::string pattern = (only_at_start ? "^" : "") + PatternOfAny(texts);
  return Speller(*this, budget)
      .Texts(NotMatching(ParseRegex(pattern, budget), budget), Escapes::kNone);
}

absl::StatusOr<Language> LanguageBuilder::Finish(RuleId root) && {
  if (!Prune(root, 0)) return absl::InvalidArgumentError("no reply can meet its constraints");
  return Language{std::make_shared<const Grammar>(std::move(*this)), root};
}

absl::StatusOr<Language> Compile(std::string_view json_schema) {
  LanguageBuilder builder;
  ASSIGN_OR_RETURN(const RuleId root, builder.Value(json_schema));
  return std::move(builder).Finish(root);
}

absl::StatusOr<Language> CompileRegex(std::string_view pattern) {
  LanguageBuilder builder;
  ASSIGN_OR_RETURN(const RuleId root, builder.Regex(pattern));
  return std::move(builder).Finish(root);
}

}  // namespace isofuse::schema
