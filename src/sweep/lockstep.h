#pragma once

#include <exception>
#include <optional>

#include "backends/backend.h"

namespace opsweep {

/// A worker's backend. As one rank of a mesh, it is called only once the runner has heard that
/// every rank is ready, so none enters a collective that another has declined or given up.
class Lockstep final : public Backend {
 public:
  Lockstep(Backend& backend, int channel) : backend_(backend), channel_(channel) {}

  [[nodiscard]] BackendInfo info() const override { return backend_.info(); }
  void check_support(const Call& call) override { backend_.check_support(call); }
  void run(const Call& call) override { run_in_step(&Backend::run, call); }
  void run_again(const Call& call) override { run_in_step(&Backend::run_again, call); }

  /// In seconds, without the wait for the other ranks to be ready.
  [[nodiscard]] std::optional<double> quickest_call() const { return quickest_call_; }
  void forget_calls();

 private:
  void run_in_step(void (Backend::*way)(const Call&), const Call& call);

  Backend& backend_;
  int channel_;
  std::exception_ptr broken_off_;  // what ended a call of the case in hand
  std::optional<double> quickest_call_;
};

}  // namespace opsweep
