// The command that times cases.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "report/table.h"
#include "report/tally.h"
#include "report/timing_text.h"
#include "store/recorded_run.h"
#include "support/hash.h"
#include "sweep/case.h"
#include "triage/known_runner.h"

namespace opsweep::cli {
namespace {

// What must be known of the cases before the first is timed.
struct Programme {
  std::int64_t cases = 0;
  bool has_collectives = false;
  // It starts from another value than a sweep's, so that `run --resume` never continues a
  // benchmark.
  std::uint64_t digest = hash_text("bench");

  explicit Programme(const Plan& plan) {
    for_each_distinct_case(plan, [&](const std::string& line) {
      ++cases;
      has_collectives |= find_signature(operator_of(line)).is_collective;
      digest = hash_text(line, digest);
    });
  }
};

Contest start_contest(const std::vector<std::string>& backends, const Programme& programme,
                      const Options& options) {
  ContestOptions settings = options.contest;
  settings.profile = parse_profile(options.profile);
  const std::vector<KnownRule> rules = read_known_files(options.known_files);
  for (const std::string& backend : backends) BackendSpec::parse(backend);  // before any starts
  const auto start = [&](const std::string& backend) -> std::unique_ptr<Runner> {
    PoolOptions pool = options.pool;
    pool.backend = BackendSpec::parse(backend);
    pool.jobs = 1;
    pool.variables = benchmark_environment(programme.has_collectives);
    return std::make_unique<KnownRunner>(start_workers(std::move(pool)), rules, backend,
                                         settings.profile);
  };
  return {backends, start, settings};
}

}  // namespace

int bench(const Options& options) {
  const Plan plan = make_plan({options.targets}, options);
  if (options.dry_run) return list_cases(plan, options);
  const Programme programme(plan);
  const Row backends = options.reports.backends.empty() ? Row{"cpu"} : options.reports.backends;
  Store store(database_or_default(options), true);
  Contest contest = start_contest(backends, programme, options);

  std::vector<std::int64_t> runs;
  for (std::size_t i = 0; i < backends.size(); ++i) {
    const BackendInfo& backend = contest.backend(i);
    runs.push_back(store.add_run({.title = fmt::format("bench {}", fmt::join(options.targets, " ")),
                                  .backend = backend.name,
                                  .backend_version = backend.version,
                                  .profile = std::string(to_string(parse_profile(options.profile))),
                                  .plan = fmt::format("{:016x}", programme.digest),
                                  .cases = programme.cases,
                                  .backend_spec = backends[i],
                                  .plan_cases = programme.cases}));
    if (options.json) continue;
    print(fmt::format("Run {}: {} cases on {} {}\n", runs.back(), programme.cases,
                      printable(backend.name), printable(backend.version)));
  }

  TimingText text(backends);
  Tally tally;
  std::int64_t position = 0;
  for_each_distinct_case(plan, [&](const std::string& line) {
    const std::vector<Verdict> verdicts = contest.run(line);
    ++position;
    for (std::size_t i = 0; i < verdicts.size(); ++i) {
      const Result result{line, verdicts[i]};
      store.add_result(runs[i], position, result);
      tally.add(result);
      if (!options.json) continue;
      nlohmann::ordered_json object = to_json(result);
      object.update({{"backend", backends[i]}, {"version", contest.backend(i).version}});
      print_json(object);
    }
    if (!options.json) print(text.add(line, verdicts));
  });
  if (!options.json) {
    print(
        fmt::format("{}\nStored in {}\n", text.summary(), printable(database_or_default(options))));
  }
  return exit_status(tally);
}

}  // namespace opsweep::cli
