#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workers/pool.h"
#include "workers/worker_process.h"

namespace opsweep {

/// The runner's side of the talk with one worker.
class WorkerLink {
 public:
  /// Starts the worker, and tells it to open the backend.
  WorkerLink(const PoolOptions& options, const Environment& environment);

  WorkerProcess& process() { return process_; }

  /// Nothing until the backend is open. Throws, with the reason, if it never will be.
  const std::optional<BackendInfo>& await_opening();

  struct Reply {
    /// Nothing if the worker says that it is ready for a call.
    std::optional<Verdict> verdict;
    /// If so, the verdict is a crash whose reason is as WorkerProcess::describe_end gives it.
    bool has_ended = false;
    /// If so, the same verdict follows, with its evidence.
    bool is_draft = false;
  };
  /// Nothing while it works. Throws Error for what is not the backend's fault.
  std::optional<Reply> take_reply();

  /// WorkerProcess::abort, which also takes the notes that the worker sends as it ends.
  void abort();

  /// Adds the files of code that it has loaded since the last call.
  void take_loaded_files(std::vector<std::string>& files);

  /// What it has printed since the last call, followed by `traceback`.
  std::string take_output(const std::string& traceback);

 private:
  std::optional<std::string> next_line(bool& has_ended);
  /// The next line that is no mere note.
  std::optional<std::string> take_line();
  std::optional<Reply> reply_of_end();

  WorkerProcess process_;
  std::optional<BackendInfo> info_;
  std::vector<std::string> loaded_files_;
  std::string overrun_;
  bool has_told_end_ = false;
};

}  // namespace opsweep
