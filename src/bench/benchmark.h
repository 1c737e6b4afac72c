#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "execute/runner.h"

namespace opsweep {

struct BenchmarkOptions {
  Profile profile = Profile::standard;
  std::int64_t rounds = 9;
  /// A sample has as many calls as take about this long, and at least one.
  double sample_seconds = 0.02;
  bool rotates = false;
  Registry operators;
};

/// Times one case after another on several backends. They take turns, one sample each, so that
/// whatever else slows the machine falls on all alike.
class Benchmark {
 public:
  using Starter = std::function<std::unique_ptr<Runner>(const std::string& backend)>;

  /// Starts a runner for each backend, and one more for the ceiling of each memory that they use.
  Benchmark(const std::vector<std::string>& backends, const Starter& start,
            BenchmarkOptions options);

  [[nodiscard]] const BackendInfo& backend(std::size_t index) const;

  /// A verdict for each backend. It has a timing if there were results, even wrong ones.
  std::vector<Verdict> run(const std::string& line);

 private:
  struct Contender {
    std::unique_ptr<Runner> runner;
    /// The index of the contender that is its ceiling, which may be its own.
    std::optional<std::size_t> ceiling;
  };
  struct Series;

  void take_sample(std::size_t index, const std::string& line, Series& series) const;
  void calibrate(std::size_t index, const std::string& line, Series& series) const;

  BenchmarkOptions options_;
  std::size_t backend_count_;
  std::vector<Contender> contenders_;  // the backends, then the ceilings
};

/// Variables, as NAME=VALUE, under which a worker keeps the memory that it frees. A backend that
/// allocates its results then writes to mapped pages, as one does that is given its outputs.
std::vector<std::string> benchmark_environment(bool has_collectives);

}  // namespace opsweep
