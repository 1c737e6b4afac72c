#pragma once

#include <chrono>
#include <functional>
#include <vector>

#include "store/store.h"

namespace opsweep {

/// Gathers writes into few commits, since each commit waits for the disk, and holds back what is
/// to be reported until the writes before it are committed.
class CommitBatch {
 public:
  using Action = std::function<void()>;

  explicit CommitBatch(Store& store) : store_(store) {}

  void write(Action action) { writes_.push_back(std::move(action)); }
  void report(Action action) { reports_.push_back(std::move(action)); }

  /// Call it often, also while no result arrives.
  void commit_if_due();
  void commit();
  /// Runs `work`, and then commits the pending writes even if it throws, as on Ctrl-C.
  void commit_after(const Action& work);

 private:
  Store& store_;
  std::vector<Action> writes_;
  std::vector<Action> reports_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace opsweep
