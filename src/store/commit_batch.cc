#include "store/commit_batch.h"

#include <algorithm>
#include <utility>

namespace opsweep {
namespace {

using Duration = std::chrono::steady_clock::duration;

// The pause between commits is this many times the duration of the last one, within these limits.
// So a slow disk delays the reports, but barely slows the run.
constexpr int kPausePerCommit = 50;
constexpr Duration kLeastCommitPause = std::chrono::milliseconds(100);
constexpr Duration kMostCommitPause = std::chrono::seconds(1);

}  // namespace

void CommitBatch::commit_if_due() {
  if (writes_.empty() || std::chrono::steady_clock::now() >= due_) commit();
}

void CommitBatch::commit() {
  // If the commit fails, these are never reported.
  const std::vector<Action> reports = std::exchange(reports_, {});
  if (const std::vector<Action> writes = std::exchange(writes_, {}); !writes.empty()) {
    const auto start = std::chrono::steady_clock::now();
    store_.write_together([&] {
      for (const Action& write : writes) write();
    });
    const auto end = std::chrono::steady_clock::now();
    due_ = end + std::clamp(kPausePerCommit * (end - start), kLeastCommitPause, kMostCommitPause);
  }
  for (const Action& report : reports) report();
}

void CommitBatch::commit_after(const Action& work) {
  try {
    work();
  } catch (...) {
    commit();
    throw;
  }
  commit();
}

}  // namespace opsweep
