#pragma once

#include <optional>
#include <string>

namespace opsweep::cluster {

struct Message {
  /// The sender of a received message, or the destination of one being sent.
  int task = 0;
  int tag = 0;
  std::string text;
};

struct Membership {
  int task = 0;
  int tasks = 1;
  /// Among the tasks on this host.
  int local_task = 0;
  int local_tasks = 1;
  std::string host;
};

/// Messaging among the tasks that a launcher started together. opsweep-cluster.so implements it on
/// MPI, so that nothing else needs MPI. Messages from one task to another arrive in order. `send`
/// and `receive` do not block.
class Messenger {
 public:
  Messenger() = default;
  virtual ~Messenger() = default;
  Messenger(const Messenger&) = delete;
  Messenger& operator=(const Messenger&) = delete;

  [[nodiscard]] virtual const Membership& membership() const = 0;
  virtual void send(Message message) = 0;
  virtual std::optional<Message> receive() = 0;
  /// Blocks until every task has called it. If a task exits without calling it, the launcher kills
  /// them all.
  virtual void close() = 0;
};

/// Joins the other tasks. The caller owns the result.
extern "C" __attribute__((visibility("default"))) Messenger* opsweep_open_messenger();

}  // namespace opsweep::cluster
