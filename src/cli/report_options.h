#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

/// The options that say which stored runs to show, and how.
namespace opsweep::cli {

void add_diff_options(CLI::App& command, Options& options);
/// Replaces the usual `--format`.
void add_support_options(CLI::App& command, Options& options);
void add_report_options(CLI::App& command, Options& options);
void add_junit_option(CLI::App& command, Options& options);

}  // namespace opsweep::cli
