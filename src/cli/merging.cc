#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "report/table.h"
#include "store/merge.h"

namespace opsweep::cli {

int merge(const Options& options) {
  const std::string target = database_or_default(options);
  int status = kNothingUnexpected;
  for (const auto& [run, parts, gaps, was_there, outcome] :
       merge_databases(options.targets, target)) {
    Row unjudged;
    for (const Unjudged& each : outcome.unjudged()) unjudged.push_back(each.text);
    if (options.json) {
      print_json({{"id", run.id},
                  {"title", run.title},
                  {"backend", run.backend},
                  {"parts", parts},
                  {"cases", run.cases},
                  {"finished", run.finished},
                  {"passed", run.passed},
                  {"failed", run.failed},
                  {"gaps", gaps},
                  {"unjudged", unjudged}});
    } else {
      print(printable(fmt::format("Run {} in {}: {} of {} cases of {} on {} {}; {} failed", run.id,
                                  target, run.finished, run.cases, run.title, run.backend,
                                  run.backend_version, run.failed)) +
            '\n');
    }
    if (was_there) {
      fmt::print(stderr, "opsweep: these results were there already; `--run {}` names them\n",
                 run.id);
    }
    for (const std::string& gap : gaps) {
      fmt::print(stderr, "opsweep: run {}: {}\n", run.id, printable(gap));
      status = kFindings;
    }
    status = worse_status(status, exit_status(outcome, fmt::format("run {}: ", run.id)));
  }
  return status;
}

}  // namespace opsweep::cli
