// All of a snapshot that cannot be computed again. snapshot.fbs has its stored form.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "engine/snapshot/identity.h"
#include "engine/text/conversation.h"

namespace isofuse {

struct SnapshotDescription {
  Identity identity;
  std::vector<TokenId> tokens;
  std::optional<Conversation> chat;  // If the session is a chat's.
};

std::vector<std::byte> Serialise(const SnapshotDescription& description);

// Nothing if the bytes are not a description.
std::optional<SnapshotDescription> ParseDescription(std::span<const std::byte> bytes);

}  // namespace isofuse
