#include "store/recorded_run.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "store/store.h"
#include "support/files.h"
#include "support/hash.h"
#include "sweep/case.h"

namespace opsweep {
namespace {

// A plan's distinct cases, numbered from 1, and those of one part. They lie in a temporary file,
// not in memory.
class CaseQueue {
 public:
  CaseQueue(const Plan& plan, Part part) : part_(part) {
    connection_.execute("BEGIN");
    sqlite::Statement insert =
        connection_.prepare("INSERT OR IGNORE INTO cases (line) VALUES (?) RETURNING position");
    plan.for_each_case([&](const std::string& line) {
      if (!insert.with(line).step()) return;
      if (part.holds(++plan_size_)) ++size_;
      digest_ = hash_text(line, digest_);
      if (line.find(".npy") != std::string::npos) add_input_files(parse_case(line));
    });
  }

  [[nodiscard]] std::int64_t size() const { return size_; }
  [[nodiscard]] std::int64_t plan_size() const { return plan_size_; }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

  void skip(std::int64_t position) { erase_.with(position).step(); }

  std::optional<Job> next() {
    while (select_.with(last_).step()) {
      last_ = select_.integer(0);
      if (part_.holds(last_)) return Job{last_, select_.text(1)};
    }
    return std::nullopt;
  }

 private:
  // The same line is another case once its file has changed.
  void add_input_files(const Case& subject) {
    for (const std::optional<Operand>& input : subject.inputs) {
      if (!input || input->source.family != Family::file) continue;
      if (files_.insert(input->source.path).second) digest_ ^= digest_file(input->source.path);
      digest_ = scramble(digest_);
    }
  }

  static sqlite::Connection make_table() {
    sqlite::Connection connection("", true);
    connection.execute("CREATE TABLE cases (position INTEGER PRIMARY KEY, line TEXT UNIQUE)");
    return connection;
  }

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

}  // namespace

void run_and_record(const Plan& plan, Runner& runner, const CaseOptions& case_options,
                    const RecordOptions& options,
                    const std::function<void(const RunStart&)>& on_start,
                    const std::function<void(const Result&)>& on_result) {
  CaseQueue queue(plan, options.part);
  Store store(options.database, true);
  RunRecord run{.title = options.title,
                .backend = runner.backend().name,
                .backend_version = runner.backend().version,
                .profile = std::string(to_string(case_options.profile)),
                .plan = fmt::format("{:016x}", queue.digest()),
                .cases = queue.size(),
                .backend_spec = options.backend_spec,
                .part = options.part,
                .plan_cases = queue.plan_size()};
  if (const auto earlier = options.resume ? store.find_run_like(run) : std::nullopt) {
    run = *earlier;
  } else {
    run.id = store.add_run(run);
  }
  on_start({run.id, run.cases, run.finished});
  store.for_each_result(run.id, [&](std::int64_t position, const Result& stored) {
    Result result = stored;
    if (options.reconsider && !options.reconsider(result)) {
      store.replace_result(run.id, position, std::nullopt);
      return;
    }
    const bool has_rule = !stored.verdict.rule.empty() || !result.verdict.rule.empty();
    if (has_rule && to_json(result.verdict) != to_json(stored.verdict)) {
      store.replace_result(run.id, position, result);
    }
    queue.skip(position);
    result.resumed = true;
    on_result(result);
  });
  const auto next = [&] {
    std::optional<Job> job = queue.next();
    if (job && options.timed_calls.contains(job->line)) {
      job->timed_calls = options.timed_calls.at(job->line);
    }
    return job;
  };
  runner.run(case_options, next, [&](const Job& job, Verdict verdict) {
    const Result result{job.line, std::move(verdict)};
    store.add_result(run.id, job.id, result);
    on_result(result);
  });
}

void for_each_distinct_case(const Plan& plan, const std::function<void(const std::string&)>& visit,
                            Part part) {
  CaseQueue queue(plan, part);
  while (const std::optional<Job> job = queue.next()) visit(job->line);
}

}  // namespace opsweep
