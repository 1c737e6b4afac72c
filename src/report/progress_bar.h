#pragma once

#include <chrono>
#include <cstdint>

namespace opsweep {

/// One line on standard error that is redrawn in place. It is silent unless that is a terminal.
class ProgressBar {
 public:
  /// `done_before` cases took no time, since an earlier process ran them.
  ProgressBar(std::int64_t total, std::int64_t done_before);
  ~ProgressBar() { clear(); }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void show(std::int64_t done, std::int64_t failed);
  /// Call this before printing anything else.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  std::int64_t total_;
  std::int64_t done_before_;
  bool is_terminal_;
  bool is_drawn_ = false;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_at_;
};

}  // namespace opsweep
