#include "engine/text/replies/reply_parser.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/text/replies/arguments.h"
#include "engine/text/replies/calls.h"

namespace isofuse {
namespace {

struct Opening {
  std::string_view marker;
  Section section;
};

std::vector<Opening> Openings(const ReplyFormat& format, Section from) {
  std::vector<Opening> openings;
  if (const ReasoningStyle* style = format.reasoning; style != nullptr && from == Section::kStart) {
    for (const std::string_view open : style->opens)
      openings.push_back({open, Section::kReasoning});
    if (!style->content_open.empty()) openings.push_back({style->content_open, Section::kContent});
  }
  if (format.calls == nullptr) return openings;
  for (const std::string_view open : format.calls->Openers()) {
    openings.push_back({open, Section::kCalls});
  }
  return openings;
}

}  // namespace

void ReplyParser::Push(std::string_view text, Completion& reply) {
  if (format_->reasoning == nullptr && format_->calls == nullptr) {
    reply.content += text;
    return;
  }
  unread_ += text;
  text = unread_;
  for (bool more = true; more && section_ != Section::kCalls;) {
    if (section_ == Section::kContent) {
      more = TakeUntil(call_marker_, text, reply.content);
      if (more) section_ = Section::kCalls;
    } else if (section_ == Section::kReasoning) {
      const ReasoningStyle& style = *format_->reasoning;
      more = TakeUntil(style.close, text, reply.reasoning) && Take(text, style.close);
      if (more) Enter(style.content_open.empty() ? Section::kReasoned : Section::kStart);
    } else {
      more = TakeOpening(text, reply);
    }
  }
  unread_.erase(0, unread_.size() - text.size());
}

void ReplyParser::Skip(std::string_view text) {
  Completion delivered;
  Push(text, delivered);
  space_.clear();
}

bool ReplyParser::TakeOpening(std::string_view& text, Completion& reply) {
  Deliver(TakeSpace(text), reply.content);
  bool may_open = text.empty();
  for (const auto [marker, section] : Openings(*format_, section_)) {
    may_open |= marker.starts_with(text);
    if (!text.starts_with(marker)) continue;
    if (section == Section::kReasoning && !reply.reasoning.empty()) reply.reasoning += '\n';
    if (section == Section::kCalls) {
      section_ = section;
    } else {
      Take(text, marker);
      Enter(section);
    }
    return true;
  }
  if (!may_open) section_ = Section::kContent;
  return !may_open;
}

// Leaves the marker, or what may be the start of it.
bool ReplyParser::TakeUntil(std::string_view marker, std::string_view& text, std::string& part) {
  size_t end = marker.empty() ? std::string_view::npos : text.find(marker);
  const bool found = end != std::string_view::npos;
  if (!found) {
    end = text.size() - std::min(text.size(), marker.size());
    while (!marker.starts_with(text.substr(end))) ++end;
  }
  Deliver(text.substr(0, end), part);
  text.remove_prefix(end);
  return found;
}

void ReplyParser::Enter(Section section) {
  section_ = section;
  space_.clear();
  after_marker_ = true;
}

void ReplyParser::Deliver(std::string_view text, std::string& part) {
  if (after_marker_) TakeSpace(text);
  const size_t solid = text.find_last_not_of(kWhiteSpace) + 1;
  if (solid > 0) {
    part.append(std::exchange(space_, "")).append(text.substr(0, solid));
    after_marker_ = false;
  }
  space_ += text.substr(solid);
}

void ReplyParser::Finish(bool cut_off, Completion& reply) {
  std::string_view rest = unread_;
  if (section_ == Section::kCalls) {
    reply.tool_calls = TakeCalls(rest, *format_);
    if (cut_off || rest.find_first_not_of(kWhiteSpace) == std::string_view::npos) return;
  }
  std::string& part = section_ == Section::kReasoning ? reply.reasoning : reply.content;
  Deliver(rest, part);
  part += space_;
}

}  // namespace isofuse
