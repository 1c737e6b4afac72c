// The inside of a worker process.

#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "sweep/executor.h"
#include "sweep/protocol.h"

namespace opsweep {
namespace {

// The runner made this process the leader of a group, which holds whatever the backend started.
[[noreturn]] void end_group() {
  kill(-getpid(), SIGKILL);
  _exit(0);
}

// A thread of its own, since the main one may be stuck in the backend.
void end_with_runner(int channel) {
  std::thread([channel] {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    pollfd hang_up{channel, POLLRDHUP, 0};
    while (poll(&hang_up, 1, -1) < 0) {
    }
    end_group();
  }).detach();
}

void print_stack_and_die(int signal) {
  std::array<void*, 48> frames{};
  const int count = backtrace(frames.data(), frames.size());
  backtrace_symbols_fd(frames.data(), count, STDERR_FILENO);
  static_cast<void>(std::raise(signal));
}

// A handler that is there already, such as Python's, knows more than this one.
void print_stack_on_crash() {
  static std::array<char, 1 << 16> signal_stack;
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  if ((stack.ss_flags & SS_DISABLE) != 0) {
    stack = {.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
    sigaltstack(&stack, nullptr);
  }
  void* frame = nullptr;
  backtrace(&frame, 1);  // loads the unwinder, which a handler could not do safely
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_DFL) continue;
    action.sa_handler = print_stack_and_die;
    action.sa_flags = static_cast<int>(SA_ONSTACK | SA_RESETHAND | SA_NODEFER);
    sigaction(signal, &action, nullptr);
  }
}

int take_channel() {
  struct stat status{};
  if (fstat(protocol::kChannel, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    std::fputs("opsweep starts its workers itself\n", stderr);
    _exit(2);
  }
  fcntl(protocol::kChannel, F_SETFD, FD_CLOEXEC);
  return protocol::kChannel;
}

// The runner sends one line and then waits for the reply.
std::string receive_line(int channel) {
  std::string line;
  while (!line.ends_with('\n')) {
    std::array<char, 4096> piece{};
    const ssize_t count = read(channel, piece.data(), piece.size());
    if (count == 0 || (count < 0 && errno != EINTR)) end_group();
    if (count > 0) line.append(piece.data(), static_cast<std::size_t>(count));
  }
  return line;
}

}  // namespace

void serve_cases(const BackendOpener& open) {
  const int channel = take_channel();
  end_with_runner(channel);
  print_stack_on_crash();
  const rlimit no_core_dumps{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_dumps);
  // When memory runs out, the kernel should pick this process, not the runner.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // Buffered output would be lost in a crash.
  std::setvbuf(stdout, nullptr, _IONBF, 0);

  std::unique_ptr<Backend> backend;
  try {
    backend = open(protocol::read_spec(receive_line(channel)));
    Executor executor(*backend);
    protocol::send_line(channel, protocol::write_info(executor.backend()));
    while (true) {
      const auto [job, options] = protocol::read_case(receive_line(channel));
      protocol::send_line(channel, protocol::write_verdict(executor.run(job, options)));
    }
  } catch (const std::exception& error) {
    protocol::send_line(channel, protocol::write_refusal(error.what()));
  }
  end_group();
}

}  // namespace opsweep
