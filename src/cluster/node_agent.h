#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "cluster/messenger.h"
#include "workers/pool.h"

namespace opsweep::cluster {

/// The task that plans the cases, hands them out and stores their results.
inline constexpr int kLeader = 0;

/// A NodeAgent sends kReady or kRefusal first, and kClosed last. The leader sends kJob or kClose.
enum Tag : std::uint8_t { kReady, kRefusal, kJob, kVerdict, kClose, kClosed };

/// The payload of kReady, which a NodeAgent sends once its backend is open.
struct Greeting {
  BackendInfo backend;
  std::string host;
  /// The command's targets and options that decide which cases run, and how they are judged.
  std::string work;
  int jobs = 1;

  [[nodiscard]] std::string write() const;
  static Greeting read(const std::string& text);
};

std::string write_job(const Job& job, const CaseOptions& options);
std::pair<std::int64_t, Verdict> read_job_verdict(const std::string& text);

/// Runs one task's workers on a separate thread, so that the task keeps answering messages while a
/// worker is busy.
class NodeAgent {
 public:
  NodeAgent(PoolOptions pool, Greeting greeting);
  /// Abandons the jobs, and ends the workers.
  ~NodeAgent();
  NodeAgent(const NodeAgent&) = delete;
  NodeAgent& operator=(const NodeAgent&) = delete;

  /// Queues a job, given the text of a kJob message.
  void add_job(const std::string& text);
  /// Takes the queued messages for the leader. If there are none, waits up to `patience` for one.
  std::vector<Message> take_messages(std::chrono::microseconds patience);

 private:
  void serve(PoolOptions pool, Greeting greeting);
  std::optional<CaseOptions> await_job();
  std::optional<Job> take_job();
  void post(Tag tag, std::string text);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<Job, CaseOptions>> jobs_;
  std::vector<Message> messages_;
  std::atomic<bool> is_closing_ = false;
  std::thread thread_;
};

}  // namespace opsweep::cluster
