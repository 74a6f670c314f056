#include "python/native/reply.h"

namespace isofuse::python {
namespace {

using SharedChat = Guarded<Chat>;

SharedChat StartChat(const Model& model, const std::vector<MessageParts>& history,
                     const nb::dict& format, const std::string& scope) {
  const ChatOptions options = {
      .history = ToMessages(history), .format = ToChatFormat(format), .cache_scope = scope};
  return {Must(WithoutGil([&] { return model.StartChat(options); }))};
}

SharedChat RestoreChat(const Model& model, const Path& path, const nb::dict& keywords,
                       const std::string& scope) {
  const ChatFormat format = ToChatFormat(keywords);
  return {Must(WithoutGil([&] { return model.RestoreChat(path, format, {scope}); }))};
}

std::vector<MessageParts> MessagesOf(const Chat& chat) {
  std::vector<MessageParts> parts;
  for (const Message& message : chat.messages()) {
    parts.emplace_back(message.role, message.content, message.fields_json);
  }
  return parts;
}

}  // namespace

void BindChat(nb::module_& module) {
  nb::class_<SharedChat>(module, "Chat")
      .def_static("start", StartChat)
      .def_static("restore", RestoreChat)
      .def("send",
           [](SharedChat& self, const MessageParts& message, const nb::dict& keywords) {
             return SharedReply::Start(self, keywords, [&](Chat& chat, const auto& options) {
               return chat.SendMessage(std::make_from_tuple<Message>(message), options);
             });
           })
      .def("answer",
           [](SharedChat& self, const nb::dict& keywords) {
             return SharedReply::Start(self, keywords, std::mem_fn(&Chat::Answer));
           })
      .def("resume",
           [](SharedChat& self, const nb::dict& keywords) {
             return SharedReply::Start(self, keywords, std::mem_fn(&Chat::Continue));
           })
      .def("add",
           [](SharedChat& self, const MessageParts& message) {
             self.Call([&](Chat& chat) { Must(chat.Add(std::make_from_tuple<Message>(message))); });
           })
      .def("messages", [](SharedChat& self) { return self.Call(MessagesOf); })
      .def("tokens", [](SharedChat& self) { return self.Call(TokensOf<Chat>); })
      .def("save", [](SharedChat& self, const Path& path) {
        self.Call([&](const Chat& chat) { Must(chat.Save(path)); });
      });
}

}  // namespace isofuse::python
