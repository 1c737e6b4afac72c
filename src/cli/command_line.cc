#include "cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "cli/commands.h"
#include "cli/report_options.h"
#include "cli/run_options.h"
#include "replay/model_trace.h"
#include "report/table.h"
#include "store/chosen_runs.h"
#include "support/text.h"

namespace opsweep::cli {
namespace {

volatile std::sig_atomic_t stop_signal = 0;

// Not a std::exception, so that nothing on the way mistakes it for a failure.
struct Stop {
  int signal;
};

void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND);  // a second one ends the process at once
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // Inherited from some parents, ignoring this would discard the workers' exit statuses.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

void check_interrupt() {
  if (stop_signal != 0) throw Stop{stop_signal};
}

using Command = int (*)(const Options&);

template <Command kCommand>
int on_all_tasks(const Options& options) {
  return share_among_tasks(options, kCommand);
}

int replay_files(const Options& options) {
  return options.model_calls.empty() ? replay_logs(options) : replay_model(options);
}

void define_commands(CLI::App& app, Options& options, Command& chosen) {
  const auto add = [&](const char* name, const char* summary, Command command,
                       const char* example) -> CLI::App& {
    CLI::App& subcommand = *app.add_subcommand(name, summary);
    subcommand.callback([&chosen, command] { chosen = command; });
    subcommand.footer(fmt::format("Example:\n  opsweep {} {}", name, example));
    add_format(subcommand, options);
    return subcommand;
  };

  CLI::App& sweep = add("run", "Run sweep files, or operators' default sweeps", on_all_tasks<run>,
                        "'*_bw' --backend torch --set dtype=bf16,f32");
  sweep
      .add_option("FILE.toml|OP", options.targets,
                  "Sweep files, bundled:NAME, operators or patterns")
      ->required();
  add_running_options(sweep, options);
  add_suite_choice(sweep, options);
  add_fuzzing_options(sweep, options);
  sweep
      .add_option("--max-elements", options.max_elements,
                  "Leave out default cases that have a tensor of more elements")
      ->check(CLI::PositiveNumber)
      ->option_text("N");
  add_storing_options(sweep, options);

  CLI::App& pair = add("verify", "Check a benchmark's solution against its problem",
                       on_all_tasks<run>, "level1/23_Softmax.py mine.py --max-elements 1000000");
  pair.add_option("PROBLEM", options.problem,
                  "A KernelBench file, or a FlashInfer-Bench or SOL-ExecBench definition")
      ->required();
  add_running_options(pair, options);
  add_suite_choice(pair, options);
  add_fuzzing_options(pair, options);
  add_storing_options(pair, options);
  for (const char* name : {"--backend", "--ops"}) pair.remove_option(pair.get_option(name));
  pair.add_option("SOLUTION[:DEVICE]", options.backend, "Its solution")->required();
  pair.add_option("--max-elements", options.max_elements, "Reduce sizes until no input is larger")
      ->check(CLI::PositiveNumber)
      ->option_text("N");

  CLI::App& model = add("trace", "Run a PyTorch script, and write its distinct calls for replay",
                        trace, "train.py --output model.trace -- my.toml");
  model.add_option("SCRIPT.py", options.script, "The script")->required();
  model.add_option("ARGUMENT", options.targets, "Its arguments, after --");
  model.add_option("--output", options.save_to, "Write the trace here")
      ->required()
      ->option_text("FILE");
  model.add_flag("--keep-tensors", options.keeps_tensors,
                 "Save each distinct call's inputs too, in FILE.tensors");

  CLI::App& logs = add("replay", "Run the cases in a trace, in vendors' logs or in case lines",
                       on_all_tasks<replay_files>, "training.log --backend torch");
  logs.add_option("FILE", options.targets, "Files to read; - is standard input")->required();
  add_running_options(logs, options);
  add_storing_options(logs, options);

  CLI::App& one = add("check", "Run one case and show its worst elements", check,
                      "'elu_bw shape=2x64x96 dtype=bf16 layout=tile alpha=1.5'");
  one.add_option("CASE", options.targets, "An operator, then key=value; x.input=FILE.npy reads x")
      ->required();
  add_running_options(one, options);
  one.add_option("--save", options.save_to, "Save inputs, results and references as .npy files")
      ->option_text("FOLDER");
  one.add_option("--db", options.database, "Store the result here")->option_text("FILE");

  CLI::App& timing =
      add("bench", "Check cases, then time them on backends side by side", bench,
          "'elu_bw shape=512x512' --backend cpu --backend torch --set dtype=f32,bf16");
  timing
      .add_option("CASE|FILE.toml|OP", options.targets, "Case lines, or anything that `run` takes")
      ->required();
  add_running_options(timing, options);
  add_suite_choice(timing, options);
  add_storing_options(timing, options);
  for (const char* name : {"--backend", "--jobs", "--resume", "--part", "--alone"}) {
    timing.remove_option(timing.get_option(name));
  }
  add_timing_options(timing, options);

  CLI::App& causes =
      add("explain", "Group a run's failures into causes", explain, "--db nightly.db");
  add_run_choice(causes, options);
  causes.add_flag("--draft", options.drafts, "Print rules for --known, to be reviewed");

  CLI::App& smaller = add("shrink", "Find the smallest case that fails in the same way", shrink,
                          "'asinh_bw dtype=f16 input=patterns' --backend torch --script bug.py");
  smaller.add_option("CASE", options.targets, "A case that fails")->required();
  add_running_options(smaller, options);
  smaller.remove_option(smaller.get_option("--known"));
  smaller
      .add_option("--script", options.script,
                  "For a backend in Python: write a script that shows the failure")
      ->option_text("FILE.py");
  smaller
      .add_option("--max-runs", options.max_runs,
                  "End the search after this many cases (default 1000)")
      ->option_text("N");
  smaller
      .add_option("--max-seconds", options.max_seconds,
                  "End the search after this long (default 300)")
      ->option_text("SECONDS");

  CLI::App& joining =
      add("merge", "Join the databases of a run's parts", merge, "part-*.db --db nightly.db");
  joining.add_option("FILE", options.targets, "Databases to read")->required();
  joining.add_option("--db", options.database, "Store the joined runs here (default opsweep.db)")
      ->option_text("FILE");

  CLI::App& changes = add("diff", "Show what changed between two runs or two backends",
                          compare_runs, "main.db branch.db");
  add_diff_options(changes, options);
  add_database(changes, options);

  CLI::App& tables = add("support", "Print each operator's measured support table", show_support,
                         "'*_bw' --backend torch --format rst");
  add_support_options(tables, options);
  add_database(tables, options);

  CLI::App& documents = add("report", "Write stored runs as one HTML page, or as JUnit XML",
                            write_reports, "--html report.html");
  add_report_options(documents, options);
  for (CLI::App* command : {&sweep, &pair, &logs, &one, &documents})
    add_junit_option(*command, options);
  add_database(documents, options);
  for (CLI::App* command : {&sweep, &pair, &logs}) add_experiment_bound(*command, options);

  add_database(add("runs", "List the stored runs", list_runs, "--db nightly.db"), options);
  CLI::App& listing = add("ops", "List the operators", list_ops, "'add*'");
  listing.add_option("PATTERN", options.targets, "List only these");
  add_operator_files(listing, options);
  add("bundled", "List the bundled sweeps and rules, or print one to edit", list_bundled,
      "sharded_backward > mine.toml")
      .add_option("NAME", options.targets, "Print this one")
      ->expected(0, 1);
  CLI::App& backends =
      add("backends", "List the backends, and why one cannot run here", list_backends, "./mine.so");
  backends.add_option("BACKEND", options.targets, "Describe these instead");
  add_operator_files(backends, options);
}

// CLI11 would say only that a mistyped command or option was not expected.
void check_spelling(const CLI::App& app, const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments[0].starts_with('-')) return;
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (std::ranges::count(names, arguments[0]) == 0) {
    throw Error(unknown_name("command", arguments[0], names));
  }
  names.clear();
  for (const CLI::Option* option : app.get_subcommand(arguments[0])->get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  for (const std::string& argument : arguments) {
    if (argument == "--") return;
    const std::string name = argument.substr(0, argument.find('='));
    if (name.starts_with("--") && std::ranges::count(names, name) == 0) {
      throw Error(unknown_name("option", name, names));
    }
  }
}

// `verify PROBLEM SOLUTION` is `run` on the problem's operator, with the solution for a backend.
// A trace that is replayed defines operators too.
void load_operators(Options& options, const OperatorLoader& load, bool is_replay) {
  if (!options.problem.empty()) options.operator_files = {options.problem};
  const bool has_trace = is_replay && std::ranges::any_of(options.targets, replay::is_model_trace);
  if (has_trace) {
    if (options.targets.size() > 1) throw Error("a trace is replayed alone, with no other file");
    std::erase(options.operator_files, options.targets[0]);
    options.operator_files.push_back(options.targets[0]);
  }
  for (const std::string& path : options.operator_files) {
    const LoadedOperators loaded = load({path, options.overrides, options.max_elements});
    if (has_trace) options.model_calls = loaded.model_calls;
    for (const auto& op : loaded.operators) {
      if (std::ranges::count(options.operators().added(), op->name(), &Operator::name) > 0) {
        throw Error(fmt::format("{} defines {} a second time", path, op->name()));
      }
      options.pool.operators.restore(op);
      if (!options.problem.empty()) options.targets.push_back(op->name());
    }
  }
}

int parse_and_run(const std::vector<std::string>& arguments, const WorkerCommands& workers,
                  const OperatorLoader& load) {
  Options options{.pool = {.commands = workers, .check_interrupt = check_interrupt}};
  Command chosen = nullptr;
  CLI::App app("Tells whether a tensor kernel is right, and where it is wrong.", "opsweep");
  app.set_version_flag("--version", "opsweep " OPSWEEP_VERSION);
  app.require_subcommand(0, 1);
  define_commands(app, options, chosen);
  app.footer(
      "Exit status:\n  0  nothing unexpected happened\n  1  a case failed, `diff` found a "
      "regression, or `support --check` a difference\n  2  the input is bad, no case could run, or "
      "a required operator was not judged");
  check_spelling(app, arguments);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }
  load_operators(options, load, app.got_subcommand("replay"));
  if (chosen != nullptr) return chosen(options);
  std::fputs(app.help().c_str(), stderr);
  return kCannotRun;
}

}  // namespace

std::string database_or_default(const Options& options) {
  return options.database.empty() ? "opsweep.db" : options.database;
}

Store open_store(const Options& options) {
  const std::string path = database_or_default(options);
  check_database_exists(path);
  return {path, false};
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return;
  }
  if (errno == EPIPE) throw Stop{SIGPIPE};
  check_interrupt();
  throw Error(fmt::format("cannot write to standard output: {}", std::strerror(errno)));
}

void print_json(const nlohmann::ordered_json& object) { print(json_line(object) + '\n'); }

int run_command_line(const std::vector<std::string>& arguments, const WorkerCommands& workers,
                     const OperatorLoader& load) {
  stop_on_signals();
  try {
    return parse_and_run(arguments, workers, load);
  } catch (const Stop& stop) {
    if (stop.signal != SIGPIPE) {
      std::fputs("opsweep: interrupted; add --resume to continue a run\n", stderr);
    }
    return 128 + stop.signal;
  } catch (const std::exception& error) {
    std::fputs(fmt::format("opsweep: {}\n", printable(error.what())).c_str(), stderr);
    return kCannotRun;
  }
}

}  // namespace opsweep::cli
