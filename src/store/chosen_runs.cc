#include "store/chosen_runs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <tuple>

#include "support/text.h"

namespace opsweep {
namespace {

// By the name that the backend gave itself, or by what --backend said. The device may be left off
// unless some run has just that name: "cpu" must not mean "cpu:avx2" beside a run on "cpu".
std::set<std::int64_t> ids_on_backend(const std::vector<RunRecord>& runs,
                                      std::string_view backend) {
  const std::string wanted = lower_case(backend);
  std::set<std::int64_t> exact;
  std::set<std::int64_t> with_device;
  for (const RunRecord& run : runs) {
    for (const std::string& name : {lower_case(run.backend), lower_case(run.backend_spec)}) {
      if (name == wanted) exact.insert(run.id);
      if (name.starts_with(wanted + ':')) with_device.insert(run.id);
    }
  }
  return exact.empty() ? with_device : exact;
}

std::shared_ptr<const Store> open_results(const std::string& database) {
  check_database_exists(database);
  return std::make_shared<const Store>(database, false);
}

// Latest first.
std::vector<StoredRun> runs_on(const std::string& database,
                               const std::vector<std::string>& backends) {
  const std::shared_ptr<const Store> store = open_results(database);
  const std::vector<RunRecord> records = store->runs();
  if (records.empty()) throw Error(fmt::format("{} holds no runs", database));
  std::set<std::int64_t> chosen;
  for (const std::string& backend : backends) {
    const std::set<std::int64_t> ids = ids_on_backend(records, backend);
    chosen.insert(ids.begin(), ids.end());
    if (!ids.empty()) continue;
    std::set<std::string> known;
    for (const RunRecord& run : records) known.insert({run.backend, run.backend_spec});
    known.erase("");
    throw Error(fmt::format("{} has no run on '{}'; it has runs on {}", database, backend,
                            fmt::join(known, ", ")));
  }
  std::vector<StoredRun> runs;
  for (const RunRecord& run : records) {
    if (backends.empty() || chosen.contains(run.id)) runs.push_back({store, database, run});
  }
  std::ranges::reverse(runs);
  return runs;
}

// All that a name could mean, latest first.
std::vector<StoredRun> runs_named(std::string name, std::string database) {
  // A path may hold a colon too.
  for (std::size_t end = 0; end != std::string::npos;) {
    end = name.find(':', end + 1);
    if (!names_database(name.substr(0, end))) continue;
    database = name.substr(0, end);
    if (end == std::string::npos) return runs_on(database, {});
    name.erase(0, end + 1);
    break;
  }
  if (name.empty() || name.find_first_not_of("-0123456789") != std::string::npos) {
    return runs_on(database, {name});
  }
  const std::shared_ptr<const Store> store = open_results(database);
  return {{store, database, store->find_run(parse_integer(name))}};
}

bool is_same_run(const StoredRun& a, const StoredRun& b) {
  return a.record.id == b.record.id && std::filesystem::equivalent(a.database, b.database);
}

std::vector<StoredRun> each_named_run(const RunChoice& choice) {
  if (!choice.backends.empty()) throw Error("name either runs or backends, not both");
  std::vector<StoredRun> runs;
  runs.reserve(choice.names.size());
  for (const std::string& name : choice.names) {
    runs.push_back(runs_named(name, choice.database).front());
  }
  return runs;
}

// Two names may mean one run, which must not count twice.
std::vector<StoredRun> distinct_named_runs(const RunChoice& choice) {
  std::vector<StoredRun> runs;
  for (StoredRun& run : each_named_run(choice)) {
    const auto is_it = [&](const StoredRun& other) { return is_same_run(run, other); };
    if (std::ranges::none_of(runs, is_it)) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace

void StoredRun::for_each_result(const std::function<void(const Result&)>& visit) const {
  store->for_each_result(record.id, [&](std::int64_t, const Result& result) { visit(result); });
}

std::string StoredRun::name() const { return fmt::format("run {} of {}", record.id, database); }

void check_database_exists(const std::string& path) {
  if (std::filesystem::exists(path)) return;
  throw Error(fmt::format("{} does not exist; `opsweep run` makes it", path));
}

bool names_database(const std::string& path) {
  if (lower_case(path).ends_with(".db")) return true;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  constexpr std::string_view kMagic = "SQLite format 3";
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

std::pair<StoredRun, StoredRun> runs_to_compare(const RunChoice& choice) {
  if (choice.names.size() > 2 || choice.backends.size() > 2) {
    throw Error("name at most two runs or backends: the old one, then the new");
  }
  if (choice.names.size() == 2 || choice.backends.size() == 2) {
    const RunChoice named =
        choice.names.empty() ? RunChoice{choice.database, choice.backends} : choice;
    const std::vector<StoredRun> runs = each_named_run(named);
    if (named.names[0] != named.names[1] && is_same_run(runs[0], runs[1])) {
      throw Error(fmt::format("'{}' and '{}' both mean {}", named.names[0], named.names[1],
                              runs[0].name()));
    }
    return {runs[0], runs[1]};
  }
  const std::vector<StoredRun> runs = runs_on(choice.database, choice.backends);
  for (const StoredRun& old :
       choice.names.empty() ? runs : runs_named(choice.names[0], choice.database)) {
    if (!is_same_run(old, runs.front())) return {old, runs.front()};
  }
  throw Error(fmt::format("there is no other run to compare {} with", runs.front().name()));
}

std::vector<StoredRun> latest_of_each_backend(const RunChoice& choice) {
  if (!choice.names.empty()) return distinct_named_runs(choice);
  std::vector<StoredRun> latest;
  std::set<std::pair<std::string, std::string>> seen;
  for (const StoredRun& run : runs_on(choice.database, choice.backends)) {
    if (seen.emplace(run.record.backend, run.record.backend_spec).second) latest.push_back(run);
  }
  return latest;
}

std::vector<StoredRun> runs_of_one_backend(const RunChoice& choice) {
  if (choice.names.empty()) {
    if (choice.backends.size() > 1) throw Error("a table is of one backend; name only one");
    std::vector<StoredRun> runs = runs_on(choice.database, choice.backends);
    const auto build_of = [](const StoredRun& run) {
      const RunRecord& record = run.record;
      return std::tuple(record.backend, record.backend_spec, record.backend_version, record.profile,
                        record.opsweep_version);
    };
    const auto latest = build_of(runs.front());
    std::erase_if(runs, [&](const StoredRun& run) { return build_of(run) != latest; });
    return runs;
  }
  std::vector<StoredRun> runs = distinct_named_runs(choice);
  std::ranges::stable_sort(runs, std::greater(), [](const StoredRun& run) {
    return std::pair(run.record.started, run.record.id);
  });
  for (const StoredRun& run : runs) {
    const RunRecord& first = runs.front().record;
    if (run.record.backend == first.backend && run.record.profile == first.profile) continue;
    throw Error(fmt::format("{} and {} differ in backend or profile, and cannot share a table",
                            run.name(), runs.front().name()));
  }
  return runs;
}

}  // namespace opsweep
