#pragma once

#include "execute/arena.h"
#include "execute/call_verdicts.h"
#include "execute/memory_checks.h"
#include "execute/memory_watch.h"
#include "execute/runner.h"

namespace opsweep {

/// Takes one case at a time from its line to its verdict, on a backend in this process.
class Executor {
 public:
  struct Hooks {
    /// Hears of a failure before it is looked into.
    std::function<void(const Verdict&)> before_evidence;
    /// During long work that is not the backend's, and so must not count towards its timeout.
    std::function<void()> show_life;
    MemoryWatch::Alarm on_fence_fault;
  };

  Executor(Backend& backend, Registry operators, Hooks hooks = {})
      : backend_(backend),
        operators_(std::move(operators)),
        info_(backend.info()),
        hooks_(std::move(hooks)) {}

  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  [[nodiscard]] const BackendInfo& backend() const { return info_; }

  /// Adds to the arithmetic that the backend declares.
  void declare(const Arithmetics& arithmetic);

  /// Throws Error only for what is not the backend's fault: a bad line, or a file.
  ///
  /// With `job.rank`, a collective is run and judged for that rank alone, and join_ranks gives the
  /// case's verdict. Unless it declines the case, every rank calls the backend equally often.
  Verdict run(const Job& job, const CaseOptions& options);

 private:
  /// Whether the operator lets a backend reject the inputs of that call.
  using MayReject = std::function<bool(const Call&)>;

  Verdict run_case(const Case& subject, const Job& job, const CaseOptions& options);
  Verdict run_valid(const Case& subject, const Call& call, const CaseOptions& options,
                    bool diagnoses);
  Verdict run_stream(const Case& subject, const Call& call, const CaseOptions& options,
                     bool diagnoses);
  Verdict run_mesh(const Case& subject, const Call& call, const CaseOptions& options,
                   bool diagnoses);
  /// Where any result is accepted, as outside a domain, there must still be one. If an element has
  /// the bits of `poison`, a call with the other poison shows whether it was written.
  void find_unwritten_among_skipped(const Case& subject, const Call& call, Poison poison,
                                    CallFaults& faults);
  static std::optional<Verdict> find_repeat_fault(const Call& call, const Operands& first_outputs,
                                                  std::int64_t turn);
  /// The call to time, in place of the one that was judged.
  Call pack_for_timing(const Case& subject, Call call);
  void add_quickest_time(const Call& call, std::int64_t calls, Verdict& verdict);
  Verdict hold_for_samples(const Job& job, const Call& call, Verdict verdict);
  Verdict take_sample(std::int64_t calls);
  void prepare_inputs(const Case& subject, std::uint64_t seed, const Call& call);
  /// Nothing if the call has no fault. A pass if the backend rejects the inputs, and `may_reject`
  /// agrees. Inputs and guard zones that the call has overwritten are restored.
  std::optional<Verdict> call_and_check_memory(const Case& subject, const Call& call, Poison poison,
                                               const MayReject& may_reject = {});
  /// One of the case's warm-ups, which count from 1. It returns as call_and_check_memory does.
  std::optional<Verdict> warm_up(Case subject, std::int64_t warmup, const Call& call, Poison poison,
                                 const MayReject& may_reject = {});
  /// A call on the arena's buffers that finds overruns, and checks no more.
  std::optional<Verdict> call_and_watch(const Case& subject, const Arena& arena, const Call& call,
                                        Poison poison, const MayReject& may_reject = {});
  /// Makes the call, then the case's later calls, and only then takes the results of the first.
  std::optional<Verdict> call_backend(const Case& subject, const Call& call, const Call& later,
                                      Poison poison, const MayReject& may_reject);
  /// A buffer can have only one side at a fence, and that is its end. So a small case on the host
  /// makes one more call, on copies that have their start there. Whether it does depends on the
  /// case alone. `judge` gets that call if its results differ from those of `call`.
  void call_with_starts_fenced(const Case& subject, const Call& call, Poison poison,
                               CallFaults& faults,
                               const std::function<Verdict(const Call&)>& judge = {});

  Backend& backend_;
  Registry operators_;
  BackendInfo info_;
  Hooks hooks_;
  Arena arena_;
  InputSnapshot snapshot_;

  /// The case of which samples are being taken.
  struct Held {
    std::string line;
    Verdict verdict;
    Stopwatch stopwatch;
  };
  Arena rotation_;
  std::optional<Held> held_;
};

}  // namespace opsweep
