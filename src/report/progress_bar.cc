#include "report/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "report/colour.h"

namespace opsweep {
namespace {

constexpr std::int64_t kWidth = 24;
constexpr std::chrono::milliseconds kRedrawPeriod{100};

}  // namespace

ProgressBar::ProgressBar(std::int64_t total, std::int64_t done_before)
    : total_(total), done_before_(done_before), is_terminal_(is_live_terminal(STDERR_FILENO)) {}

void ProgressBar::show(std::int64_t done, std::int64_t failed) {
  const Clock::time_point now = Clock::now();
  if (!is_terminal_ || (is_drawn_ && now - drawn_at_ < kRedrawPeriod)) return;
  total_ = std::max(total_, done);  // `--fuzz` adds cases
  const std::string filled(kWidth * done / std::max<std::int64_t>(total_, 1), '#');
  std::string line =
      fmt::format("\r[{:<{}}] {}/{}, {} failed", filled, kWidth, done, total_, failed);
  if (done > done_before_ && done < total_) {
    const auto left = (now - start_) / (done - done_before_) * (total_ - done);
    line += fmt::format(", {} s left", std::chrono::ceil<std::chrono::seconds>(left).count());
  }
  std::fputs((line + "\x1b[K").c_str(), stderr);
  is_drawn_ = true;
  drawn_at_ = now;
}

void ProgressBar::clear() {
  if (std::exchange(is_drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace opsweep
