#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "execute/verdict.h"
#include "ops/registry.h"

namespace opsweep {

/// How each case is run and judged.
struct CaseOptions {
  Profile profile = Profile::standard;
  /// Whether a passing case keeps its worst elements too.
  bool detailed = false;
  /// A folder in which to save the inputs, results and references as .npy files, or empty.
  std::string save_to;
  /// A runner that waits for other processes calls it at least ten times a second.
  std::function<void()> while_waiting = [] {};
};

struct Job {
  std::int64_t id = 0;
  std::string line;
  /// How many more calls to make, once the case is judged, to find the time of one.
  std::int64_t timed_calls = 0;
  std::optional<SampleRequest> sample;
  /// Whether a failure is looked into for `explain`.
  bool diagnoses = true;
  /// The rank that a worker stands for, where each rank of the mesh has its own. Runners set it.
  std::optional<int> rank;
};

using JobSource = std::function<std::optional<Job>()>;
using VerdictSink = std::function<void(const Job&, Verdict)>;

/// Runs cases on one backend.
class Runner {
 public:
  Runner() = default;
  virtual ~Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  [[nodiscard]] virtual const BackendInfo& backend() const = 0;

  /// Runs jobs until none is in flight and the source gives none. Until then, a source that gave
  /// none is asked again. Verdicts may come in any order. It may be called again.
  virtual void run(const CaseOptions& options, const JobSource& next, const VerdictSink& done) = 0;
};

/// Runs cases in this process, where a debugger can follow them and a crash is fatal.
std::unique_ptr<Runner> run_in_process(std::unique_ptr<Backend> backend, Registry operators,
                                       const Arithmetics& declared = {});

}  // namespace opsweep
