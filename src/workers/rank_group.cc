// Runs a case on one worker for each rank of its mesh, and keeps their calls in step.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <set>
#include <thread>

#include "case/case.h"
#include "execute/rank_verdicts.h"
#include "workers/protocol.h"
#include "workers/rank_blame.h"
#include "workers/rendezvous.h"
#include "workers/worker_group.h"
#include "workers/worker_link.h"

namespace opsweep {
namespace {

// Once a rank has left a call early, how long the others have to do the same, or to be found dead.
constexpr double kStragglerSeconds = 0.5;
constexpr std::chrono::seconds kStackPatience(2);
constexpr std::size_t kOutputsKept = 4;

class RankGroup final : public WorkerGroup {
 public:
  RankGroup(const PoolOptions& options, Environment environment, Launch launch, int ranks)
      : options_(options),
        environment_(std::move(environment)),
        size_(ranks),
        rendezvous_(launch, ranks) {}

  std::vector<WorkerProcess*> processes() override {
    std::vector<WorkerProcess*> all{&rendezvous_.keeper()};
    for (WorkerLink& link : links_) all.push_back(&link.process());
    return all;
  }

  std::optional<BackendInfo> await_opening() override {
    if (links_.empty() && !rendezvous_.is_ready()) return std::nullopt;
    for (int rank = std::ssize(links_); rank < size_; ++rank) {
      Environment environment = environment_;
      rendezvous_.add_variables(rank, environment);
      links_.emplace_back(options_, environment);
    }
    bool is_open = true;
    for (int rank = 0; rank < size_; ++rank) {
      try {
        is_open &= links_[rank].await_opening().has_value();
      } catch (const std::exception& error) {
        throw Error(fmt::format("as rank {} of {}: {}", rank, size_, error.what()));
      }
    }
    return is_open ? links_.front().await_opening() : std::nullopt;
  }

  void start(const Job& job, const CaseOptions& options) override {
    line_ = job.line;
    is_detailed_ = options.detailed;
    has_called_ = false;
    reports_.assign(size_, {});
    tasks_.assign(size_, Task::none);
    Job share = job;
    for (int rank = 0; rank < size_; ++rank) {
      share.rank = rank;
      order(rank, Task::running, protocol::write_case(share, options));
    }
  }

  std::optional<Verdict> take_verdict(double seconds) override {
    for (int rank = 0; rank < size_; ++rank) listen(rank, seconds);
    const bool is_working = std::ranges::any_of(reports_, &RankReport::is_working);
    const bool is_waiting = std::ranges::count(tasks_, Task::waiting) > 0;
    const std::optional<double> early_end = first_early_end();
    if (has_kind(Kind::crash)) return finish(blame_early_end(reports_), seconds);
    if (!is_working && !is_waiting) return finish(weigh_verdicts(), seconds);
    if (!is_working) {
      release(early_end.has_value());
    } else if (early_end && has_called_) {
      if (seconds > *early_end + kStragglerSeconds) {
        return finish(blame_early_end(reports_), seconds);
      }
    } else if (seconds > options_.timeout_seconds) {
      return finish(time_out(), seconds);
    }
    return std::nullopt;
  }

  [[nodiscard]] bool is_spent() const override { return is_spent_; }

 private:
  enum class Task : std::uint8_t {
    none,
    running,
    waiting,  // for the others to be ready for a call
    stopping,
  };

  void order(int rank, Task task, const std::string& line) {
    links_[rank].process().send(line);
    tasks_[rank] = task;
    reports_[rank].is_working = true;
  }

  void listen(int rank, double seconds) {
    std::optional<WorkerLink::Reply> reply = links_[rank].take_reply();
    if (!reply) return;
    RankReport& report = reports_[rank];
    const Task task = std::exchange(tasks_[rank], reply->verdict ? Task::none : Task::waiting);
    report.is_working = false;
    if (!reply->verdict) return;
    // A rank that only obeyed has no verdict to give, unless that went wrong.
    if (task != Task::running && reply->verdict->status != Status::fail) return;
    report = {std::move(reply->verdict), seconds, reply->has_ended};
  }

  // Every rank is ready for a call, or has given its verdict.
  void release(bool has_ended_early) {
    for (int rank = 0; rank < size_; ++rank) {
      if (tasks_[rank] != Task::waiting) continue;
      if (has_ended_early) {
        order(rank, Task::stopping, protocol::kStop);
      } else {
        order(rank, Task::running, protocol::kGo);
      }
    }
    has_called_ |= !has_ended_early;
  }

  [[nodiscard]] std::optional<double> first_early_end() const {
    std::optional<double> first;
    for (const RankReport& report : reports_) {
      if (!report.verdict || was_judged(*report.verdict)) continue;
      first = std::min(first.value_or(report.arrival), report.arrival);
    }
    return first;
  }

  [[nodiscard]] bool has_kind(Kind kind) const {
    return std::ranges::any_of(reports_, [&](const RankReport& report) {
      return report.verdict && report.verdict->kind == kind;
    });
  }

  [[nodiscard]] Blame weigh_verdicts() const {
    if (first_early_end()) return blame_early_end(reports_);
    std::vector<Verdict> verdicts;
    std::vector<int> ranks;
    for (const RankReport& report : reports_) {
      ranks.push_back(std::ssize(verdicts));
      verdicts.push_back(report.verdict.value());
    }
    std::ranges::stable_partition(ranks, [&](int rank) { return verdicts[rank].kind.has_value(); });
    return {join_ranks(parse_case(line_, options_.operators), verdicts), ranks};
  }

  // Whether it is stuck or only waits for another, a rank is silent. Its stack tells which.
  Blame time_out() {
    for (int rank = 0; rank < size_; ++rank) {
      if (reports_[rank].is_working) links_[rank].process().freeze();
    }
    const auto deadline = std::chrono::steady_clock::now() + kStackPatience;
    for (int rank = 0; rank < size_; ++rank) {
      RankReport& report = reports_[rank];
      if (report.is_working) report.is_in_transport = is_frozen_in_transport(rank, deadline);
    }
    Blame blame = blame_timeout(reports_, options_.timeout_seconds);
    blame.ranks.resize(std::min(blame.ranks.size(), kOutputsKept));
    for (const int rank : blame.ranks) {
      if (reports_[rank].is_working) links_[rank].abort();
    }
    return blame;
  }

  bool is_frozen_in_transport(int rank, std::chrono::steady_clock::time_point deadline) {
    WorkerProcess& process = links_[rank].process();
    while (true) {
      process.receive();
      while (const std::optional<std::string> frame = process.take_line()) {
        if (frame->empty()) return false;
        if (is_transport_frame(*frame)) return true;
      }
      if (std::chrono::steady_clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Verdict finish(Blame blame, double seconds) {
    Verdict& verdict = blame.verdict;
    // A rank that skipped or broke off a collective leaves messages that the next one would get.
    const bool is_uneven = has_called_ && !was_judged(verdict) && std::ssize(blame.ranks) < size_;
    is_spent_ = spoils_worker(verdict) || is_uneven || has_kind(Kind::overrun) ||
                has_kind(Kind::error) || has_kind(Kind::unwritten) ||
                std::ranges::any_of(reports_, &RankReport::is_working);
    verdict.seconds = static_cast<double>(static_cast<std::int64_t>(seconds * 1e6)) / 1e6;
    if (verdict.status == Status::fail || is_detailed_) verdict.output = outputs_of(blame.ranks);
    for (WorkerLink& link : links_) {
      link.process().take_output();
      link.take_loaded_files(verdict.loaded_files);
    }
    return std::move(verdict);
  }

  // The first few that differ.
  std::string outputs_of(const std::vector<int>& ranks) {
    std::set<std::string> seen;
    std::vector<std::string> parts;
    for (const int rank : ranks) {
      const std::optional<Verdict>& verdict = reports_[rank].verdict;
      const std::string output = links_[rank].take_output(verdict ? verdict->output : "");
      if (output.empty() || parts.size() == kOutputsKept || !seen.insert(output).second) continue;
      parts.push_back(fmt::format("rank {}:\n{}", rank, output));
    }
    return fmt::format("{}", fmt::join(parts, "\n"));
  }

  const PoolOptions& options_;
  Environment environment_;
  int size_;
  Rendezvous rendezvous_;  // before the workers, so that it ends after them
  std::deque<WorkerLink> links_;
  bool is_spent_ = false;

  // Of the case in hand.
  std::string line_;
  bool is_detailed_ = false;
  bool has_called_ = false;
  std::vector<Task> tasks_;
  std::vector<RankReport> reports_;
};

}  // namespace

std::unique_ptr<WorkerGroup> start_rank_group(const PoolOptions& options, Environment environment,
                                              Launch launch, int ranks) {
  return std::make_unique<RankGroup>(options, std::move(environment), launch, ranks);
}

}  // namespace opsweep
