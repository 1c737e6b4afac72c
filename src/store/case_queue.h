#pragma once

#include <set>

#include "case/case.h"
#include "execute/runner.h"
#include "plan/plan.h"
#include "store/part.h"
#include "store/sqlite.h"

namespace opsweep {

/// A plan's distinct cases, numbered from 1, and those of one part. They lie in a temporary file,
/// not in memory.
class CaseQueue {
 public:
  CaseQueue(const Plan& plan, Part part);

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t plan_size() const { return plan_size_; }
  /// Of the lines, in order, and of the files that they read.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  void skip(std::int64_t position) { erase_.with(position).step(); }
  /// A case beyond the plan's, which `--fuzz` once drew.
  void add(std::int64_t position, const std::string& line) {
    connection_.prepare("INSERT INTO cases VALUES (?, ?)").with(position, line).step();
  }
  std::optional<Job> next();

 private:
  static sqlite::Connection make_table();
  void add_input_files(const Case& subject);

  sqlite::Connection connection_ = make_table();
  sqlite::Statement erase_ = connection_.prepare("DELETE FROM cases WHERE position = ?");
  sqlite::Statement select_ =
      connection_.prepare("SELECT position, line FROM cases WHERE position > ? ORDER BY 1 LIMIT 1");
  std::set<std::string> files_;
  Part part_;
  std::int64_t plan_size_ = 0;
  std::int64_t size_ = 0;
  std::int64_t last_ = 0;
  std::uint64_t digest_ = 0;
};

}  // namespace opsweep
