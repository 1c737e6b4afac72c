#include "store/case_queue.h"

#include "ops/definitions.h"
#include "support/files.h"
#include "support/hash.h"
#include "tensor/npy.h"

namespace opsweep {

CaseQueue::CaseQueue(const Plan& plan, Part part) : part_(part) {
  // The same line is another case once its operator is defined otherwise.
  if (!plan.operators().added().empty())
    digest_ = hash_text(write_definitions(plan.operators()), digest_);
  connection_.execute("BEGIN");
  sqlite::Statement insert =
      connection_.prepare("INSERT OR IGNORE INTO cases (line) VALUES (?) RETURNING position");
  plan.for_each_case([&](const std::string& line) {
    if (!insert.with(line).step()) return;
    if (part.holds(++plan_size_)) ++size_;
    digest_ = hash_text(line, digest_);
    if (mentions_npy(line)) add_input_files(parse_case(line, plan.operators()));
  });
}

std::optional<Job> CaseQueue::next() {
  while (select_.with(last_).step()) {
    last_ = select_.integer(0);
    if (part_.holds(last_)) return Job{last_, select_.text(1)};
  }
  return std::nullopt;
}

sqlite::Connection CaseQueue::make_table() {
  sqlite::Connection connection("", true);
  connection.execute("CREATE TABLE cases (position INTEGER PRIMARY KEY, line TEXT UNIQUE)");
  return connection;
}

// The same line is another case once a file of it has changed.
void CaseQueue::add_input_files(const Case& subject) {
  for (const std::optional<Operand>& input : subject.inputs) {
    if (!input || input->source.distribution != Distribution::file) continue;
    for (std::int64_t rank = 0; rank < std::max<std::int64_t>(subject.problem.ranks(), 1); ++rank) {
      const std::string path =
          rank == 0 ? input->source.path : path_for_rank(input->source.path, rank);
      if (files_.insert(path).second) digest_ ^= digest_file(path);
      digest_ = scramble(digest_);
    }
  }
}

}  // namespace opsweep
