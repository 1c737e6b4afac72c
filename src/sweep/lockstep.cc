#include "sweep/lockstep.h"

#include <algorithm>
#include <chrono>

#include "support/text.h"
#include "sweep/protocol.h"

namespace opsweep {

void Lockstep::run(const Call& call) {
  if (!call.rank) {
    backend_.run(call);
    return;
  }
  protocol::send_line(channel_, protocol::kReady);
  if (protocol::receive_line(channel_) != protocol::kGo) {
    throw Unsupported("another rank has ended the case");
  }
  last_call_ = call;
  const auto start = std::chrono::steady_clock::now();
  backend_.run(call);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  quickest_call_ = std::min(quickest_call_.value_or(elapsed.count()), elapsed.count());
}

Verdict Lockstep::repeat_last_call() {
  try {
    backend_.run(last_call_.value());
    return {};
  } catch (const std::exception& error) {
    return Verdict::failure(Kind::error, std::string(split(error.what(), "\n").front()));
  }
}

void Lockstep::forget_calls() {
  last_call_.reset();
  quickest_call_.reset();
}

}  // namespace opsweep
