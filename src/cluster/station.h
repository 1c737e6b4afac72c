#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "cluster/messenger.h"
#include "sweep/runner.h"

namespace opsweep::cluster {

/// The task that plans the cases, hands them out and stores their results.
inline constexpr int kLeader = 0;

/// A station says `ready` or `refusal` first, and `closed` last. The leader says `job` or `close`.
enum Tag : std::uint8_t { kReady, kRefusal, kJob, kVerdict, kClose, kClosed };

/// What a station says once its backend is open.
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

/// The workers of one task. They are served by a thread of their own, so that the task keeps
/// answering while it waits for a worker.
class Station {
 public:
  Station(PoolOptions pool, Greeting greeting);
  /// Abandons the jobs, and ends the workers.
  ~Station();
  Station(const Station&) = delete;
  Station& operator=(const Station&) = delete;

  /// The text of a `job` message.
  void add_job(const std::string& text);
  /// The messages for the leader. Waits that long if there is none.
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
