#include "engine/snapshot/description.h"

#include "snapshot_generated.h"

namespace isofuse {

std::vector<std::byte> Serialise(const SnapshotDescription& description) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<stored::Message>> turns;
  if (description.messages) {
    for (const Message& message : *description.messages) {
      const auto role = builder.CreateString(message.role);
      const auto content = builder.CreateString(message.content);
      const auto fields_json = builder.CreateString(message.fields_json);
      turns.push_back(stored::CreateMessage(builder, role, content, fields_json));
    }
  }
  builder.Finish(stored::CreateSessionDirect(builder, description.identity.model,
                                             description.identity.cache, &description.tokens,
                                             description.messages ? &turns : nullptr));
  const auto bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

std::optional<SnapshotDescription> ParseDescription(std::span<const std::byte> bytes) {
  const auto* buffer = reinterpret_cast<const uint8_t*>(bytes.data());
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flatbuffers::Verifier(buffer, bytes.size()).VerifyBuffer<stored::Session>(nullptr)) {
    return std::nullopt;
  }
  const stored::Session& session = *stored::GetSession(buffer);
  SnapshotDescription description = {{session.model_identity(), session.cache_identity()},
                                     {session.tokens()->begin(), session.tokens()->end()}};
  if (session.messages() != nullptr) {
    description.messages.emplace();
    for (const stored::Message* turn : *session.messages()) {
      description.messages->push_back(
          {turn->role()->str(), turn->content()->str(), turn->fields_json()->str()});
    }
  }
  return description;
}

}  // namespace isofuse
