#pragma once

#include <string>
#include <string_view>

#include "engine/text/replies/reply_format.h"
#include "isofuse/generation.h"

namespace isofuse {

// Sorts a reply's text into content, reasoning and tool calls as it arrives. It holds back only
// what may yet be a marker or the white space before one, so it does not matter how the text is
// cut.
class ReplyParser {
 public:
  // `format` must outlive this. Content that is held to a schema or a regex is not `free`: no call
  // begins within it, whatever it spells.
  explicit ReplyParser(const ReplyFormat& format, bool free = true)
      : format_(&format),
        call_marker_(free && format.calls != nullptr ? format.calls->marker : ""),
        section_(format.start) {}

  // Appends to the content and the reasoning of `reply`.
  void Push(std::string_view text, Completion& reply);

  // Gets past what an earlier reply has delivered already.
  void Skip(std::string_view text);

  // Gives it the rest, and the calls that are whole. What follows those is content, unless the
  // reply was cut off.
  void Finish(bool cut_off, Completion& reply);

  Section section() const { return section_; }

 private:
  // Each takes from `text`, and says whether there may be more to take.
  bool TakeOpening(std::string_view& text, Completion& reply);
  bool TakeUntil(std::string_view marker, std::string_view& text, std::string& part);

  void Enter(Section section);
  void Deliver(std::string_view text, std::string& part);

  const ReplyFormat* format_;
  std::string_view call_marker_;
  Section section_;
  std::string unread_;  // The start of what may be a marker, or all the calls.
  std::string space_;   // White space that is delivered only if more text follows it.
  bool after_marker_ = section_ != Section::kStart && !format_->continues_text;
};

}  // namespace isofuse
