#pragma once

#include <exception>
#include <functional>

#include "backends/backend.h"

namespace opsweep {

/// A worker's backend. As one rank of a mesh, it is called only once the runner has heard that
/// every rank is ready, so none enters a collective that another has declined or given up.
class Lockstep final : public Backend {
 public:
  Lockstep(Backend& backend, int channel) : backend_(backend), channel_(channel) {}

  [[nodiscard]] BackendInfo info() const override { return backend_.info(); }
  void check_support(const Call& call) override { backend_.check_support(call); }
  void run(const Call& call) override;
  Stopwatch stopwatch(const std::vector<Call>& copies) override;
  Stopwatch ceiling(const std::vector<Call>& copies) override { return backend_.ceiling(copies); }

  /// Before each case.
  void forget_calls() { broken_off_ = nullptr; }

 private:
  void in_step(const std::function<void()>& action);

  Backend& backend_;
  int channel_;
  std::exception_ptr broken_off_;  // what ended a call of the case in hand
};

}  // namespace opsweep
