// The command that shrinks a failing case.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "case/case.h"
#include "cli/commands.h"
#include "opsweep/error.h"
#include "report/rerun.h"
#include "report/result_text.h"
#include "report/table.h"
#include "shrink/script.h"
#include "shrink/shrink.h"
#include "support/shell.h"

namespace opsweep::cli {
namespace {

std::string check_command(const std::string& line, const Options& options, Profile profile) {
  std::string command = "opsweep check " + shell_word(line);
  if (options.backend != Options().backend) command += " --backend " + shell_word(options.backend);
  if (profile != Profile::standard) command += fmt::format(" --profile {}", to_string(profile));
  command += judging_options(options.operator_files, options.pool.arithmetic);
  if (options.pool.timeout_seconds != PoolOptions().timeout_seconds) {
    command += fmt::format(" --timeout {}", options.pool.timeout_seconds);
  }
  if (options.pool.max_ranks != 0)
    command += fmt::format(" --max-ranks {}", options.pool.max_ranks);
  if (!options.pool.reset_command.empty()) {
    command += " --reset-command " + shell_word(options.pool.reset_command);
  }
  return command;
}

std::string describe_search(const Shrunk& shrunk) {
  const bool has_moved = shrunk.smallest.line != shrunk.original.line;
  const std::string outcome = has_moved ? "The smallest case that fails in the same way"
                                        : "No smaller case fails in the same way";
  return fmt::format("{}, after {} runs{}:\n\n", outcome, shrunk.runs,
                     shrunk.is_complete ? "" : " of a search that was cut short");
}

}  // namespace

int shrink(const Options& options) {
  const ShrinkOptions limits{parse_profile(options.profile), options.max_runs, options.max_seconds};
  const std::string line = one_case(options);
  PoolOptions pool = options.pool;
  pool.backend = BackendSpec::parse(options.backend);
  if (!options.script.empty()) check_script_is_possible(line, pool);

  const Shrunk shrunk =
      shrink_case(line, options.operators(), [&] { return start_workers(pool); }, limits);
  const Status status = shrunk.smallest.verdict.status;
  if (status != Status::fail) {
    options.json ? print_json(to_json(shrunk.smallest)) : print(format_briefly(shrunk.smallest));
    fmt::print(stderr, "opsweep: the case does not fail, so there is nothing to shrink\n");
    if (status == Status::pass) {
      fmt::print(stderr,
                 "If it failed in a run, give the same --backend and --profile. A fault that needs "
                 "an earlier call may show with warmups=1.\n");
    }
    return status == Status::pass ? kNothingUnexpected : kCannotRun;
  }

  const std::string command = check_command(shrunk.smallest.line, options, limits.profile);
  if (options.json) {
    nlohmann::ordered_json object = to_json(shrunk.smallest);
    object.update({{"original", line},
                   {"runs", shrunk.runs},
                   {"complete", shrunk.is_complete},
                   {"command", command}});
    print_json(object);
  } else {
    print(fmt::format("{}{}\n{}\n", describe_search(shrunk), format_briefly(shrunk.smallest),
                      printable(command)));
  }
  if (!options.script.empty()) {
    write_script(options.script, shrunk.smallest, limits.profile, pool);
    fmt::print(stderr, "Wrote {}, and saw it fail.\n", printable(options.script));
  }
  return kFindings;
}

}  // namespace opsweep::cli
