#include "store/store.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "opsweep/error.h"
#include "support/machine.h"

namespace opsweep {
namespace {

constexpr std::int64_t kApplicationId = 0x4F505357;  // "OPSW"

constexpr const char* kSchema = R"(
  CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    started TEXT NOT NULL,
    title TEXT NOT NULL,
    backend TEXT NOT NULL,
    backend_version TEXT NOT NULL,
    profile TEXT NOT NULL,
    machine TEXT NOT NULL,
    opsweep_version TEXT NOT NULL,
    plan TEXT NOT NULL,
    cases INTEGER NOT NULL
  );
  CREATE TABLE results (
    run INTEGER NOT NULL REFERENCES runs (id),
    position INTEGER NOT NULL,
    line TEXT NOT NULL,
    op TEXT NOT NULL,
    status TEXT NOT NULL,
    kind TEXT,
    verdict TEXT NOT NULL,
    PRIMARY KEY (run, position)
  ) WITHOUT ROWID;
)";

constexpr const char* kSelectRuns = R"(
  SELECT id, started, title, backend, backend_version, profile, machine, opsweep_version, plan,
         cases, count(status), count(*) FILTER (WHERE status = 'pass'),
         count(*) FILTER (WHERE status = 'fail')
  FROM runs LEFT JOIN results ON run = id
)";

RunRecord read_run(const sqlite::Statement& row) {
  return {row.integer(0),  row.text(1),     row.text(2),    row.text(3), row.text(4),
          row.text(5),     row.text(6),     row.text(7),    row.text(8), row.integer(9),
          row.integer(10), row.integer(11), row.integer(12)};
}

bool is_blank(const sqlite::Connection& connection) {
  return connection.integer("SELECT count(*) FROM sqlite_schema") == 0;
}

void create_schema(const sqlite::Connection& connection) {
  connection.execute_when_free("PRAGMA journal_mode = WAL");
  connection.execute("BEGIN IMMEDIATE");
  // Another process may have been quicker.
  if (is_blank(connection)) {
    connection.execute(fmt::format("{} PRAGMA application_id = {}; PRAGMA user_version = {}",
                                   kSchema, kApplicationId, Store::kFormatVersion));
  }
  connection.execute("COMMIT");
}

}  // namespace

Store::Store(const std::string& path, bool may_create) : connection_(path, may_create) {
  if (may_create && is_blank(connection_)) create_schema(connection_);
  if (connection_.integer("PRAGMA application_id") != kApplicationId) {
    throw Error(fmt::format("{} is not a database of opsweep results", path));
  }
  const std::int64_t version = connection_.integer("PRAGMA user_version");
  if (version > kFormatVersion) {
    throw Error(
        fmt::format("{} has format {}, from a later opsweep; this one reads up to format {}", path,
                    version, kFormatVersion));
  }
  // With a write-ahead log, a commit then survives the death of the process without a disk flush.
  connection_.execute("PRAGMA synchronous = NORMAL");
}

std::int64_t Store::add_run(const RunRecord& run) {
  connection_
      .prepare(
          "INSERT INTO runs VALUES (NULL, strftime('%Y-%m-%dT%H:%M:%SZ'), ?, ?, ?, ?, ?, ?, ?, ?)")
      .with(run.title, run.backend, run.backend_version, run.profile, describe_machine(),
            OPSWEEP_VERSION, run.plan, run.cases)
      .step();
  return connection_.integer("SELECT last_insert_rowid()");
}

std::optional<RunRecord> Store::find_run_like(const RunRecord& run) const {
  sqlite::Statement query = connection_.prepare(
      std::string(kSelectRuns) +
      "WHERE plan = ? AND backend = ? AND backend_version = ? AND profile = ? AND "
      "opsweep_version = ? GROUP BY id ORDER BY id DESC");
  query.with(run.plan, run.backend, run.backend_version, run.profile, OPSWEEP_VERSION);
  return query.step() ? std::optional(read_run(query)) : std::nullopt;
}

std::vector<RunRecord> Store::runs() const {
  sqlite::Statement query =
      connection_.prepare(std::string(kSelectRuns) + "GROUP BY id ORDER BY id");
  std::vector<RunRecord> runs;
  while (query.step()) runs.push_back(read_run(query));
  return runs;
}

void Store::add_result(std::int64_t run, std::int64_t position, const Result& result) {
  if (!insert_result_) {
    insert_result_ = connection_.prepare(
        "INSERT INTO results VALUES (?, ?, ?, ?, ?, nullif(?, ''), ?) ON CONFLICT DO NOTHING");
  }
  const Verdict& verdict = result.verdict;
  insert_result_
      ->with(run, position, result.line, result.op(), to_string(verdict.status),
             verdict.kind ? to_string(*verdict.kind) : "", json_line(to_json(verdict)))
      .step();
}

void Store::for_each_result(std::int64_t run,
                            const std::function<void(std::int64_t, const Result&)>& visit) const {
  sqlite::Statement query = connection_.prepare(
      "SELECT position, line, verdict FROM results WHERE run = ? ORDER BY position");
  for (query.with(run); query.step();) {
    Result result{query.text(1)};
    try {
      result.verdict = verdict_from_json(nlohmann::ordered_json::parse(query.text(2)));
    } catch (const std::exception& error) {
      throw Error(fmt::format("{}: result {} of run {} is damaged: {}", connection_.path(),
                              query.integer(0), run, error.what()));
    }
    visit(query.integer(0), result);
  }
}

}  // namespace opsweep
