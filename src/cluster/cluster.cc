#include "cluster/cluster.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "cluster/launch.h"
#include "cluster/node_agent.h"
#include "opsweep/error.h"

namespace opsweep::cluster {
namespace {

using std::chrono::microseconds;

// Messages are polled with backoff, since a blocking MPI call would spin and occupy a core.
constexpr microseconds kShortestPause(100);
constexpr microseconds kLongestPause(4000);
// Cases in flight per worker: the one running, and two queued to hide the round-trip latency.
constexpr int kCasesInHand = 3;
constexpr std::chrono::seconds kClosingTime(15);

// This process, as one of the launcher's tasks. It relays messages between its NodeAgent and the
// leader, and may itself be the leader.
class Task {
 public:
  Task(std::unique_ptr<Messenger> messenger, std::string work)
      : messenger_(std::move(messenger)), work_(std::move(work)) {}

  [[nodiscard]] const Membership& membership() const { return messenger_->membership(); }
  [[nodiscard]] bool is_open() const { return agent_.has_value(); }
  void send(int task, Tag tag, std::string text = {}) {
    messenger_->send({task, tag, std::move(text)});
  }

  void open(const PoolOptions& pool) {
    agent_.emplace(pool, Greeting{.host = membership().host, .work = work_, .jobs = pool.jobs});
  }

  // Polls once: relays pending messages, or pauses if there are none. Returns the received message
  // if it is for the leader.
  std::optional<Message> step() {
    std::optional<Message> message = messenger_->receive();
    pause_ = message ? microseconds(0) : std::clamp(2 * pause_, kShortestPause, kLongestPause);
    if (!agent_) std::this_thread::sleep_for(pause_);
    for (Message& ours : agent_ ? agent_->take_messages(pause_) : std::vector<Message>()) {
      messenger_->send(std::move(ours));
      pause_ = {};
    }
    if (!message || (message->tag != kJob && message->tag != kClose)) return message;
    if (message->tag == kJob) {
      agent_->add_job(message->text);
    } else {
      agent_.reset();
      send(kLeader, kClosed);
    }
    return std::nullopt;
  }

  // Called by the leader to close every task. If one does not answer in time, the launcher is left
  // to kill them all.
  void dismiss_all() {
    for (int task = 0; task < membership().tasks; ++task) send(task, kClose);
    const auto deadline = std::chrono::steady_clock::now() + kClosingTime;
    for (int open = membership().tasks; open > 0;) {
      if (std::chrono::steady_clock::now() > deadline) return;
      if (const auto message = step(); message && message->tag == kClosed) --open;
    }
    close();
  }

  void close() { messenger_->close(); }

 private:
  std::unique_ptr<Messenger> messenger_;
  std::string work_;
  std::optional<NodeAgent> agent_;
  microseconds pause_{};
};

class ClusterRunner final : public Runner {
 public:
  ClusterRunner(Task& task, const PoolOptions& pool)
      : task_(task), check_interrupt_(pool.check_interrupt), greetings_(task.membership().tasks) {
    task_.open(pool);
    for (std::size_t ready = 0; ready < greetings_.size(); ++ready) {
      const Message message = await_message();
      greetings_.at(message.task) = Greeting::read(message.text);
    }
    for (int other = 1; other < std::ssize(greetings_); ++other) check_agreement(other);
  }

  [[nodiscard]] const BackendInfo& backend() const override { return greetings_[kLeader].backend; }

  void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) override {
    std::map<std::int64_t, Job> in_hand;
    const auto hand_to = [&](int task) {
      if (std::optional<Job> job = next()) {
        task_.send(task, kJob, write_job(*job, options));
        in_hand.emplace(job->id, *job);
      }
    };
    // In rounds, so that every worker has one case before any has two.
    for (int round = 0; round < kCasesInHand; ++round) {
      for (int task = 0; task < std::ssize(greetings_); ++task) {
        for (int worker = 0; worker < greetings_[task].jobs; ++worker) hand_to(task);
      }
    }
    while (!in_hand.empty()) {
      const Message message = await_message(options.while_waiting);
      hand_to(message.task);
      auto [id, verdict] = read_job_verdict(message.text);
      if (verdict.status == Status::fail) {
        verdict.output = fmt::format("{}{}(ran in {})", verdict.output,
                                     verdict.output.empty() ? "" : "\n", name(message.task));
      }
      done(in_hand.at(id), std::move(verdict));
      in_hand.erase(id);
    }
  }

 private:
  [[nodiscard]] std::string name(int task) const {
    return fmt::format("task {} on {}", task, greetings_[task].host);
  }

  Message await_message(const std::function<void()>& while_waiting = [] {}) {
    while (true) {
      check_interrupt_();
      while_waiting();
      std::optional<Message> message = task_.step();
      if (!message) continue;
      if (message->tag != kRefusal) return std::move(*message);
      throw Error(fmt::format("task {} {}", message->task, message->text));
    }
  }

  void check_agreement(int task) const {
    const Greeting& ours = greetings_[kLeader];
    const Greeting& theirs = greetings_[task];
    if (theirs.work != ours.work) {
      throw Error(
          fmt::format("tasks share one run, but {} was given {} and {} was given {}. With "
                      "--alone, each runs by itself.",
                      name(kLeader), ours.work, name(task), theirs.work));
    }
    if (theirs.backend.name != backend().name || theirs.backend.version != backend().version) {
      throw Error(fmt::format("{} has the backend {} {}, but {} has {} {}", name(kLeader),
                              backend().name, backend().version, name(task), theirs.backend.name,
                              theirs.backend.version));
    }
  }

  Task& task_;
  std::function<void()> check_interrupt_;
  std::vector<Greeting> greetings_;
};

}  // namespace

int run_on_all_tasks(const PoolOptions& pool, const std::string& work,
                     const std::function<int(const RunnerStarter&)>& command) {
  std::unique_ptr<Messenger> messenger = join_launched_tasks();
  if (!messenger) return command(start_workers);

  Task task(std::move(messenger), work);
  const auto for_one_task = [&](PoolOptions options) {
    options.jobs = std::max(options.jobs, 1);
    options.processors = share_of_processors(task.membership());
    return options;
  };
  if (task.membership().task != kLeader) {
    for (task.open(for_one_task(pool)); task.is_open(); task.step()) pool.check_interrupt();
    task.close();
    return 0;
  }
  int status = 0;
  try {
    status = command([&](PoolOptions given) {
      return std::make_unique<ClusterRunner>(task, for_one_task(std::move(given)));
    });
  } catch (const std::exception&) {
    task.dismiss_all();
    throw;
  }
  task.dismiss_all();
  return status;
}

}  // namespace opsweep::cluster
