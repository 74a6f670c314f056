#include "tools/cli/interruption.h"

#include <atomic>

namespace isofuse::tools::cli {
namespace {

std::stop_source interrupted;
std::atomic<int> caught_signal;

// No callback is ever registered with the source, so the request only sets an atomic word.
void OnSignal(int signal) {
  caught_signal = signal;
  interrupted.request_stop();
}

}  // namespace

Interruption::Interruption(const std::vector<int>& signals) {
  interrupted = {};
  caught_signal = 0;
  for (const int signal : signals) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;  // As under nohup.
    action.sa_handler = OnSignal;
    // A chat writes on after Ctrl-C. The others break off a write to a pipe that nobody reads.
    action.sa_flags = SA_RESETHAND | (signal == SIGINT ? SA_RESTART : 0);
    sigaction(signal, &action, &before_[signal]);
  }
}

Interruption::~Interruption() {
  for (const auto& [signal, action] : before_) sigaction(signal, &action, nullptr);
}

std::stop_token Interruption::token() const { return interrupted.get_token(); }

void Interruption::PassOn(int spared) const {
  if (caught_signal != 0 && caught_signal != spared) std::raise(caught_signal);
}

}  // namespace isofuse::tools::cli
