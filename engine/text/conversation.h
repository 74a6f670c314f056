#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "isofuse/text_codec.h"
#include "models/text/byte_range.h"

namespace isofuse {

// For each message that the model wrote, by index: where its content has added tokens. These are
// tokens again in the next prompt, while the same spelling anywhere else stays text.
using WrittenMarkers = std::map<size_t, std::vector<ByteRange>>;

// All that shapes a chat's next prompt.
struct Conversation {
  std::vector<Message> messages;
  WrittenMarkers markers;
  ChatFormat format;
};

}  // namespace isofuse
