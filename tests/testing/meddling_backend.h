#pragma once

#include <functional>
#include <utility>

#include "backends/backend.h"
#include "opsweep/kernels.h"

namespace opsweep::test {

using Meddling = std::function<void(const Call&)>;

/// The native kernels, and then whatever a test does to the call.
class MeddlingBackend final : public Backend {
 public:
  MeddlingBackend(Meddling meddle, Abilities takes) : meddle_(std::move(meddle)), takes_(takes) {}
  [[nodiscard]] BackendInfo info() const override { return {"meddling", "1", {}, takes_}; }
  void check_support(const Call& /*call*/) override {}
  void run(const Call& call) override {
    compute(call.signature->name, call.inputs, call.outputs, call.attributes);
    meddle_(call);
  }

 private:
  Meddling meddle_;
  Abilities takes_;
};

}  // namespace opsweep::test
