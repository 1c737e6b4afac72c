#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "execute/verdict.h"
#include "ops/registry.h"
#include "store/part.h"
#include "store/sqlite.h"

namespace opsweep {

/// What was run, on what, and how far it got.
struct RunRecord {
  std::int64_t id = 0;
  std::string started;
  std::string title;
  std::string backend;
  std::string backend_version;
  std::string profile;
  std::string machine;
  std::string opsweep_version;
  /// A digest of the case lines, in order.
  std::string plan;
  /// Of this part.
  std::int64_t cases = 0;
  /// What was given to `--backend`. Empty if no command line can name the backend.
  std::string backend_spec;
  Part part;
  /// Of all parts.
  std::int64_t plan_cases = 0;
  std::int64_t finished = 0;
  std::int64_t passed = 0;
  std::int64_t failed = 0;
};

/// A file of code that a run's workers loaded.
struct LoadedFile {
  std::string path;
  std::string digest;
};

/// Runs and their results in one SQLite file; docs/reference/results.md has the schema. Several
/// processes may use one file at once. Every function throws Error, naming the file.
class Store {
 public:
  static constexpr std::int64_t kFormatVersion = 1;

  /// An empty path gives a temporary store. A file that is not a store is refused and left alone.
  Store(const std::string& path, bool may_create);

  /// Returns its id. The start, the machine and opsweep's version are filled in if they are empty.
  std::int64_t add_run(const RunRecord& run, const Registry& operators);
  /// Raises the count of cases of a run that is not in parts.
  void extend_run(std::int64_t run, std::int64_t cases);
  /// The built-in operators, and the signatures of those that the run added.
  [[nodiscard]] Registry operators(std::int64_t run) const;
  /// The latest run with the same plan, part, backend, versions and profile.
  [[nodiscard]] std::optional<RunRecord> find_run_like(const RunRecord& run) const;
  [[nodiscard]] std::vector<RunRecord> runs() const;
  /// Zero is the latest run, and a negative number counts back from it. Throws if there is none.
  [[nodiscard]] RunRecord find_run(std::int64_t id) const;

  void add_loaded_files(std::int64_t run, const std::vector<LoadedFile>& files);
  [[nodiscard]] std::vector<LoadedFile> loaded_files(std::int64_t run) const;

  /// Drops a run if an earlier one has the same record and results. Returns the id that remains.
  std::int64_t drop_if_repeated(std::int64_t run);

  /// If another process has stored a result at that position, the first one stays.
  void add_result(std::int64_t run, std::int64_t position, const Result& result);
  /// Stores another verdict for a case that has one, or drops its result if there is none.
  void replace_result(std::int64_t run, std::int64_t position, const std::optional<Result>& result);

  /// Experiments test the causes of a run's failures, and are none of its results. Of two with the
  /// same line, the first stays.
  void add_experiments(std::int64_t run, const std::vector<Result>& results);
  void drop_experiments(std::int64_t run);
  [[nodiscard]] std::vector<Result> experiments(std::int64_t run) const;

  /// Keeps all that the action writes, or none of it if it throws. Outside it, each statement is a
  /// commit of its own, which waits for the disk.
  void write_together(const std::function<void()>& action);
  /// In the order of their positions.
  void for_each_result(std::int64_t run,
                       const std::function<void(std::int64_t, const Result&)>& visit) const;

 private:
  [[nodiscard]] bool has_table(std::string_view name) const;

  sqlite::Connection connection_;
  std::optional<sqlite::Statement> insert_result_;
};

}  // namespace opsweep
