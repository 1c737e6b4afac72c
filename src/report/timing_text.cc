#include "report/timing_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "report/table.h"

namespace opsweep {
namespace {

// Significant digits, so that no positive value shows as zero.
std::string three_digits(double value) {
  if (value > 0 && value < 0.09995) return fmt::format("{:#.3g}", value);
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string remark_on(const Verdict& verdict) {
  std::string status(to_string(verdict.status));
  if (verdict.kind) {
    status = fmt::format("{} ({})", verdict.status == Status::known ? "WRONG, known" : "WRONG",
                         to_string(*verdict.kind));
  }
  if (verdict.timing && verdict.timing->maps_pages) status += ", but takes page faults";
  if (verdict.timing && verdict.status != Status::inconclusive) return status;
  return verdict.reason.empty() ? status : status + ": " + verdict.reason;
}

}  // namespace

std::string format_seconds(double seconds) {
  if (seconds < 0.9995e-3) return three_digits(seconds * 1e6) + " us";
  return seconds < 0.9995 ? three_digits(seconds * 1e3) + " ms" : three_digits(seconds) + " s";
}

TimingText::TimingText(std::vector<std::string> backends)
    : backends_(std::move(backends)), ratios_(backends_.size()) {}

std::string TimingText::add(const std::string& line, const std::vector<Verdict>& verdicts) {
  const Verdict& first = verdicts.front();
  std::vector<Row> rows;
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const Verdict& verdict = verdicts[i];
    Row& row =
        rows.emplace_back(Row{"  " + backends_[i], "-", "-", "-", "-", "-", remark_on(verdict)});
    if (!verdict.timing || !verdict.call_seconds) continue;
    const double seconds = *verdict.call_seconds;
    const Timing& timing = *verdict.timing;
    row[1] = three_digits(seconds * 1e6);
    row[2] = percent(timing.spread);
    row[3] = three_digits(static_cast<double>(timing.bytes) / seconds / 1e9);
    if (timing.ceiling_seconds) row[4] = percent(*timing.ceiling_seconds / seconds);
    if (!first.call_seconds) continue;
    row[5] = three_digits(seconds / *first.call_seconds);
    if (is_pass(first.status) && is_pass(verdict.status)) {
      ratios_[i].push_back(seconds / *first.call_seconds);
    }
  }
  Row header{"  backend", "us/call", "spread", "GB/s", "of ceiling", "relative", "result"};
  const auto has_flops = [](const Verdict& each) {
    return each.timing && each.call_seconds && each.timing->flops > 0;
  };
  if (std::ranges::any_of(verdicts, has_flops)) {
    constexpr int kAfterBytes = 4;
    header.insert(header.begin() + kAfterBytes, "GFLOP/s");
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Verdict& each = verdicts[i];
      const double rate =
          has_flops(each) ? each.timing.value().flops / each.call_seconds.value() : 0;
      rows[i].insert(rows[i].begin() + kAfterBytes, rate > 0 ? three_digits(rate / 1e9) : "-");
    }
  }
  return fmt::format("\n{}\n{}", printable(line), format_table(header, rows));
}

std::string TimingText::summary() const {
  std::vector<Row> rows;
  for (std::size_t i = 1; i < backends_.size(); ++i) {
    const std::vector<double>& ratios = ratios_[i];
    Row& row = rows.emplace_back(Row{"  " + backends_[i], std::to_string(ratios.size())});
    double logarithms = 0;
    for (const double ratio : ratios) logarithms += std::log(ratio);
    if (!ratios.empty()) {
      const auto [least, most] = std::ranges::minmax(ratios);
      const double mean = std::exp(logarithms / static_cast<double>(ratios.size()));
      row.insert(row.end(), {three_digits(mean), three_digits(least), three_digits(most)});
    }
    row.resize(5, "-");
  }
  if (rows.empty()) return {};
  return fmt::format("\nTime relative to {}, where both pass:\n{}", printable(backends_.front()),
                     format_table({"  backend", "cases", "geometric mean", "least", "most"}, rows));
}

}  // namespace opsweep
