#include "workers/lockstep.h"

#include "workers/protocol.h"

namespace opsweep {

void Lockstep::run(const Call& call) {
  call.rank ? in_step([&] { backend_.run(call); }) : backend_.run(call);
}

Stopwatch Lockstep::stopwatch(const std::vector<Call>& copies) {
  Stopwatch own = backend_.stopwatch(copies);
  if (!copies.front().rank) return own;
  return [this, own](std::int64_t calls) {
    double seconds = 0;
    in_step([&] { seconds = own(calls); });
    return seconds;
  };
}

void Lockstep::in_step(const std::function<void()>& action) {
  // After this rank aborts a call, the others may still be inside it and never reach the barrier.
  if (broken_off_) std::rethrow_exception(broken_off_);
  protocol::send_line(channel_, protocol::kReady);
  if (protocol::receive_line(channel_) != protocol::kGo) {
    broken_off_ = std::make_exception_ptr(Unsupported("another rank has ended the case"));
    std::rethrow_exception(broken_off_);
  }
  try {
    action();
  } catch (...) {
    broken_off_ = std::current_exception();
    throw;
  }
}

}  // namespace opsweep
