// The command that times cases.

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "case/case.h"
#include "cli/commands.h"
#include "execute/out_of_memory.h"
#include "known/known_runner.h"
#include "report/result_text.h"
#include "report/table.h"
#include "report/timing_text.h"
#include "store/commit_batch.h"
#include "store/recorded_run.h"
#include "support/hash.h"

namespace opsweep::cli {
namespace {

// What must be known of the cases before the first is timed.
struct Workload {
  std::int64_t cases = 0;
  bool has_collectives = false;
  // It starts from another value than a sweep's, so that `run --resume` never continues a
  // benchmark.
  std::uint64_t digest = hash_text("bench");

  explicit Workload(const Plan& plan) {
    for_each_distinct_case(plan, [&](const std::string& line) {
      ++cases;
      has_collectives |= plan.operators().find(operator_of(line)).signature().has_mesh();
      digest = hash_text(line, digest);
    });
  }
};

Benchmark start_benchmark(const std::vector<std::string>& backends, const Workload& workload,
                          const Options& options) {
  BenchmarkOptions settings = options.benchmark;
  settings.operators = options.operators();
  settings.profile = parse_profile(options.profile);
  const std::vector<KnownRule> rules = read_known_files(options.known_files, options.operators());
  for (const std::string& backend : backends) BackendSpec::parse(backend);  // before any starts
  const auto start = [&](const std::string& backend) -> std::unique_ptr<Runner> {
    PoolOptions pool = options.pool;
    pool.backend = BackendSpec::parse(backend);
    pool.jobs = 1;
    pool.checks_heap = false;
    pool.variables = benchmark_environment(workload.has_collectives);
    return std::make_unique<KnownRunner>(start_workers(std::move(pool)), rules, options.operators(),
                                         backend, settings.profile);
  };
  return {backends, start, settings};
}

}  // namespace

int bench(const Options& options) {
  const Plan plan = make_plan({options.targets}, options);
  if (options.dry_run) return list_cases(plan, options);
  const Workload workload(plan);
  const Row backends = options.reports.backends.empty() ? Row{"cpu"} : options.reports.backends;
  Store store(database_or_default(options), true);
  Benchmark benchmark = start_benchmark(backends, workload, options);

  for (std::size_t i = 0; i < backends.size(); ++i) plan.check_spelling(benchmark.backend(i));

  std::vector<std::int64_t> runs;
  for (std::size_t i = 0; i < backends.size(); ++i) {
    const BackendInfo& backend = benchmark.backend(i);
    runs.push_back(store.add_run({.title = fmt::format("bench {}", fmt::join(options.targets, " ")),
                                  .backend = backend.name,
                                  .backend_version = backend.version,
                                  .profile = std::string(to_string(parse_profile(options.profile))),
                                  .plan = fmt::format("{:016x}", workload.digest),
                                  .cases = workload.cases,
                                  .backend_spec = backends[i],
                                  .plan_cases = workload.cases},
                                 plan.operators()));
    if (options.json) continue;
    print(fmt::format("Run {}: {} cases on {} {}\n", runs.back(), workload.cases,
                      printable(backend.name), printable(backend.version)));
  }

  CommitBatch batch(store);
  std::vector<RunOutcome> outcomes(backends.size());
  const auto keep = [&](std::size_t i, std::int64_t position, const Result& result,
                        bool was_failed) {
    outcomes[i].add(result);
    batch.write([&, i, position, result] { store.add_result(runs[i], position, result); });
    if (options.json) {
      nlohmann::ordered_json object = to_json(result);
      object.update({{"backend", backends[i]}, {"version", benchmark.backend(i).version}});
      batch.report([object] { print_json(object); });
    } else if (was_failed) {
      batch.report([result] { print(format_briefly(result)); });
    }
  };
  std::vector<OutOfMemoryJudge> judges;
  judges.reserve(backends.size());
  for (std::size_t i = 0; i < backends.size(); ++i) judges.emplace_back(std::bind_front(keep, i));

  TimingText text(backends);
  std::int64_t position = 0;
  batch.commit_after([&] {
    for_each_distinct_case(plan, [&](const std::string& line) {
      const std::vector<Verdict> verdicts = benchmark.run(line);
      ++position;
      for (std::size_t i = 0; i < verdicts.size(); ++i) {
        Result result{line, verdicts[i]};
        note_size(line, plan.operators(), result.verdict);
        note_requirement(plan, benchmark.backend(i), result);
        judges[i].add(position, std::move(result));
      }
      if (!options.json) batch.report([row = text.add(line, verdicts)] { print(row); });
      const bool was_timed = std::ranges::any_of(
          verdicts, [](const Verdict& each) { return each.timing.has_value(); });
      was_timed ? batch.commit() : batch.commit_if_due();
    });
    for (OutOfMemoryJudge& judge : judges) judge.finish();
  });
  if (!options.json) {
    print(
        fmt::format("{}\nStored in {}\n", text.summary(), printable(database_or_default(options))));
  }
  int status = kNothingUnexpected;
  for (std::size_t i = 0; i < backends.size(); ++i) {
    status = worse_status(status, exit_status(outcomes[i], backends[i] + ": "));
  }
  return status;
}

}  // namespace opsweep::cli
