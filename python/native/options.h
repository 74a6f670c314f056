// From keyword arguments to the engine's options. None leaves a default; a name that is not known,
// or a value of the wrong type, is a TypeError.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "python/native/bindings.h"

namespace isofuse::python {

// A role, content and further fields as JSON.
using MessageParts = std::tuple<std::string, std::string, std::string>;

std::vector<Message> ToMessages(const std::vector<MessageParts>& parts);

// The engine's log goes to Python's logger "isofuse".
LoadOptions ToLoadOptions(const nb::dict& keywords);
GenerateOptions ToGenerateOptions(const nb::dict& keywords);
ChatFormat ToChatFormat(const nb::dict& keywords);
EmbedOptions ToEmbedOptions(const nb::dict& keywords);
RerankOptions ToRerankOptions(const nb::dict& keywords);
TranscribeOptions ToTranscribeOptions(const nb::dict& keywords);

// Loads a Model or a SpeechModel.
template <typename Loaded>
Loaded Load(const Path& path, const nb::dict& keywords, nb::handle on_progress) {
  return Watched(ToLoadOptions(keywords), on_progress,
                 [&](const auto& options) { return Loaded::Load(path, options); });
}

}  // namespace isofuse::python
