// fetch-model [--errors-on-stdout] hf:owner/repo: downloads a model and prints its local path. The
// option is for a program that raises the error itself, and leaves the progress on stderr.

#include "tools/common/console.h"
#include "tools/hub/hub.h"

int main(int argc, char** argv) {
  namespace tools = isofuse::tools;
  const bool errors_on_stdout = argc == 3 && argv[1] == std::string_view("--errors-on-stdout");
  if (argc != 2 && !errors_on_stdout) {
    tools::Note("usage: fetch-model [--errors-on-stdout] hf:owner/repo");
    return 2;
  }
  try {
    const std::filesystem::path path = tools::hub::Resolve(
        argv[argc - 1], tools::hub::Need::kWeights, tools::hub::Settings::FromEnvironment());
    tools::Print(absolute(path).string() + "\n");
    return 0;
  } catch (const std::exception& error) {
    if (errors_on_stdout) {
      tools::Print(std::string(error.what()) + "\n");
    } else {
      tools::Note(std::string("fetch-model: ") + error.what());
    }
    return 1;
  }
}
