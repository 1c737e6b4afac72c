#pragma once

#include <csignal>

namespace opsweep {

/// For use in a signal handler: reinstalls `action`, and has it run once the handler returns. A
/// fault recurs by itself, with all its details, but a signal that was sent must be raised again.
inline void pass_signal_to(const struct sigaction& action, const siginfo_t& cause) {
  sigaction(cause.si_signo, &action, nullptr);
  if (cause.si_code <= 0) static_cast<void>(std::raise(cause.si_signo));
}

}  // namespace opsweep
