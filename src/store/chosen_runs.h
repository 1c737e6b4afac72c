#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "store/store.h"

/// Which stored runs a command works on. Every function throws Error rather than find none.
namespace opsweep {

struct StoredRun {
  std::shared_ptr<const Store> store;
  std::string database;
  RunRecord record;

  void for_each_result(const std::function<void(const Result&)>& visit) const;
  [[nodiscard]] Registry operators() const { return store->operators(record.id); }
  [[nodiscard]] bool is_finished() const { return record.finished >= record.cases; }
  /// "run 3 of opsweep.db"
  [[nodiscard]] std::string name() const;
};

struct RunChoice {
  std::string database;
  /// Each is an id, a backend (for its latest run), or a database file (for its latest run). A file
  /// may be followed by a colon and an id or a backend.
  std::vector<std::string> names;
  /// Without names, only runs on these backends are looked at.
  std::vector<std::string> backends;
};

void check_database_exists(const std::string& path);

/// Whether a path ends in .db or leads to an SQLite file.
bool names_database(const std::string& path);

/// The old run and the new. The new one is the latest unless it is named, and the old one the run
/// before it. Two backends stand for their latest runs.
std::pair<StoredRun, StoredRun> runs_to_compare(const RunChoice& choice);

/// The named runs, or else the latest run of each backend.
std::vector<StoredRun> latest_of_each_backend(const RunChoice& choice);

/// The named runs, or else the latest run and all others of its backend, versions and profile.
/// Latest first. They are all on one backend under one profile.
std::vector<StoredRun> runs_of_one_backend(const RunChoice& choice);

}  // namespace opsweep
