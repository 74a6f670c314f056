#include "python/native/options.h"

namespace isofuse::python {
namespace {

ChatPrompt EncodeChat(const TextCodec& codec, const std::vector<MessageParts>& parts,
                      const nb::dict& keywords, bool continues) {
  const ChatFormat format = ToChatFormat(keywords);
  return Must(WithoutGil([&] {
    return codec.EncodeChat(ToMessages(parts), format, {.continue_final_message = continues});
  }));
}

}  // namespace

void BindTokenizer(nb::module_& module) {
  nb::class_<ChatPrompt>(module, "Prompt")
      .def("__init__",
           [](ChatPrompt* self, Tokens tokens) {
             new (self) ChatPrompt{{}, std::move(tokens)};
           })
      .def_ro("tokens", &ChatPrompt::tokens);

  nb::class_<TextCodec>(module, "Tokenizer")
      .def("encode",
           [](const TextCodec& codec, std::string_view text, bool add_special_tokens) {
             return Must(WithoutGil([&] { return codec.Encode(text, add_special_tokens); }));
           })
      .def("encode_chat", EncodeChat)
      .def("decode",
           [](const TextCodec& codec, const Tokens& tokens) { return codec.Decode(tokens); })
      .def("has_chat_template", &TextCodec::has_chat_template);
}

}  // namespace isofuse::python
