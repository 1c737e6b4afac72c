#pragma once

#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "store/run_outcome.h"
#include "store/store.h"

namespace opsweep {

/// JUnit XML, with a test suite for each run and a test case for each result. The file is whole
/// after every call, and holds errors for as long as a run lacks results or leaves an operator
/// unjudged, so that a run that dies cannot look green. Every function throws Error, naming the
/// file.
class JUnitFile {
 public:
  /// Replaces the file at once: an earlier run's results must not stand in for this one's. With an
  /// empty path, nothing is ever written.
  explicit JUnitFile(std::string path);

  /// Of the record, it uses the title, the backend, its version, the profile, `cases` and `part`.
  void start_run(const RunRecord& run);
  void add(const Result& result);
  /// Records something that went wrong outside any case.
  void add_error(std::string_view name, std::string_view message);

 private:
  struct Totals {
    std::int64_t tests = 0;
    std::int64_t failures = 0;
    std::int64_t errors = 0;
    std::int64_t skipped = 0;
    double seconds = 0;

    Totals& operator+=(const Totals& other);
    /// As attributes, padded to one width so that they can be rewritten in place.
    [[nodiscard]] std::string to_string() const;
  };

  void open_suite(std::string_view name, std::string_view properties);
  /// Adds to the open suite, and writes the file's end and totals again.
  void append(std::string_view text);
  /// Test cases that say why the open suite must not look green if nothing more is added.
  [[nodiscard]] std::vector<std::string> pending_errors() const;

  std::string path_;
  std::ofstream file_;
  std::string backend_;
  bool has_started_ = false;
  std::int64_t cases_to_come_ = 0;
  RunOutcome outcome_;
  Totals earlier_suites_;
  Totals suite_;
  // Offsets in the file.
  std::streamoff suite_totals_at_ = 0;
  std::streamoff suite_end_ = 0;
  std::streamoff file_end_ = 0;
  std::streamoff next_suite_at_ = 0;
};

}  // namespace opsweep
