#include "models/text/unigram.h"

#include <algorithm>
#include <cstdint>

#include "models/text/utf8.h"

namespace isofuse {
namespace {

constexpr double kUnknownPenalty = 10;

// The best way to spell a word up to some byte, by its last token.
struct Spelling {
  double score = 0;
  TokenId token = kNoToken;
  uint32_t token_bytes = 0;
};

}  // namespace

Unigram::Unigram(const TokenizerSpec& spec, const std::vector<bool>& special)
    : ids_(spec.tokens.size()), scores_(*spec.scores), unknown_(*spec.unknown) {
  float lowest = 0;
  for (TokenId id = 0; id < spec.tokens.size(); ++id) {
    if (special[id] || spec.tokens[id].empty()) continue;
    ids_.Add(spec.tokens[id], id);
    longest_ = std::max(longest_, spec.tokens[id].size());
    lowest = std::min(lowest, scores_[id]);
  }
  unknown_score_ = lowest - kUnknownPenalty;
}

void Unigram::Encode(std::string_view word, std::vector<TokenId>& tokens) const {
  std::vector<Spelling> best(word.size() + 1);
  for (size_t begin = 0; begin < word.size();) {
    const auto offer = [&](size_t size, TokenId token, double score) {
      const Spelling offered = {best[begin].score + score, token, static_cast<uint32_t>(size)};
      Spelling& held = best[begin + size];
      if (held.token == kNoToken || offered.score > held.score) held = offered;
    };
    const std::string_view rest = word.substr(begin);
    const size_t character = FirstCharacter(rest).size;
    for (size_t size = character; size <= std::clamp(longest_, character, rest.size()); ++size) {
      if (size < rest.size() && IsContinuation(rest[size])) continue;
      if (const TokenId token = ids_.Find(rest.substr(0, size)); token != kNoToken) {
        offer(size, token, scores_[token]);
      } else if (size == character) {
        offer(size, unknown_, unknown_score_);
      }
    }
    begin += character;
  }

  const auto before = std::ssize(tokens);
  TokenId later = kNoToken;
  for (size_t end = word.size(); end > 0; end -= best[end].token_bytes) {
    if (best[end].token != unknown_ || later != unknown_) tokens.push_back(best[end].token);
    later = best[end].token;
  }
  std::reverse(tokens.begin() + before, tokens.end());
}

}  // namespace isofuse
