#include <csignal>
#include <exception>
#include <new>

#include "tools/cli/arguments.h"
#include "tools/cli/files.h"
#include "tools/common/console.h"
#include "tools/common/failure.h"

int main(int argc, char** argv) {
  namespace tools = isofuse::tools;
  std::signal(SIGPIPE, SIG_IGN);  // Print reports it.
  try {
    if (const auto arguments = tools::cli::ParseArguments(argc, argv)) {
      arguments->command(*arguments);
      tools::cli::HintAtUnreadInput(*arguments);
    }
    return 0;
  } catch (const tools::ClosedPipe&) {
    return 0;
  } catch (const tools::UsageError& error) {
    tools::Complain(std::string(error.what()) + " (see run-model --help)");
    return 2;
  } catch (const std::bad_alloc&) {
    tools::Complain("out of memory");
  } catch (const std::exception& error) {
    tools::Complain(error.what());
  }
  return 1;
}
