// Hands cases to worker processes, and blames the right case when one of them dies or hangs.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <list>
#include <utility>

#include "support/machine.h"
#include "support/text.h"
#include "sweep/protocol.h"
#include "sweep/runner.h"
#include "sweep/worker_process.h"

namespace opsweep {
namespace {

constexpr int kTickMilliseconds = 50;
// Importing a framework from a cold disk takes far longer than a case may.
constexpr double kLeastStartSeconds = 300;
constexpr int kMostJobs = 1024;

struct Worker {
  Worker(const std::vector<std::string>& command, const std::vector<std::string>& environment)
      : process(command, environment) {}

  WorkerProcess process;
  bool is_open = false;
  bool is_spent = false;
  std::optional<Job> job;
  double seconds = 0;  // of starting, or of its job
};

class WorkerPool final : public Runner {
 public:
  explicit WorkerPool(PoolOptions options) : options_(std::move(options)) {
    if (options_.jobs < 0 || options_.jobs > kMostJobs) {
      throw Error(fmt::format("jobs must be from 1 to {}, not {}", kMostJobs, options_.jobs));
    }
    if (!(options_.timeout_seconds > 0)) throw Error("the timeout must be above zero");
    const int processors = usable_processors();
    if (options_.jobs == 0) options_.jobs = options_.backend.target == "cpu" ? processors : 1;
    if (options_.jobs > 1) {
      const int share = std::max(processors / options_.jobs, 1);
      environment_ = {fmt::format("OPSWEEP_THREADS={}", share),
                      fmt::format("OMP_NUM_THREADS={}", share)};
    }
    Worker& first = start_worker();
    while (!first.is_open) {
      wait();
      await_opening(first);
    }
  }

  [[nodiscard]] const BackendInfo& backend() const override { return info_.value(); }

  void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) override {
    while (true) {
      if (needs_reset_ && busy_workers() == 0) reset_device();
      while (!needs_reset_ && busy_workers() < options_.jobs) {
        std::optional<Job> job = next();
        if (!job) break;
        hand_out(std::move(*job), options);
      }
      if (busy_workers() == 0) return;
      wait();
      for (Worker& worker : workers_) {
        if (!worker.is_open) {
          await_opening(worker);
          // Not sooner, or what the case prints would be taken for the backend's greeting.
          if (worker.is_open)
            worker.process.send(protocol::write_case(worker.job.value(), options));
        }
        if (!worker.is_open || !worker.job) continue;
        if (std::optional<Verdict> verdict = take_verdict(worker, options)) {
          done(std::exchange(worker.job, std::nullopt).value(), std::move(*verdict));
        }
      }
      workers_.remove_if([](const Worker& worker) {
        return !worker.job && (worker.is_spent || worker.process.has_ended());
      });
    }
  }

 private:
  [[nodiscard]] std::ptrdiff_t busy_workers() const {
    return std::ranges::count_if(workers_, [](const Worker& w) { return w.job.has_value(); });
  }

  Worker& start_worker() {
    const WorkerCommands& commands = options_.commands;
    Worker& worker = workers_.emplace_back(
        options_.backend.needs_python() ? commands.python : commands.native, environment_);
    worker.process.send(protocol::write_spec(options_.backend));
    return worker;
  }

  void hand_out(Job job, const CaseOptions& options) {
    const auto idle = std::ranges::find_if(workers_, [](const Worker& w) { return !w.job; });
    Worker& worker = idle != workers_.end() ? *idle : start_worker();
    if (worker.is_open) worker.process.send(protocol::write_case(job, options));
    worker.job = std::move(job);
    worker.seconds = 0;
  }

  // Only time spent here counts against a worker. While this process is stopped, or blocked on its
  // own output, a worker that prints may be blocked through no fault of its own.
  void wait() {
    options_.check_interrupt();
    const auto start = std::chrono::steady_clock::now();
    std::vector<pollfd> events;
    for (const Worker& worker : workers_) {
      std::ranges::copy(worker.process.events(), std::back_inserter(events));
    }
    poll(events.data(), events.size(), kTickMilliseconds);
    for (Worker& worker : workers_) worker.process.receive();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    for (Worker& worker : workers_) worker.seconds += std::min(waited.count(), 1.0);
  }

  // The next line, which may have been sent just before the worker ended.
  static std::optional<std::string> last_words(Worker& worker) {
    worker.process.receive();
    return worker.process.take_line();
  }

  void await_opening(Worker& worker) {
    std::optional<std::string> line = worker.process.take_line();
    const bool has_ended = !line && worker.process.has_ended();
    if (has_ended) line = last_words(worker);
    try {
      if (line) {
        accept_info(protocol::read_info(*line));
        worker.process.take_output();
        worker.is_open = true;
        worker.seconds = 0;
      } else if (has_ended) {
        const std::string end = worker.process.describe_end();
        throw Error(fmt::format("its worker {}\n{}", end, worker.process.take_output()));
      } else if (worker.seconds > std::max(options_.timeout_seconds, kLeastStartSeconds)) {
        throw Error(fmt::format("it did not open within {:.0f} s", worker.seconds));
      }
    } catch (const std::exception& error) {
      throw Error(fmt::format("cannot open backend {}: {}", options_.backend.to_string(),
                              trim(error.what())));
    }
  }

  void accept_info(BackendInfo info) {
    if (info_ && info_->version != info.version) {
      throw Error(fmt::format("it changed from version {} to {} during the run", info_->version,
                              info.version));
    }
    if (!info_) info_ = std::move(info);
  }

  std::optional<Verdict> take_verdict(Worker& worker, const CaseOptions& options) {
    std::optional<std::string> line = worker.process.take_line();
    const bool has_ended = !line && worker.process.has_ended();
    if (has_ended) line = last_words(worker);
    Verdict verdict;
    if (line) {
      verdict = read_verdict(*line);
    } else if (has_ended) {
      verdict = Verdict::failure(Kind::crash, "the worker " + worker.process.describe_end());
    } else if (worker.seconds > options_.timeout_seconds) {
      worker.process.abort();
      verdict = Verdict::failure(Kind::timeout,
                                 fmt::format("no result within {} s", options_.timeout_seconds));
      needs_reset_ = !options_.reset_command.empty();
    } else {
      return std::nullopt;
    }
    if (!line) verdict.seconds = worker.seconds;
    // A backend that writes out of bounds may have damaged more than a guard zone.
    worker.is_spent = verdict.kind == Kind::crash || verdict.kind == Kind::timeout ||
                      verdict.kind == Kind::overrun;
    const std::string printed = worker.process.take_output();
    if (verdict.status == Status::fail || options.detailed) {
      verdict.output = trim(fmt::format("{}\n{}", trim(printed, "\n"), verdict.output), "\n");
    }
    return verdict;
  }

  static Verdict read_verdict(const std::string& line) {
    try {
      return protocol::read_verdict(line);
    } catch (const Error&) {
      throw;
    } catch (const std::exception&) {
      return Verdict::failure(Kind::crash, "the backend wrote to the worker's connection");
    }
  }

  void reset_device() {
    workers_.clear();
    needs_reset_ = false;
    // Standard output is for results alone.
    const std::string command = fmt::format("exec >&2 </dev/null\n{}", options_.reset_command);
    if (std::system(command.c_str()) != 0) {  // NOLINT(bugprone-command-processor): it is one
      options_.check_interrupt();
      throw Error(fmt::format("the reset command failed: {}", options_.reset_command));
    }
  }

  PoolOptions options_;
  std::vector<std::string> environment_;
  std::optional<BackendInfo> info_;
  std::list<Worker> workers_;
  bool needs_reset_ = false;
};

}  // namespace

std::unique_ptr<Runner> start_workers(PoolOptions options) {
  return std::make_unique<WorkerPool>(std::move(options));
}

}  // namespace opsweep
