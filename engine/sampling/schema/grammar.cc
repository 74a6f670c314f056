#include "engine/sampling/schema/grammar.h"

#include <algorithm>
#include <span>
#include <utility>

namespace isofuse::schema {
namespace {

// Sorted, distinct `texts` from `depth` on. As a trie, thousands of them cost no more to match than
// a few.
RuleId Trie(Grammar& grammar, std::span<const std::string> texts, size_t depth) {
  const std::string& first = texts.front();
  size_t end = depth;
  while (end < first.size() && first[end] == texts.back()[end]) ++end;
  const RuleId stem = grammar.Literal(std::string_view(first).substr(depth, end - depth));
  std::vector<RuleId> branches;
  if (first.size() == end) {
    branches.push_back(grammar.Sequence({}));
    texts = texts.subspan(1);
  }
  while (!texts.empty()) {
    size_t alike = 1;
    while (alike < texts.size() && texts[alike][end] == texts[0][end]) ++alike;
    branches.push_back(Trie(grammar, texts.first(alike), end));
    texts = texts.subspan(alike);
  }
  return grammar.Sequence({stem, grammar.Choice(std::move(branches))});
}

// How many of a rule's parts have to match something for the rule to do so.
int PartsNeeded(const Rule& rule) {
  switch (rule.kind) {
    case Rule::Kind::kByte:
      return rule.bytes.any() ? 0 : 1;
    case Rule::Kind::kSequence:
      return static_cast<int>(rule.parts.size());
    case Rule::Kind::kChoice:
      return 1;
    case Rule::Kind::kRepeat:
      break;
  }
  return rule.least > rule.most ? kUnbounded : std::min(rule.least, 1);
}

}  // namespace

Grammar::Grammar() {
  for (int byte = 0; byte < 256; ++byte) Range(byte, byte);
}

RuleId Grammar::Add(Rule rule) {
  rules_.push_back(std::move(rule));
  return static_cast<RuleId>(rules_.size()) - 1;
}

RuleId Grammar::Range(uint8_t first, uint8_t last) {
  Rule rule{Rule::Kind::kByte};
  for (int byte = first; byte <= last; ++byte) rule.bytes.set(byte);
  return Add(std::move(rule));
}

RuleId Grammar::AnyOf(std::string_view bytes) {
  Rule rule{Rule::Kind::kByte};
  for (const char byte : bytes) rule.bytes.set(static_cast<uint8_t>(byte));
  return Add(std::move(rule));
}

RuleId Grammar::Literal(std::string_view text) {
  std::vector<RuleId> bytes;
  for (const char byte : text) bytes.push_back(static_cast<uint8_t>(byte));
  return Sequence(std::move(bytes));
}

RuleId Grammar::OneOf(std::vector<std::string> texts) {
  if (texts.empty()) return Choice({});
  std::sort(texts.begin(), texts.end());
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  return Trie(*this, texts, 0);
}

RuleId Grammar::Sequence(std::vector<RuleId> parts) {
  return Add({.kind = Rule::Kind::kSequence, .parts = std::move(parts)});
}

RuleId Grammar::Choice(std::vector<RuleId> options) {
  return Add({.kind = Rule::Kind::kChoice, .parts = std::move(options)});
}

RuleId Grammar::Repeat(RuleId part, int least, int most) {
  return Add({.kind = Rule::Kind::kRepeat, .parts = {part}, .least = least, .most = most});
}

bool Grammar::Prune(RuleId root) {
  std::vector<int> needed;
  std::vector<std::vector<RuleId>> users(rules_.size());
  std::vector<RuleId> matching;
  for (RuleId id = 0; id < std::ssize(rules_); ++id) {
    if (needed.emplace_back(PartsNeeded(rules_[id])) == 0) matching.push_back(id);
    for (const RuleId part : rules_[id].parts) users[part].push_back(id);
  }
  for (size_t i = 0; i < matching.size(); ++i) {
    for (const RuleId user : users[matching[i]]) {
      if (--needed[user] == 0) matching.push_back(user);
    }
  }
  const auto is_dead = [&](RuleId id) { return needed[id] > 0; };
  for (Rule& rule : rules_) {
    if (rule.kind == Rule::Kind::kChoice) std::erase_if(rule.parts, is_dead);
    if (rule.kind == Rule::Kind::kRepeat && is_dead(rule.parts[0])) rule.most = 0;
  }
  return !is_dead(root);
}

}  // namespace isofuse::schema
