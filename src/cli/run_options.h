#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

/// The options that say which cases to run, on what, and where their results lie.
namespace opsweep::cli {

void add_format(CLI::App& command, Options& options);
void add_operator_files(CLI::App& command, Options& options);
void add_running_options(CLI::App& command, Options& options);
void add_suite_choice(CLI::App& command, Options& options);
void add_fuzzing_options(CLI::App& command, Options& options);
void add_timing_options(CLI::App& command, Options& options);
void add_storing_options(CLI::App& command, Options& options);
void add_experiment_bound(CLI::App& command, Options& options);
void add_database(CLI::App& command, Options& options);
void add_run_choice(CLI::App& command, Options& options);

}  // namespace opsweep::cli
