#include "cli/report_options.h"

namespace opsweep::cli {
namespace {

CLI::Option* add_repeatable(CLI::App& command, const char* name, const char* value,
                            std::vector<std::string>& values, const char* summary) {
  return command.add_option(name, values, summary)->option_text(value)->allow_extra_args(false);
}

}  // namespace

void add_diff_options(CLI::App& command, Options& options) {
  ReportOptions& given = options.reports;
  command.add_option("RUN", given.runs,
                     "The old run, then the new: an id, a backend or FILE.db[:ID] (default: the "
                     "last two)");
  add_repeatable(command, "--backend", "NAME", given.backends,
                 "Compare its last two runs; given twice, each one's last");
  add_repeatable(command, "--fail-on", "A,B", given.fail_on, "The changes that are regressions")
      ->delimiter(',');
}

void add_support_options(CLI::App& command, Options& options) {
  ReportOptions& given = options.reports;
  command.remove_option(command.get_option("--format"));
  command.add_option("OP", options.targets, "Operators or patterns (default: all with results)");
  command.add_option("--format", given.format, "markdown (the default), rst, csv or json")
      ->option_text("NAME");
  add_repeatable(command, "--backend", "NAME", given.backends,
                 "The backend to show (default: that of the last run)");
  add_repeatable(command, "--run", "RUN", given.runs, "Use only this run (repeatable)");
  add_repeatable(command, "--check", "FILE", given.check, "Exit with 1 if this is out of date");
  add_repeatable(command, "--update", "FILE", given.update, "Write the tables into this document");
  command.add_option("--name", given.backend_name, "What the tables call the backend")
      ->option_text("TEXT");
  command.add_flag("--contracts", given.has_contracts, "Show each operator's operands too");
  command.add_flag("--no-figures", given.omits_figures, "Leave out counts and errors");
}

void add_report_options(CLI::App& command, Options& options) {
  ReportOptions& given = options.reports;
  command.add_option("--html", given.html, "Write one page that needs no other file")
      ->option_text("FILE");
  add_repeatable(command, "--backend", "NAME", given.backends, "Show only this backend's last run");
  add_repeatable(command, "--run", "RUN", given.runs,
                 "Show this run (repeatable) (default: each backend's last)");
}

void add_junit_option(CLI::App& command, Options& options) {
  command.add_option("--junit", options.junit, "Write JUnit XML, for a CI system")
      ->option_text("FILE");
}

}  // namespace opsweep::cli
