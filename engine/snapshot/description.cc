#include "engine/snapshot/description.h"

#include "snapshot_generated.h"

namespace isofuse {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;

std::vector<flatbuffers::Offset<stored::Message>> StoreMessages(const Conversation& chat,
                                                                Builder& builder) {
  std::vector<flatbuffers::Offset<stored::Message>> turns;
  for (const Message& message : chat.messages) {
    flatbuffers::Offset<flatbuffers::Vector<const stored::Range*>> markers;
    if (const auto written = chat.markers.find(turns.size()); written != chat.markers.end()) {
      std::vector<stored::Range> ranges;
      for (const auto [begin, end] : written->second) ranges.emplace_back(begin, end);
      markers = builder.CreateVectorOfStructs(ranges);
    }
    const auto role = builder.CreateString(message.role);
    const auto content = builder.CreateString(message.content);
    const auto fields_json = builder.CreateString(message.fields_json);
    turns.push_back(stored::CreateMessage(builder, role, content, fields_json, markers));
  }
  return turns;
}

flatbuffers::Offset<stored::Format> StoreFormat(const ChatFormat& format, Builder& builder) {
  const auto source = builder.CreateString(format.chat_template);
  const auto tools = builder.CreateString(format.tools_json);
  const auto arguments = builder.CreateString(format.arguments_json);
  const auto date = builder.CreateString(format.date);
  return stored::CreateFormat(builder, source, tools, arguments, format.parse_special_tokens, date);
}

Conversation ReadConversation(const stored::Session& session) {
  Conversation chat;
  for (const stored::Message* turn : *session.messages()) {
    if (turn->markers() != nullptr) {
      std::vector<ByteRange>& ranges = chat.markers[chat.messages.size()];
      for (const stored::Range* range : *turn->markers()) {
        ranges.push_back({range->begin(), range->end()});
      }
    }
    chat.messages.push_back(
        {turn->role()->str(), turn->content()->str(), turn->fields_json()->str()});
  }
  if (const stored::Format* format = session.format()) {
    chat.format = {format->chat_template()->str(), format->tools_json()->str(),
                   format->arguments_json()->str(), format->parse_special_tokens(),
                   format->date()->str()};
  }
  return chat;
}

}  // namespace

std::vector<std::byte> Serialise(const SnapshotDescription& description) {
  Builder builder;
  std::vector<flatbuffers::Offset<stored::Message>> turns;
  flatbuffers::Offset<stored::Format> format;
  if (description.chat) {
    turns = StoreMessages(*description.chat, builder);
    format = StoreFormat(description.chat->format, builder);
  }
  builder.Finish(stored::CreateSessionDirect(builder, description.identity.model,
                                             description.identity.cache, &description.tokens,
                                             description.chat ? &turns : nullptr, format));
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
  if (session.messages() != nullptr) description.chat = ReadConversation(session);
  return description;
}

}  // namespace isofuse
