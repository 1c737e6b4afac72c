#include "store/recorded_run.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "store/case_queue.h"
#include "store/store.h"

namespace opsweep {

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
