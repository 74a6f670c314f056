// fetch-model hf:owner/repo[/file.gguf]: downloads a model and prints its local path.

#include <iostream>

#include "tools/hub/hub.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: fetch-model hf:owner/repo[/file.gguf]\n";
    return 2;
  }
  const absl::StatusOr<std::filesystem::path> path = isofuse::hub::Resolve(argv[1]);
  if (!path.ok()) {
    std::cerr << "fetch-model: " << path.status().message() << '\n';
    return 1;
  }
  std::cout << std::filesystem::absolute(*path).string() << '\n';
}
