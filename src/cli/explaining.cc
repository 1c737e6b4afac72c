#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "known/drafts.h"
#include "report/cause_text.h"
#include "report/rerun.h"
#include "report/table.h"

namespace opsweep::cli {
namespace {

std::string describe_outcome(const RunRecord& run) {
  std::string text =
      fmt::format("Run {}: {} of {} cases failed on {} {}, {} profile", run.id, run.failed,
                  run.finished, run.backend, run.backend_version, run.profile);
  if (run.finished < run.cases) text += fmt::format("; {} have not run", run.cases - run.finished);
  return printable(text) + '\n';
}

}  // namespace

int explain(const Options& options) {
  if (options.drafts && options.json)
    throw Error("--draft writes TOML, so leave out --format json");
  const Store store = open_store(options);
  const RunRecord run = store.find_run(options.run);
  const std::vector<Cause> causes = find_causes(store, run.id, options.pool.check_interrupt);
  if (options.drafts) {
    print(draft_known_rules(store, run, causes));
  } else if (options.json) {
    for (const Cause& cause : causes) print_json(to_json(cause));
  } else if (causes.empty()) {
    print(describe_outcome(run) + "There is nothing to explain.\n");
  } else {
    print(describe_outcome(run) +
          format_causes(causes, causes.size(), options_to_rerun(store, run)) +
          format_glossary(causes));
  }
  return kNothingUnexpected;
}

}  // namespace opsweep::cli
