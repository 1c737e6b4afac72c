// The commands that compare stored runs, and make documents of them.

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <unordered_set>

#include "cli/commands.h"
#include "opsweep/error.h"
#include "report/diff_text.h"
#include "report/html.h"
#include "report/junit.h"
#include "report/output_file.h"
#include "report/support_document.h"
#include "report/table.h"

namespace opsweep::cli {
namespace {

RunChoice chosen_runs(const Options& options) {
  return {database_or_default(options), options.reports.runs, options.reports.backends};
}

MeasuredSupport measure_support(const std::vector<StoredRun>& runs, const Options& options) {
  MeasuredSupport measured{runs.front().record.backend, runs.front().record.profile};
  if (!options.reports.backend_name.empty()) measured.backend = options.reports.backend_name;
  std::unordered_set<std::string> seen;
  for (const StoredRun& run : runs) {
    const Registry operators = run.operators();
    run.for_each_result([&](const Result& result) {
      options.pool.check_interrupt();
      if (runs.size() == 1 || seen.insert(result.line).second)
        measured.table.add(result, operators);
    });
  }
  return measured;
}

}  // namespace

int compare_runs(const Options& options) {
  std::set<Change> regressions;
  for (const std::string& name : options.reports.fail_on) regressions.insert(parse_change(name));
  const auto [before, after] = runs_to_compare(chosen_runs(options));
  if (regressions.empty()) regressions = usual_regressions(before.record, after.record);
  DiffSummary summary;
  const DiffTotals totals = diff_runs(before, after, regressions, [&](const Difference& each) {
    options.pool.check_interrupt();
    options.json ? print_json(to_json(each)) : summary.add(each);
  });
  if (!options.json) print(summary.text(before, after, totals));
  if (totals.regressions > 0 && totals.common > 0) return kFindings;
  if (!totals.doubt.empty()) throw Error("cannot rule out a regression: " + totals.doubt);
  return kNothingUnexpected;
}

int show_support(const Options& options) {
  const ReportOptions& given = options.reports;
  SupportRequest request{options.targets, std::nullopt, !given.omits_figures, given.has_contracts};
  if (!given.format.empty()) request.format = parse_support_format(given.format);
  const std::vector<StoredRun> runs = runs_of_one_backend(chosen_runs(options));
  const bool is_for_files = !given.check.empty() || !given.update.empty();
  if (!runs.front().is_finished()) {
    const std::string warning = runs.front().name() + " has not finished; --resume continues it";
    if (is_for_files) throw Error(warning);
    fmt::print(stderr, "opsweep: {}\n", printable(warning));
  }
  const MeasuredSupport measured = measure_support(runs, options);
  if (measured.table.operators().empty()) throw Error("no valid case has a result");
  if (!is_for_files) {
    const SupportFormat format = request.format.value_or(SupportFormat::markdown);
    print(format_support(measured, request.patterns,
                         {format, request.has_figures, request.has_contracts}));
  }
  for (const std::string& path : given.update) {
    const bool has_changed = update_support_document(path, measured, request);
    fmt::print(stderr, "{} {}\n", printable(path), has_changed ? "is updated" : "is up to date");
  }
  int status = kNothingUnexpected;
  for (const std::string& path : given.check) {
    const std::optional<std::string> stale = find_stale_line(path, measured, request);
    if (stale) status = kFindings;
    fmt::print(stderr, "{}\n", printable(stale.value_or(path + " is up to date")));
  }
  if (status == kFindings) fmt::print(stderr, "To fix it, put --update in place of --check.\n");
  return status;
}

int write_reports(const Options& options) {
  const std::string& html = options.reports.html;
  if (html.empty() && options.junit.empty()) throw Error("give --html FILE, --junit FILE or both");
  if (!html.empty()) check_is_no_input(html, {options.junit});
  const std::vector<StoredRun> runs = latest_of_each_backend(chosen_runs(options));
  std::vector<std::int64_t> ids;
  std::int64_t cases = 0;
  for (const StoredRun& run : runs) {
    ids.push_back(run.record.id);
    cases += run.record.finished;
  }
  const auto announce = [&](std::string_view format, const std::string& path) {
    if (options.json) {
      print_json({{"file", path}, {"format", format}, {"runs", ids}, {"cases", cases}});
    } else {
      print(fmt::format("Wrote {}, with {} cases of run{} {}\n", printable(path), cases,
                        ids.size() > 1 ? "s" : "", fmt::join(ids, ", ")));
    }
  };
  if (!options.junit.empty()) {
    JUnitFile file(options.junit);
    for (const StoredRun& run : runs) {
      file.start_run(run.record);
      run.for_each_result([&](const Result& result) {
        options.pool.check_interrupt();
        file.add(result);
      });
    }
    announce("junit", options.junit);
  }
  if (!html.empty()) {
    replace_file(html,
                 [&](std::ostream& page) { write_html(page, runs, options.pool.check_interrupt); });
    announce("html", html);
  }
  return kNothingUnexpected;
}

}  // namespace opsweep::cli
