// Hands cases to groups of worker processes, which it starts, reuses and replaces.

#include <fmt/format.h>
#include <gnu/libc-version.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <utility>

#include "case/case.h"
#include "execute/call_verdicts.h"
#include "execute/out_of_memory.h"
#include "opsweep/mesh.h"
#include "support/machine.h"
#include "support/text.h"
#include "workers/busy_wait.h"
#include "workers/pool.h"
#include "workers/protocol.h"
#include "workers/rendezvous.h"
#include "workers/worker_group.h"

namespace opsweep {
namespace {

constexpr int kTickMilliseconds = 50;
// Importing a framework from a cold disk takes far longer than a case may.
constexpr double kLeastStartSeconds = 300;
// For an idle worker to close its device, and for a busy one to finish its case and do so too.
constexpr std::chrono::seconds kShutdownTime(10);
constexpr std::chrono::seconds kShutdownTimeIfBusy(2);
constexpr int kMostJobs = 1024;
constexpr int kUsualMaxRanks = 32;
// Each rank imports a framework, which takes seconds and hundreds of megabytes. This many hold the
// groups of 1, 2, 3, 4 and 8 that the default sweeps use, so that none is started twice.
constexpr int kUsualMaxPythonRanks = 20;
// Cases that may wait for a group of their size while others that have one go ahead.
constexpr std::size_t kMostPostponed = 256;
// Waking a process can take longer than a small case. So while its cases are this short, a worker
// is sent several ahead, and never waits for the runner.
constexpr double kShortCaseSeconds = 0.005;
constexpr std::size_t kMostQueued = 8;

struct Slot {
  std::unique_ptr<WorkerGroup> group;
  int ranks = 0;  // zero for a lone worker
  bool is_open = false;
  std::optional<Job> job;
  double seconds = 0;  // of starting, or of its job
  std::deque<Job> queued;
  bool has_short_cases = false;
  bool may_queue = false;
};

bool is_out_of_use(const Slot& slot) {
  return slot.group->is_spent() ||
         std::ranges::any_of(slot.group->processes(), &WorkerProcess::has_ended);
}

int processes_for(int ranks) { return std::max(ranks, 1); }

// Lets the workers close their backends, all at once. Whatever is left is killed with its slot. The
// ranks of a busy or broken group would only wait for each other.
void shut_down(std::list<Slot> slots) {
  slots.remove_if(
      [](const Slot& slot) { return slot.ranks > 0 && (slot.job || is_out_of_use(slot)); });
  for (const Slot& slot : slots) {
    for (const WorkerProcess* process : slot.group->processes()) process->send(protocol::kClose);
  }
  const auto start = std::chrono::steady_clock::now();
  for (const Slot& slot : slots) {
    const bool is_idle = slot.is_open && !slot.job;
    const auto deadline = start + (is_idle ? kShutdownTime : kShutdownTimeIfBusy);
    for (WorkerProcess* process : slot.group->processes()) {
      const auto left =
          (deadline - std::chrono::steady_clock::now()) / std::chrono::milliseconds(1);
      if (process->ends_within(static_cast<int>(left)) || !is_idle) continue;
      std::fputs("opsweep: warning: a worker did not shut down in time, and was killed\n", stderr);
    }
  }
}

class WorkerPool final : public Runner {
 public:
  explicit WorkerPool(PoolOptions options) : options_(std::move(options)) {
    if (options_.jobs < 0 || options_.jobs > kMostJobs) {
      throw Error(fmt::format("jobs must be from 1 to {}, not {}", kMostJobs, options_.jobs));
    }
    if (options_.max_ranks < 0 || options_.max_ranks > kMaxMeshRanks) {
      throw Error(
          fmt::format("max_ranks must be from 1 to {}, not {}", kMaxMeshRanks, options_.max_ranks));
    }
    if (!(options_.timeout_seconds > 0)) throw Error("the timeout must be above zero");
    if (options_.processors == 0) options_.processors = usable_processors();
    if (options_.jobs == 0) {
      options_.jobs = options_.backend.target == "cpu" ? options_.processors : 1;
    }
    if (options_.max_ranks == 0) {
      options_.max_ranks = options_.backend.needs_python() ? kUsualMaxPythonRanks : kUsualMaxRanks;
    }
    Slot& first = start_group(0);
    while (!first.is_open) {
      wait();
      await_opening(first);
    }
  }

  ~WorkerPool() override { shut_down(std::move(slots_)); }

  [[nodiscard]] const BackendInfo& backend() const override { return info_.value(); }

  void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) override {
    postponed_.clear();
    while (true) {
      if (needs_reset_ && busy_groups() == 0) reset_device();
      while (!needs_reset_ && busy_groups() < options_.jobs) {
        if (!hand_out_one(options) && !draw(next, done) && !make_room()) break;
      }
      if (busy_groups() == 0) return;
      for (Slot& slot : slots_) fill_queue(slot, options, next, done);
      options.while_waiting();
      wait();
      for (Slot& slot : slots_) {
        if (slot.job) attend(slot, options, done);
      }
      for (auto slot = slots_.begin(); slot != slots_.end();) {
        const bool is_over = !slot->job && is_out_of_use(*slot);
        const auto current = slot++;
        if (is_over) retire(current);
      }
    }
  }

 private:
  [[nodiscard]] std::ptrdiff_t busy_groups() const {
    return std::ranges::count_if(slots_, [](const Slot& slot) { return slot.job.has_value(); });
  }

  void retire(std::list<Slot>::iterator slot) {
    std::list<Slot> leaving;
    leaving.splice(leaving.end(), slots_, slot);
    shut_down(std::move(leaving));
  }

  // Takes a job from the source. False if there is none, or too many wait already.
  bool draw(const JobSource& next, const VerdictSink& done) {
    std::size_t waiting = 0;
    for (const auto& [ranks, jobs] : postponed_) waiting += jobs.size();
    std::optional<Job> job = waiting < kMostPostponed ? next() : std::nullopt;
    if (!job) return false;
    try {
      const int ranks = ranks_needed(*job);
      postponed_[ranks].push_back(std::move(*job));
    } catch (const Unsupported& refusal) {
      options_.check_interrupt();
      done(*job, verdict_of(refusal));
    }
    return true;
  }

  // Throws Unsupported rather than start a group only for it to decline.
  [[nodiscard]] int ranks_needed(const Job& job) const {
    if (backend().launch == Launch::single) return 0;
    const Case subject = parse_case(job.line, options_.operators);
    if (!subject.problem.mesh) return 0;
    check_abilities(backend(), subject.problem, outline_of(subject));
    if (subject.problem.ranks() > options_.max_ranks) {
      throw Unsupported(fmt::format("the mesh takes {} processes, and --max-ranks is {}",
                                    subject.problem.ranks(), options_.max_ranks));
    }
    return static_cast<int>(subject.problem.ranks());
  }

  [[nodiscard]] bool has_room_for(int ranks, bool counts_idle) const {
    int processes = processes_for(ranks);
    for (const Slot& slot : slots_) {
      if (slot.job || counts_idle) processes += processes_for(slot.ranks);
    }
    return backend().launch == Launch::single || processes <= options_.max_ranks;
  }

  // Starts a job for which a group is idle, or for whose group there is room.
  bool hand_out_one(const CaseOptions& options) {
    for (const auto& entry : postponed_) {
      const int ranks = entry.first;
      const auto idle = std::ranges::find_if(
          slots_, [&](const Slot& slot) { return !slot.job && slot.ranks == ranks; });
      if (idle == slots_.end() && !has_room_for(ranks, true)) continue;
      // The list runs from the group that has been used least lately.
      if (idle != slots_.end()) slots_.splice(slots_.end(), slots_, idle);
      Slot& slot = idle != slots_.end() ? *idle : start_group(ranks);
      slot.job = take_postponed(ranks);
      slot.seconds = 0;
      if (slot.is_open) slot.group->start(*slot.job, options);
      return true;
    }
    return false;
  }

  void fill_queue(Slot& slot, const CaseOptions& options, const JobSource& next,
                  const VerdictSink& done) {
    if (!slot.job || !slot.may_queue || needs_reset_ || options.detailed) return;
    while (slot.queued.size() < kMostQueued) {
      if (postponed_.empty()) draw(next, done);
      const auto entry = postponed_.find(slot.ranks);
      if (entry == postponed_.end() || !slot.group->queue(entry->second.front(), options)) return;
      slot.queued.push_back(take_postponed(slot.ranks));
    }
  }

  Job take_postponed(int ranks) {
    std::deque<Job>& jobs = postponed_.at(ranks);
    Job job = std::move(jobs.front());
    jobs.pop_front();
    if (jobs.empty()) postponed_.erase(ranks);
    return job;
  }

  // Ends idle groups for the sake of the size that has the most jobs waiting, if that is enough.
  bool make_room() {
    if (postponed_.empty()) return false;
    const auto waiting = [](const auto& entry) { return entry.second.size(); };
    const int ranks = std::ranges::max_element(postponed_, {}, waiting)->first;
    if (!has_room_for(ranks, false)) return false;
    while (!has_room_for(ranks, true)) {
      retire(std::ranges::find_if(slots_, [](const Slot& slot) { return !slot.job; }));
    }
    return true;
  }

  Slot& start_group(int ranks) {
    Environment environment{.defaults = options_.variables};
    if (options_.checks_heap && options_.backend.target.ends_with(".so")) {
      environment.defaults.insert(environment.defaults.end(),
                                  {"MALLOC_CHECK_=3", "MALLOC_PERTURB_=8"});
      // Before that version, the checks are in libc itself.
      if (strverscmp(gnu_get_libc_version(), "2.34") >= 0)
        environment.defaults.emplace_back("LD_PRELOAD=libc_malloc_debug.so.0");
    }
    const int workers = options_.jobs * processes_for(ranks);
    if (workers > 1 || options_.processors < usable_processors()) {
      const int share = std::max(options_.processors / workers, 1);
      environment.defaults.push_back(fmt::format("OPSWEEP_THREADS={}", share));
      environment.defaults.push_back(fmt::format("OMP_NUM_THREADS={}", share));
    }
    slots_.push_back({ranks == 0 ? start_lone_worker(options_, environment)
                                 : start_rank_group(options_, environment, backend().launch, ranks),
                      ranks});
    return slots_.back();
  }

  // Only time spent here counts against a worker. While this process is stopped, or blocked on its
  // own output, a worker that prints may be blocked through no fault of its own.
  void wait() {
    options_.check_interrupt();
    const auto start = std::chrono::steady_clock::now();
    std::vector<WorkerProcess*> processes;
    for (const Slot& slot : slots_) {
      std::ranges::copy(slot.group->processes(), std::back_inserter(processes));
    }
    std::vector<pollfd> events;
    for (const WorkerProcess* process : processes) {
      std::ranges::copy(process->events(), std::back_inserter(events));
    }
    const bool has_spare_processor = std::ssize(processes) < options_.processors;
    // A long case needs that processor for its threads.
    const bool is_awaited = std::ranges::all_of(
        slots_, [](const Slot& slot) { return slot.has_short_cases && slot.queued.empty(); });
    if (!has_spare_processor || !is_awaited || !await_briefly(events))
      poll(events.data(), events.size(), kTickMilliseconds);
    for (WorkerProcess* process : processes) process->receive();
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    for (Slot& slot : slots_) slot.seconds += std::min(waited.count(), 1.0);
  }

  void attend(Slot& slot, const CaseOptions& options, const VerdictSink& done) {
    if (!slot.is_open) {
      await_opening(slot);
      // Not sooner, or what the case prints would be taken for the backend's greeting.
      if (slot.is_open) slot.group->start(slot.job.value(), options);
      return;
    }
    while (slot.job) {
      std::optional<Verdict> verdict = slot.group->take_verdict(slot.seconds);
      if (!verdict) return;
      const Job job = std::exchange(slot.job, std::nullopt).value();
      needs_reset_ |= verdict->kind == Kind::timeout && !options_.reset_command.empty();
      slot.has_short_cases = verdict->seconds < kShortCaseSeconds;
      slot.may_queue = slot.has_short_cases && !protocol::halts(*verdict);
      if (protocol::halts(*verdict)) {
        for (; !slot.queued.empty(); slot.queued.pop_back())
          postponed_[slot.ranks].push_front(std::move(slot.queued.back()));
      } else if (!slot.queued.empty()) {
        slot.job = std::move(slot.queued.front());
        slot.queued.pop_front();
        slot.seconds = 0;
      }
      if (verdict->lacks == kLacksMemory) note_size(job.line, options_.operators, *verdict);
      done(job, std::move(*verdict));
    }
  }

  void await_opening(Slot& slot) {
    try {
      if (std::optional<BackendInfo> info = slot.group->await_opening()) {
        accept_info(std::move(*info));
        slot.is_open = true;
        slot.seconds = 0;
      } else if (slot.seconds > std::max(options_.timeout_seconds, kLeastStartSeconds)) {
        throw Error(fmt::format("it did not open within {:.0f} s", slot.seconds));
      }
    } catch (const std::exception& error) {
      throw Error(fmt::format("cannot open backend {}: {}", options_.backend.to_string(),
                              trim(error.what())));
    }
  }

  void accept_info(BackendInfo info) {
    if (!info_) {
      check_launcher(info.launch);
      info_ = std::move(info);
    } else if (info_->version != info.version) {
      throw Error(fmt::format("it changed from version {} to {} during the run", info_->version,
                              info.version));
    }
  }

  void reset_device() {
    shut_down(std::exchange(slots_, {}));
    needs_reset_ = false;
    // Standard output is for results alone.
    const std::string command = fmt::format("exec >&2 </dev/null\n{}", options_.reset_command);
    if (std::system(command.c_str()) != 0) {  // NOLINT(bugprone-command-processor): it is one
      options_.check_interrupt();
      throw Error(fmt::format("the reset command failed: {}", options_.reset_command));
    }
  }

  PoolOptions options_;
  std::optional<BackendInfo> info_;
  std::list<Slot> slots_;
  std::map<int, std::deque<Job>> postponed_;  // by the ranks that they need
  bool needs_reset_ = false;
};

}  // namespace

std::unique_ptr<Runner> start_workers(PoolOptions options) {
  return std::make_unique<WorkerPool>(std::move(options));
}

}  // namespace opsweep
