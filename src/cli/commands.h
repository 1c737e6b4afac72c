#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bench/benchmark.h"
#include "cluster/cluster.h"
#include "experiments/experiments.h"
#include "plan/plan.h"
#include "store/run_outcome.h"
#include "store/store.h"
#include "workers/pool.h"

/// The commands, with their options parsed. Each returns the exit status, or throws Error.
namespace opsweep::cli {

inline constexpr int kNothingUnexpected = 0;
inline constexpr int kFindings = 1;
inline constexpr int kCannotRun = 2;

/// Of `diff`, `support` and `report`; `backends` is also that of `bench`.
struct ReportOptions {
  std::vector<std::string> runs;
  std::vector<std::string> backends;
  std::vector<std::string> fail_on;
  std::vector<std::string> check;
  std::vector<std::string> update;
  std::string format;
  std::string html;
  std::string backend_name;
  bool omits_figures = false;
  bool has_contracts = false;
};

struct Options {
  std::vector<std::string> targets;
  std::vector<std::string> suites;
  std::vector<std::string> overrides;
  std::vector<std::string> known_files;
  std::vector<std::string> operator_files;
  /// Of `verify`.
  std::string problem;
  /// Of `replay`, if it is given a model's trace: see LoadedOperators.
  std::string model_calls;
  /// `verify` reduces its problem to this, and `run` leaves out larger cases.
  std::int64_t max_elements = 0;
  double fuzz_seconds = 0;
  std::uint64_t fuzz_seed = 0;
  std::string backend = "cpu";
  std::string profile = "standard";
  std::string database;
  std::string save_to;
  std::string junit;
  std::string part = "1/1";
  /// As Store::find_run takes it.
  std::int64_t run = 0;
  std::string script;
  std::int64_t max_runs = 1000;
  double max_seconds = 300;
  std::int64_t experiments = kUsualExperiments;
  int repeat = 0;
  bool resume = false;
  bool dry_run = false;
  bool drafts = false;
  bool json = false;
  bool alone = false;
  bool keeps_tensors = false;
  ReportOptions reports;
  BenchmarkOptions benchmark;
  PoolOptions pool;
  cluster::RunnerStarter start_runner = start_workers;

  [[nodiscard]] const Registry& operators() const { return pool.operators; }
};

int run(const Options& options);
int replay_logs(const Options& options);
int replay_model(const Options& options);
/// Becomes the Python process that runs the script.
int trace(const Options& options);
int check(const Options& options);
int bench(const Options& options);
int explain(const Options& options);
int shrink(const Options& options);
int merge(const Options& options);
int compare_runs(const Options& options);
int show_support(const Options& options);
int write_reports(const Options& options);
int list_runs(const Options& options);
int list_ops(const Options& options);
int list_backends(const Options& options);
int list_bundled(const Options& options);

/// Replaces this process with Python, or throws Error.
[[noreturn]] void become_python(std::vector<std::string> words);

/// Under mpirun or srun, the first task runs the command and the others take cases from it.
int share_among_tasks(const Options& options, int (*command)(const Options&));

/// Adds --suite, --set and --repeat to the request.
Plan make_plan(PlanRequest request, const Options& options);
/// What --dry-run does.
int list_cases(const Plan& plan, const Options& options);
/// Also says on standard error what is unjudged, each line after `place`.
int exit_status(const RunOutcome& outcome, std::string_view place = "");
/// That of several runs together. A failure outranks what could not run.
int worse_status(int first, int second);

/// The canonical line of the case that the targets spell, after --set and --repeat.
std::string one_case(const Options& options);

/// The file that `run` and `runs` use.
std::string database_or_default(const Options& options);
/// Opens that file, which must exist.
Store open_store(const Options& options);

/// Writes to standard output at once. Throws Error if that fails.
void print(std::string_view text);
void print_json(const nlohmann::ordered_json& object);

}  // namespace opsweep::cli
