#include "cli/run_options.h"

#include "opsweep/mesh.h"
#include "support/text.h"

namespace opsweep::cli {

void add_format(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "--format",
          [&](const std::string& format) { options.json = lower_case(format) == "json"; },
          "Print text, or one JSON object per line")
      ->check(CLI::IsMember({"text", "json"}, CLI::ignore_case));
}

void add_operator_files(CLI::App& command, Options& options) {
  command
      .add_option("--ops", options.operator_files,
                  "Operators defined in PyTorch, or a trace (repeatable)")
      ->option_text("FILE.py")
      ->allow_extra_args(false);
}

void add_running_options(CLI::App& command, Options& options) {
  command
      .add_option("--backend", options.backend,
                  "The backend to check: one from `opsweep backends`, FILE.so or FILE.py")
      ->option_text("NAME[:DEVICE]");
  command
      .add_option("--profile", options.profile, "How tight the error bounds are (default standard)")
      ->option_text("standard|strict");
  add_operator_files(command, options);
  command
      .add_option_function<std::vector<std::string>>(
          "--arithmetic",
          [&](const auto& names) { options.pool.arithmetic = parse_arithmetic(names); },
          "Widen the bounds for the hardware's arithmetic, such as tf32")
      ->option_text("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  command
      .add_option("--set", options.overrides,
                  "Give a key of the cases these values instead (repeatable)")
      ->option_text("KEY=V1,V2")
      ->allow_extra_args(false);
  command
      .add_option("--known", options.known_files,
                  "Rules of known failures, or bundled:NAME (repeatable)")
      ->option_text("FILE")
      ->allow_extra_args(false);
  command.add_option("--repeat", options.repeat, "Call each case N times; the results must agree")
      ->check(CLI::Range(1, 10'000))
      ->option_text("N");
  command
      .add_option("--timeout", options.pool.timeout_seconds,
                  "The time limit of each case (default 120)")
      ->option_text("SECONDS");
  command.add_option("--reset-command", options.pool.reset_command, "Run this after a hang")
      ->option_text("COMMAND");
  command
      .add_option("--jobs", options.pool.jobs,
                  "Worker processes (default: one per core for cpu, else 1)")
      ->check(CLI::Range(1, 1024))
      ->option_text("N");
  command
      .add_option("--max-ranks", options.pool.max_ranks,
                  "The most processes for a backend that runs one process per rank")
      ->check(CLI::Range(std::int64_t{1}, kMaxMeshRanks))
      ->option_text("N");
}

void add_suite_choice(CLI::App& command, Options& options) {
  command.add_option("--suite", options.suites, "Run only the suites of these names")
      ->option_text("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_fuzzing_options(CLI::App& command, Options& options) {
  command
      .add_option("--fuzz", options.fuzz_seconds, "After the sweep, run random cases for this long")
      ->check(CLI::NonNegativeNumber)
      ->option_text("SECONDS");
  command
      .add_option("--fuzz-seed", options.fuzz_seed, "The seed of those random cases (default 0)")
      ->option_text("N");
}

void add_timing_options(CLI::App& command, Options& options) {
  BenchmarkOptions& benchmark = options.benchmark;
  command
      .add_option("--backend", options.reports.backends,
                  "A backend to time (repeatable; default cpu)")
      ->option_text("NAME[:DEVICE]")
      ->allow_extra_args(false);
  command.add_option("--rounds", benchmark.rounds, "Samples of each backend (default 9)")
      ->check(CLI::Range(1, 10'000))
      ->option_text("N");
  command
      .add_option("--sample-seconds", benchmark.sample_seconds,
                  "The length of each sample (default 0.02)")
      ->check(CLI::Range(0.0, 60.0))
      ->option_text("SECONDS");
  command
      .add_option_function<std::string>(
          "--buffers",
          [&](const std::string& kind) { benchmark.rotates = lower_case(kind) == "rotating"; },
          "The same operands in every call (the default), or copies that no cache holds")
      ->check(CLI::IsMember({"warm", "rotating"}, CLI::ignore_case))
      ->option_text("warm|rotating");
}

void add_storing_options(CLI::App& command, Options& options) {
  command.add_option("--db", options.database, "Store results here (default opsweep.db)")
      ->option_text("FILE");
  command.add_flag("--resume", options.resume, "Continue the last run of the same cases");
  command.add_option("--part", options.part, "Run part I of N; `merge` joins the parts")
      ->option_text("I/N");
  command.add_flag("--dry-run", options.dry_run, "List and count the cases, and run none");
  command.add_flag("--alone", options.alone,
                   "Under mpirun or srun, share no cases with other tasks");
}

void add_experiment_bound(CLI::App& command, Options& options) {
  command
      .add_option("--experiments", options.experiments,
                  "The most cases that test the causes of failures (default " +
                      std::to_string(kUsualExperiments) + "; 0 for none)")
      ->check(CLI::Range(std::int64_t{0}, kMostExperiments))
      ->option_text("N");
}

void add_database(CLI::App& command, Options& options) {
  command.add_option("--db", options.database, "Read this file (default opsweep.db)")
      ->option_text("FILE");
}

void add_run_choice(CLI::App& command, Options& options) {
  add_database(command, options);
  command
      .add_option("--run", options.run, "Use this run (default: the last; -1 is the one before)")
      ->option_text("ID");
}

}  // namespace opsweep::cli
