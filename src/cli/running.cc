// The commands that run cases.

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "case/case.h"
#include "cli/commands.h"
#include "known/known_runner.h"
#include "opsweep/error.h"
#include "replay/model_trace.h"
#include "replay/replay.h"
#include "report/cause_text.h"
#include "report/junit.h"
#include "report/model_tally.h"
#include "report/output_file.h"
#include "report/progress_bar.h"
#include "report/result_text.h"
#include "report/table.h"
#include "report/tally.h"
#include "store/recorded_run.h"
#include "support/shell.h"

namespace opsweep::cli {
namespace {

// Of each operator and kind. The rest are counted, stored and written as JSON.
constexpr std::int64_t kFailuresShown = 2;
constexpr std::size_t kCausesShown = 3;
constexpr std::size_t kUnjudgedShown = 6;

std::unique_ptr<KnownRunner> make_runner(const Options& options) {
  std::vector<KnownRule> rules = read_known_files(options.known_files, options.operators());
  PoolOptions pool = options.pool;
  pool.backend = BackendSpec::parse(options.backend);
  auto runner = std::make_unique<KnownRunner>(options.start_runner(std::move(pool)),
                                              std::move(rules), options.operators(),
                                              options.backend, parse_profile(options.profile));
  for (const std::string& file : runner->idle_files()) {
    fmt::print(stderr, "opsweep: warning: no rule in {} is for {} {} under the {} profile\n",
               printable(file), printable(runner->backend().name),
               printable(runner->backend().version), to_string(parse_profile(options.profile)));
  }
  return runner;
}

// Before anything that can fail, so that no earlier run's file is taken for this one's.
JUnitFile open_junit(const Options& options) {
  if (options.junit.empty() || options.dry_run) return JUnitFile("");
  std::vector<std::string> used = options.targets;
  used.insert(used.end(), options.known_files.begin(), options.known_files.end());
  used.insert(used.end(), {options.backend, database_or_default(options)});
  check_is_no_input(options.junit, used);
  return JUnitFile(options.junit);
}

RunRecord junit_suite(const RunStart& start, const RecordOptions& record,
                      const BackendInfo& backend, Profile profile) {
  return {.title = record.title,
          .backend = backend.name,
          .backend_version = backend.version,
          .profile = std::string(to_string(profile)),
          .cases = start.cases,
          .part = record.part};
}

void report_rules(const std::vector<RuleReport>& reports, const Options& options) {
  std::string text = reports.empty() || options.json ? "" : "\n";
  for (const RuleReport& report : reports)
    text += printable(report.place + ": " + report.text) + '\n';
  options.json ? fmt::print(stderr, "{}", text) : print(text);
}

// The experiments that an earlier process stored are held against the rules of today, as its
// results were. New ones run only if a case has.
void test_causes(std::int64_t run, KnownRunner& runner, bool has_new_results,
                 const Options& options) {
  Store store = open_store(options);
  std::vector<Result> kept = store.experiments(run);
  const bool runs_more = has_new_results && options.experiments > 0;
  if (kept.empty() && !runs_more) return;
  std::erase_if(kept, [&](Result& result) { return !runner.reconsider(result); });
  if (runs_more) {
    CauseFinder finder(options.operators());
    finder.add_run(store, run, options.pool.check_interrupt);
    for (const Result& result : kept) finder.add_experiment(result);
    // A case that hangs must be waited for, if the device is to be reset after it.
    Experiments done =
        run_experiments(finder, runner,
                        {parse_profile(options.profile), options.experiments,
                         options.pool.reset_command.empty(), options.pool.check_interrupt});
    if (!done.trouble.empty())
      fmt::print(stderr, "opsweep: warning: experiments ended early: {}\n",
                 printable(done.trouble));
    std::ranges::move(done.results, std::back_inserter(kept));
  }
  store.write_together([&] {
    store.drop_experiments(run);
    store.add_experiments(run, kept);
  });
}

void report_causes(std::int64_t run, const Options& options) {
  const std::vector<Cause> causes =
      find_causes(open_store(options), run, options.pool.check_interrupt);
  const std::string database =
      options.database.empty() ? "" : " --db " + shell_word(options.database);
  print(fmt::format(
      "{}\nFor the commands that reproduce and shrink them: opsweep explain --run {}{}\n",
      format_causes(causes, kCausesShown, std::nullopt), run, printable(database)));
}

std::string describe_start(const RunStart& start, const BackendInfo& backend, Profile profile,
                           bool resume) {
  std::string text =
      fmt::format("Run {}: {} cases on {} {}, {} profile", start.id, start.cases,
                  printable(backend.name), printable(backend.version), to_string(profile));
  if (start.finished > 0) return fmt::format("{}; resuming after {}\n", text, start.finished);
  if (start.changed_code) {
    return fmt::format("{}; not resuming, since {} has changed\n", text,
                       printable(*start.changed_code));
  }
  return text + (resume ? "; nothing to resume with these cases, backend and profile\n" : "\n");
}

struct Display {
  /// Whether every result is listed, and not only the first failures.
  bool shows_all = false;
  /// If set, results are summed up by a model's operators.
  ModelTally* model = nullptr;
};

// Opens the backend, unless a runner is given.
int run_plan(const Plan& plan, const Options& options, RecordOptions record, Display display,
             JUnitFile& junit, std::unique_ptr<KnownRunner> runner = nullptr) {
  const CaseOptions case_options{parse_profile(options.profile)};
  if (options.dry_run) {
    read_known_files(options.known_files, options.operators());
    return list_cases(plan, options);
  }

  record.part = Part::parse(options.part);
  record.backend_spec = options.backend;
  const auto start_time = std::chrono::steady_clock::now();
  if (!runner) runner = make_runner(options);
  record.reconsider = [&](Result& result) { return runner->reconsider(result); };
  record.database = database_or_default(options);
  record.resume = options.resume;
  record.fuzz_seconds = options.fuzz_seconds;
  record.fuzz_seed = options.fuzz_seed;
  record.title = fmt::format("{}", fmt::join(options.targets, " "));
  Tally tally(record.part.count > 1);
  std::optional<ProgressBar> progress;
  std::int64_t run_id = 0;
  bool has_new_results = false;
  const auto on_start = [&](const RunStart& start) {
    run_id = start.id;
    junit.start_run(junit_suite(start, record, runner->backend(), case_options.profile));
    if (!options.json) {
      print(describe_start(start, runner->backend(), case_options.profile, options.resume));
    }
    progress.emplace(start.cases, start.finished).show(0, 0);
  };
  const auto on_result = [&](const Result& result) {
    has_new_results |= !result.resumed;
    tally.add(result);
    junit.add(result);
    if (display.model != nullptr) display.model->add(result);
    if (options.json) {
      progress->clear();
      nlohmann::ordered_json object = to_json(result);
      if (display.model != nullptr) object["aten"] = display.model->operators_of(result);
      print_json(object);
    } else if (display.shows_all || (result.verdict.status == Status::fail &&
                                     tally.failures_like(result) <= kFailuresShown)) {
      progress->clear();
      print(format_briefly(result));
    }
    progress->show(tally.total(), tally.count(Status::fail));
  };
  run_and_record(plan, *runner, case_options, record, on_start, on_result);
  progress.reset();

  if (!options.json) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time;
    std::string summary =
        display.model != nullptr ? display.model->summary(tally.coverage()) : tally.summary();
    for (const std::string& line : plan.left_out()) summary += line + '\n';
    print(fmt::format("\n{}\n{} cases in {:.1f} s, stored in {}\n", summary, tally.total(),
                      elapsed.count(), printable(record.database)));
  }
  if (options.json && display.model != nullptr)
    fmt::print(stderr, "{}", display.model->summary(tally.coverage()));
  report_rules(runner->reports(true), options);
  if (tally.count(Status::fail) > 0) {
    test_causes(run_id, *runner, has_new_results, options);
    if (!options.json) report_causes(run_id, options);
  }
  return exit_status(tally.outcome());
}

void report_reading(const replay::Replay& replay, const Options& options) {
  std::string text =
      fmt::format("Read {} commands as {} distinct cases.\n", replay.commands, replay.cases.size());
  const auto first = [&](const std::string& what) {
    return printable(replay.first_places.at(what));
  };
  for (const auto& [lacking, count] : replay.left_out) {
    text += fmt::format("Left out {} of {}, which opsweep lacks. The first is at {}.\n", count,
                        printable(lacking), first(lacking));
  }
  for (const auto& [form, count] : replay.passed_over) {
    text += fmt::format("Left out {} in a form that is not replayed: {}. The first is at {}.\n",
                        count, printable(form), first(form));
  }
  for (const auto& [note, count] : replay.notes)
    text +=
        fmt::format("In {} of the commands, {}. The first is at {}.\n", count, note, first(note));
  options.json || options.dry_run ? fmt::print(stderr, "{}", text) : print(text);
}

}  // namespace

Plan make_plan(PlanRequest request, const Options& options) {
  request.operators = options.operators();
  request.suites = options.suites;
  if (options.problem.empty()) request.max_elements = options.max_elements;
  for (const std::string& text : options.overrides)
    request.overrides.push_back(parse_override(text));
  if (options.repeat > 0) request.overrides.push_back({"repeat", {std::to_string(options.repeat)}});
  request.check_interrupt = options.pool.check_interrupt;
  return Plan(request);
}

int exit_status(const RunOutcome& outcome, std::string_view place) {
  const std::vector<Unjudged> unjudged = outcome.unjudged();
  for (std::size_t i = 0; i < std::min(unjudged.size(), kUnjudgedShown); ++i) {
    fmt::print(stderr, "opsweep: {}{}\n", printable(place), printable(unjudged[i].text));
  }
  if (unjudged.size() > kUnjudgedShown) {
    Row others;
    for (std::size_t i = kUnjudgedShown; i < unjudged.size(); ++i) others.push_back(unjudged[i].op);
    fmt::print(stderr, "opsweep: {}also unjudged: {}\n", printable(place),
               printable(fmt::format("{}", fmt::join(others, ", "))));
  }
  if (outcome.has_failures()) return kFindings;
  return unjudged.empty() ? kNothingUnexpected : kCannotRun;
}

int worse_status(int first, int second) {
  return first == kFindings || second == kNothingUnexpected ? first : second;
}

int list_cases(const Plan& plan, const Options& options) {
  std::int64_t cases = 0;
  std::int64_t invalid = 0;
  const auto list = [&](const std::string& line) {
    options.pool.check_interrupt();
    const Case subject = parse_case(line, plan.operators());
    ++cases;
    nlohmann::ordered_json object{{"case", line}, {"op", subject.op->name()}};
    if (subject.invalid) {
      ++invalid;
      object.update({{"status", "invalid"}, {"reason", *subject.invalid}});
    }
    options.json ? print_json(object) : print(printable(line) + '\n');
  };
  for_each_distinct_case(plan, list, Part::parse(options.part));
  fmt::print(stderr, "{} cases, {} of them invalid\n", cases, invalid);
  return kNothingUnexpected;
}

int run(const Options& options) {
  JUnitFile junit = open_junit(options);
  return run_plan(make_plan({options.targets}, options), options, {}, {}, junit);
}

int replay_logs(const Options& options) {
  JUnitFile junit = open_junit(options);
  replay::Replay replay{options.operators()};
  for (const std::string& path : options.targets) replay.read_file(path);
  report_reading(replay, options);
  int status = kCannotRun;
  if (!replay.cases.empty()) {
    Options timed = options;
    std::erase_if(replay.timed_calls, [](const auto& entry) { return entry.second == 0; });
    // A timed case should have the machine to itself.
    if (!replay.timed_calls.empty() && timed.pool.jobs == 0) timed.pool.jobs = 1;
    const Plan plan = make_plan({.lines = replay.cases}, options);
    if (!replay.timed_calls.empty() && (!options.overrides.empty() || options.repeat > 0)) {
      // The lines are no longer those of the log, so all are timed.
      const std::int64_t calls = replay.timed_calls.begin()->second;
      plan.for_each_case([&](const std::string& line) { replay.timed_calls.emplace(line, calls); });
    }
    status = run_plan(plan, timed, {.timed_calls = replay.timed_calls}, {.shows_all = true}, junit);
  } else if (replay.unreadable == 0) {
    fmt::print(stderr, "opsweep: found no vendor's command or case line to run\n");
  }
  if (replay.unreadable == 0) return status;
  for (const std::string& error : replay.errors)
    fmt::print(stderr, "opsweep: {}\n", printable(error));
  const std::string lost = fmt::format("{} of the commands could not be read", replay.unreadable);
  fmt::print(stderr, "opsweep: {}\n", lost);
  junit.add_error("every command is read", lost);
  return worse_status(status, kCannotRun);
}

int replay_model(const Options& options) {
  JUnitFile junit = open_junit(options);
  // Which cases stand for a call depends on the backend, even in a dry run.
  std::unique_ptr<KnownRunner> runner = make_runner(options);
  const replay::ModelCases model =
      replay::cases_of_model(options.model_calls, runner->backend(), options.operators());
  PlanRequest request{.names_lines = false};
  for (const replay::ModelCall& call : model.calls) {
    for (const std::string& line : call.cases) request.lines.push_back({line, options.targets[0]});
  }
  if (request.lines.empty()) {
    throw Error(fmt::format("{} has no call that opsweep covers", options.targets[0]));
  }
  ModelTally tally(model);
  return run_plan(make_plan(request, options), options, {}, {.model = &tally}, junit,
                  std::move(runner));
}

std::string one_case(const Options& options) {
  const std::string typed =
      parse_case(fmt::format("{}", fmt::join(options.targets, " ")), options.operators()).line;
  std::string only;
  for_each_distinct_case(make_plan({.lines = {{typed}}}, options), [&](const std::string& line) {
    if (!only.empty()) throw Error("this command takes one case, but --set makes several");
    only = line;
  });
  return only;
}

int check(const Options& options) {
  JUnitFile junit = open_junit(options);
  const CaseOptions case_options{parse_profile(options.profile), true, options.save_to};
  const std::string line =
      parse_case(fmt::format("{}", fmt::join(options.targets, " ")), options.operators()).line;
  const Plan plan = make_plan({.lines = {{line}}}, options);
  const std::unique_ptr<KnownRunner> runner = make_runner(options);
  const RecordOptions record{
      .database = options.database,
      .title = line,
      .backend_spec = options.backend,
      .requires_operators = false,
      .reconsider = [&](Result& result) { return runner->reconsider(result); }};
  RunOutcome outcome;
  run_and_record(
      plan, *runner, case_options, record,
      [&](const RunStart& start) {
        if (start.cases > 1 && !options.save_to.empty()) {
          throw Error(fmt::format("--save takes one case, but --set makes {}", start.cases));
        }
        junit.start_run(junit_suite(start, record, runner->backend(), case_options.profile));
      },
      [&](const Result& result) {
        outcome.add(result);
        junit.add(result);
        options.json ? print_json(to_json(result)) : print(format_in_full(result));
        if (!options.save_to.empty() && !result.verdict.other_configs.empty()) {
          throw Error(fmt::format(
              "--save takes one config, so only the first was checked; the next is config={}",
              printable(result.verdict.other_configs[0])));
        }
      });
  report_rules(runner->reports(false), options);
  return exit_status(outcome);
}

}  // namespace opsweep::cli
