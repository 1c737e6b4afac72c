#include "workers/worker_link.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "support/text.h"
#include "workers/protocol.h"

namespace opsweep {

WorkerLink::WorkerLink(const PoolOptions& options, const Environment& environment)
    : process_(options.backend.needs_python() ? options.commands.python : options.commands.native,
               environment) {
  process_.send(protocol::write_opening(
      {options.backend, write_definitions(options.operators), options.arithmetic}));
}

std::optional<std::string> WorkerLink::take_line() {
  while (std::optional<std::string> line = process_.take_line()) {
    if (line->starts_with(protocol::kOverrun)) {
      overrun_ = line->substr(protocol::kOverrun.size());
    } else if (line->starts_with(protocol::kLoaded)) {
      loaded_files_.push_back(line->substr(protocol::kLoaded.size()));
    } else {
      return line;
    }
  }
  return std::nullopt;
}

// A line may have been sent just before the worker ended.
std::optional<std::string> WorkerLink::next_line(bool& has_ended) {
  std::optional<std::string> line = take_line();
  has_ended = !line && process_.has_ended();
  if (!has_ended) return line;
  process_.receive();
  return take_line();
}

const std::optional<BackendInfo>& WorkerLink::await_opening() {
  if (info_) return info_;
  bool has_ended = false;
  if (const std::optional<std::string> line = next_line(has_ended)) {
    info_ = protocol::read_info(*line);
    info_->loaded_files = loaded_files_;
    process_.take_output();
  } else if (has_ended) {
    const std::string end = process_.describe_end();
    throw Error(fmt::format("its worker {}\n{}", end, process_.take_output()));
  }
  return info_;
}

std::optional<WorkerLink::Reply> WorkerLink::take_reply() {
  bool has_ended = false;
  const std::optional<std::string> line = next_line(has_ended);
  if (!line) return has_ended ? reply_of_end() : std::nullopt;
  if (*line == protocol::kReady) return Reply{};
  overrun_.clear();
  try {
    const bool is_draft = line->starts_with(protocol::kDraft);
    const std::size_t start = is_draft ? protocol::kDraft.size() : 0;
    return Reply{protocol::read_verdict(std::string_view(*line).substr(start)), false, is_draft};
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    return Reply{Verdict::failure(Kind::crash, "the backend wrote to the worker's connection")};
  }
}

std::optional<WorkerLink::Reply> WorkerLink::reply_of_end() {
  if (std::exchange(has_told_end_, true)) return std::nullopt;
  const std::string end = process_.describe_end();
  if (overrun_.empty()) {
    Verdict crash = Verdict::failure(Kind::crash, end);
    crash.exit_status = process_.exit_code();
    return Reply{std::move(crash), true};
  }
  return Reply{
      Verdict::failure(Kind::overrun, fmt::format("{}; then the worker {}", overrun_, end))};
}

void WorkerLink::take_loaded_files(std::vector<std::string>& files) {
  std::ranges::move(std::exchange(loaded_files_, {}), std::back_inserter(files));
}

void WorkerLink::abort() {
  process_.abort();
  while (take_line()) {
  }
}

std::string WorkerLink::take_output(const std::string& traceback) {
  const std::string printed = process_.take_output();
  return std::string(trim(fmt::format("{}\n{}", trim(printed, "\n"), traceback), "\n"));
}

}  // namespace opsweep
