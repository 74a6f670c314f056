#include <csignal>
#include <exception>
#include <new>

#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/failure.h"

int main(int argc, char** argv) {
  namespace cli = isofuse::cli;
  std::signal(SIGPIPE, SIG_IGN);  // Print reports it.
  try {
    if (const auto arguments = cli::ParseArguments(argc, argv)) arguments->command(*arguments);
    return 0;
  } catch (const cli::ClosedPipe&) {
    return 0;
  } catch (const cli::UsageError& error) {
    cli::Complain(std::string(error.what()) + " (see run-model --help)");
    return 2;
  } catch (const std::bad_alloc&) {
    cli::Complain("out of memory");
  } catch (const std::exception& error) {
    cli::Complain(error.what());
  }
  return 1;
}
