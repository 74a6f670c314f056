// A streaming chat on the terminal: chat_example MODEL
#include <isofuse/isofuse.h>

#include <iostream>
#include <string>
#include <string_view>

namespace {

int Fail(std::string_view message) {
  std::cerr << message << '\n';
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return Fail("usage: chat_example MODEL");
  auto model = isofuse::Model::Load(argv[1]);
  if (!model) return Fail(model.error().message());
  auto chat = model->StartChat({.system = "Be brief."});
  if (!chat) return Fail(chat.error().message());

  for (std::string line; std::cout << "> " && std::getline(std::cin, line);) {
    auto reply = chat->Send(line, {.max_tokens = 200, .seed = 7});
    for (std::string_view piece : reply) std::cout << piece << std::flush;
    if (!reply.ok()) return Fail(reply.error().message());
    std::cout << '\n';
  }
}
