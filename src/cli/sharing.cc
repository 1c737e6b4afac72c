#include <fmt/format.h>

#include "cli/commands.h"
#include "cluster/cluster.h"

namespace opsweep::cli {

int share_among_tasks(const Options& options, int (*command)(const Options&)) {
  if (options.alone) return command(options);
  PoolOptions pool = options.pool;
  pool.backend = BackendSpec::parse(options.backend);
  std::string work = fmt::format("{}", fmt::join(options.targets, " "));
  for (const std::string& suite : options.suites) work += " --suite " + suite;
  for (const std::string& axis : options.overrides) work += " --set " + axis;
  work += fmt::format(" --part {} --profile {}", options.part, options.profile);
  return cluster::run_on_all_tasks(pool, "'" + work + "'", [&](const auto& start_runner) {
    Options shared = options;
    shared.start_runner = start_runner;
    return command(shared);
  });
}

}  // namespace opsweep::cli
