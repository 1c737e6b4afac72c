#include "workers/worker_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <thread>
#include <utility>

#include "opsweep/error.h"
#include "workers/protocol.h"

namespace opsweep {
namespace {

// glibc names signals only from 2.32 on, and the wheels run on 2.28.
std::string signal_name(int signal) {
  static const std::map<int, const char*> names{
      {SIGABRT, "ABRT"}, {SIGALRM, "ALRM"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGHUP, "HUP"},
      {SIGILL, "ILL"},   {SIGINT, "INT"},   {SIGKILL, "KILL"}, {SIGPIPE, "PIPE"}, {SIGQUIT, "QUIT"},
      {SIGSEGV, "SEGV"}, {SIGSYS, "SYS"},   {SIGTERM, "TERM"}, {SIGTRAP, "TRAP"}, {SIGUSR1, "USR1"},
      {SIGUSR2, "USR2"}, {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}};
  const auto found = names.find(signal);
  return "SIG" + (found != names.end() ? found->second : std::to_string(signal));
}

constexpr std::size_t kOutputKept = 8192;
constexpr int kGraceMilliseconds = 1000;
// A process that is stuck in a device driver may never die, and is then left behind.
constexpr int kKillMilliseconds = 10'000;

void close_once(int& descriptor) {
  if (descriptor >= 0) close(std::exchange(descriptor, -1));
}

// Appends what is there, up to a pipe's capacity, and closes the descriptor at its end.
void read_available(int& descriptor, std::string& text) {
  std::array<char, 16384> piece;
  for (int turn = 0; turn < 8 && descriptor >= 0; ++turn) {
    const ssize_t count = read(descriptor, piece.data(), piece.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count <= 0) {
      close_once(descriptor);
      return;
    }
    text.append(piece.data(), static_cast<std::size_t>(count));
    if (count < std::ssize(piece)) return;
  }
}

std::vector<char*> merge_variables(const Environment& environment) {
  std::vector<char*> variables;
  std::set<std::string_view> names;
  const auto add = [&](const char* variable) {
    const std::string_view name(variable, std::strcspn(variable, "="));
    if (names.insert(name).second) variables.push_back(const_cast<char*>(variable));
  };
  for (const std::string& variable : environment.overrides) add(variable.c_str());
  for (char** variable = environ; *variable != nullptr; ++variable) add(*variable);
  for (const std::string& variable : environment.defaults) add(variable.c_str());
  variables.push_back(nullptr);
  return variables;
}

// Returns an error number.
int spawn(pid_t& pid, const std::vector<std::string>& command, const Environment& environment,
          int channel, int printed) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  std::vector<char*> variables = merge_variables(environment);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, printed, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, printed, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, channel, protocol::kChannel);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

WorkerProcess::WorkerProcess(const std::vector<std::string>& command,
                             const Environment& environment) {
  std::array sockets{-1, -1};
  std::array pipe{-1, -1};
  const bool connected = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0 &&
                         pipe2(pipe.data(), O_CLOEXEC) == 0;
  const int error = connected ? spawn(pid_, command, environment, sockets[1], pipe[1]) : errno;
  close_once(sockets[1]);
  close_once(pipe[1]);
  channel_ = sockets[0];
  printed_ = pipe[0];
  if (error != 0) {
    close_once(channel_);
    close_once(printed_);
    throw Error(fmt::format("cannot start {}: {}", command.at(0), std::strerror(error)));
  }
  fcntl(channel_, F_SETFL, O_NONBLOCK);
  fcntl(printed_, F_SETFL, O_NONBLOCK);
}

WorkerProcess::~WorkerProcess() {
  // The leader is reaped only after this, so the group's number cannot belong to anyone else.
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  wait_for_exit(kKillMilliseconds);
  waitpid(pid_, nullptr, WNOHANG);
  close_once(channel_);
  close_once(printed_);
}

void WorkerProcess::send(const std::string& line) const { protocol::send_line(channel_, line); }

std::array<pollfd, 2> WorkerProcess::events() const {
  return {{{channel_, POLLIN, 0}, {printed_, POLLIN, 0}}};
}

// The channel comes first, so that all that was printed before a reply is read along with it.
void WorkerProcess::receive() {
  read_available(channel_, lines_);
  const std::size_t old_size = output_.size();
  read_available(printed_, output_);
  const std::size_t mark =
      output_.size() > old_size ? output_.rfind(protocol::kOutputMark) : std::string::npos;
  if (mark != std::string::npos) {
    output_.erase(0, mark + protocol::kOutputMark.size());
    output_was_cut_ = false;
  }
  if (output_.size() > kOutputKept) {
    output_.erase(0, output_.size() - kOutputKept);
    output_was_cut_ = true;
  }
}

std::optional<std::string> WorkerProcess::take_line() {
  const std::size_t end = lines_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = lines_.substr(0, end);
  lines_.erase(0, end + 1);
  return line;
}

std::string WorkerProcess::take_output() {
  return (std::exchange(output_was_cut_, false) ? "..." : "") + std::exchange(output_, {});
}

std::optional<siginfo_t> WorkerProcess::exit_status() const {
  siginfo_t status{};
  const int failed = waitid(P_PID, static_cast<id_t>(pid_), &status, WEXITED | WNOHANG | WNOWAIT);
  if (failed == 0 && status.si_pid == 0) return std::nullopt;
  return status;
}

std::optional<siginfo_t> WorkerProcess::wait_for_exit(int milliseconds) {
  std::optional<siginfo_t> status = exit_status();
  for (int waited = 0; !status && waited < milliseconds; ++waited) {
    receive();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    status = exit_status();
  }
  receive();
  return status;
}

bool WorkerProcess::has_ended() const { return channel_ < 0 || exit_status(); }

std::string WorkerProcess::describe_end() {
  const std::optional<siginfo_t> status = wait_for_exit(kGraceMilliseconds);
  if (!status) return "broke its connection";
  const int code = status->si_status;
  if (status->si_code == CLD_EXITED) return fmt::format("exited with status {}", code);
  return fmt::format("was killed by {} ({})", signal_name(code),
                     code == SIGKILL ? "as happens when memory runs out" : strsignal(code));
}

std::optional<int> WorkerProcess::exit_code() const {
  const std::optional<siginfo_t> status = exit_status();
  return status && status->si_code == CLD_EXITED ? std::optional(status->si_status) : std::nullopt;
}

void WorkerProcess::abort() {
  kill(pid_, SIGABRT);
  wait_for_exit(kGraceMilliseconds);
}

void WorkerProcess::freeze() const { syscall(SYS_tgkill, pid_, pid_, protocol::kFreezeSignal); }

void WorkerProcess::dismiss() {
  close_once(channel_);
  wait_for_exit(kKillMilliseconds);
}

}  // namespace opsweep
