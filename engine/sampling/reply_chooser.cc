#include "engine/sampling/reply_chooser.h"

#include <limits>

#include "backends/common/host_sampler.h"

namespace isofuse {

Pick ReplyChooser::Choose(std::span<float> logits, const Sampling& sampling, int position) {
  if (adjuster) adjuster->Apply(logits);
  if (constraint) constraint->Apply(logits);
  if (budget) budget->Apply(logits);
  const TokenId token = SampleOnHost(logits, {.sampling = sampling}, position).token;
  if (adjuster) adjuster->CountGenerated(token);
  if (!constraint) return {token};
  if (logits[token] == -std::numeric_limits<float>::infinity()) return {token, Progress::kStuck};
  if (budget) budget->Advance(token);
  return {token, constraint->Advance(token) ? Progress::kComplete : Progress::kOpen};
}

bool ReplyChooser::Skip(TokenId token) {
  if (!constraint) return true;
  if (!schema::Allows(constraint->Allowed(), token)) return false;
  constraint->Advance(token);
  if (budget) budget->Advance(token);
  return true;
}

}  // namespace isofuse
