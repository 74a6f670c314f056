// fetch-model hf:owner/repo: downloads a model and prints its local path.

#include "tools/common/console.h"
#include "tools/hub/hub.h"

int main(int argc, char** argv) {
  namespace tools = isofuse::tools;
  if (argc != 2) {
    tools::Note("usage: fetch-model hf:owner/repo");
    return 2;
  }
  try {
    const std::filesystem::path path = tools::hub::Resolve(argv[1], tools::hub::Need::kWeights,
                                                           tools::hub::Settings::FromEnvironment());
    tools::Print(absolute(path).string() + "\n");
    return 0;
  } catch (const std::exception& error) {
    tools::Note(std::string("fetch-model: ") + error.what());
    return 1;
  }
}
