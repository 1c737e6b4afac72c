#include "sweep/lockstep.h"

#include <algorithm>
#include <chrono>

#include "sweep/protocol.h"

namespace opsweep {

void Lockstep::run_in_step(void (Backend::*way)(const Call&), const Call& call) {
  if (!call.rank) return (backend_.*way)(call);
  // The others may still be inside the call that this rank broke off, and never get ready.
  if (broken_off_) std::rethrow_exception(broken_off_);
  protocol::send_line(channel_, protocol::kReady);
  if (protocol::receive_line(channel_) != protocol::kGo) {
    broken_off_ = std::make_exception_ptr(Unsupported("another rank has ended the case"));
    std::rethrow_exception(broken_off_);
  }
  const auto start = std::chrono::steady_clock::now();
  try {
    (backend_.*way)(call);
  } catch (...) {
    broken_off_ = std::current_exception();
    throw;
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  quickest_call_ = std::min(quickest_call_.value_or(elapsed.count()), elapsed.count());
}

void Lockstep::forget_calls() {
  broken_off_ = nullptr;
  quickest_call_.reset();
}

}  // namespace opsweep
