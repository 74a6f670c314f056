#include "engine/sampling/schema/grammar.h"

#include <algorithm>
#include <span>
#include <utility>

namespace isofuse::schema {
namespace {

// How many of a rule's parts have to match something for the rule to do so.
int PartsNeeded(const Rule& rule) {
  switch (rule.kind) {
    case Rule::Kind::kByte:
      return rule.bytes.any() ? 0 : 1;
    case Rule::Kind::kSequence:
      return static_cast<int>(rule.parts.size());
    case Rule::Kind::kChoice:
      return 1;
    case Rule::Kind::kToken:
    case Rule::Kind::kDistinct:  // These are only made if they can be finished.
    case Rule::Kind::kState:
      return 0;
    case Rule::Kind::kRepeat:
      break;
  }
  return rule.least > rule.most ? kUnbounded : std::min(rule.least, 1);
}

}  // namespace

Grammar::Grammar() {
  for (int byte = 0; byte < 256; ++byte) Range(byte, byte);
  for (int byte = 0; byte < 256; ++byte) rules_[Range(byte, byte)].spells_markers = true;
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
  const RuleId literal = Text(text);
  for (RuleId& byte : rules_[literal].parts) byte += 256;
  return literal;
}

RuleId Grammar::Text(std::string_view text) {
  std::vector<RuleId> bytes;
  for (const char byte : text) bytes.push_back(static_cast<uint8_t>(byte));
  return Sequence(std::move(bytes));
}

// As a trie, thousands of texts cost no more to match than a few.
RuleId Grammar::OneOf(std::vector<std::string> texts) {
  std::sort(texts.begin(), texts.end());
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  struct Fork {
    RuleId choice;
    std::span<const std::string> texts;
    size_t depth;
  };
  const RuleId root = Choice({});
  std::vector<Fork> forks = {{root, texts, 0}};
  while (!forks.empty()) {
    auto [choice, rest, depth] = forks.back();
    forks.pop_back();
    while (!rest.empty()) {
      const std::string_view first = std::string_view(rest[0]).substr(depth);
      size_t alike = 1;
      while (!first.empty() && alike < rest.size() && rest[alike][depth] == first[0]) ++alike;
      const std::string_view last = std::string_view(rest[alike - 1]).substr(depth);
      const size_t stem = std::ranges::mismatch(first, last).in1 - first.begin();
      RuleId option = Text(first.substr(0, stem));
      if (alike > 1) {
        forks.push_back({Choice({}), rest.first(alike), depth + stem});
        option = Sequence({option, forks.back().choice});
      }
      AddOption(choice, option);
      rest = rest.subspan(alike);
    }
  }
  return root;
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

bool Grammar::Prune(RuleId root, RuleId first) {
  const std::span<Rule> rules = std::span(rules_).subspan(first);
  std::vector<int> needed;
  std::vector<std::vector<int>> users(rules.size());
  std::vector<int> matching;
  for (int i = 0; i < std::ssize(rules); ++i) {
    needed.push_back(PartsNeeded(rules[i]));
    for (const RuleId part : rules[i].parts) {
      if (part < first) {
        --needed[i];
      } else {
        users[part - first].push_back(i);
      }
    }
    if (needed[i] <= 0) matching.push_back(i);
  }
  for (size_t i = 0; i < matching.size(); ++i) {
    for (const int user : users[matching[i]]) {
      if (--needed[user] == 0) matching.push_back(user);
    }
  }
  const auto is_dead = [&](RuleId id) { return id >= first && needed[id - first] > 0; };
  for (Rule& rule : rules) {
    if (rule.kind == Rule::Kind::kChoice) std::erase_if(rule.parts, is_dead);
    if (rule.kind == Rule::Kind::kRepeat && is_dead(rule.parts[0])) rule.most = 0;
  }
  return !is_dead(root);
}

}  // namespace isofuse::schema
