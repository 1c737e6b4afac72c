#pragma once

#include <functional>
#include <string>
#include <utility>

#include "execute/executor.h"
#include "opsweep/kernels.h"
#include "testing/built_in.h"

namespace opsweep::test {

using KernelFunction = std::function<void(const Call&)>;

inline void run_native(const Call& call) {
  compute(call.signature->name, call.inputs, call.outputs, call.attributes);
}

/// One function for all operators, with every ability.
class FunctionBackend final : public Backend {
 public:
  explicit FunctionBackend(KernelFunction kernel) : kernel_(std::move(kernel)) {}
  [[nodiscard]] BackendInfo info() const override {
    return {"function", "1", {}, {true, true, true, true, true, true, true}};
  }
  void check_support(const Call& /*call*/) override {}
  void run(const Call& call) override { kernel_(call); }

 private:
  KernelFunction kernel_;
};

/// "kind: reason", or "status: reason" without a kind; under the strict profile.
inline std::string outcome_on(Backend& backend, const std::string& line) {
  const Verdict verdict = Executor(backend, built_in()).run({0, line}, {Profile::strict});
  return std::string(verdict.kind ? to_string(*verdict.kind) : to_string(verdict.status)) + ": " +
         verdict.reason;
}

inline std::string outcome_of(const KernelFunction& kernel, const std::string& line) {
  FunctionBackend backend(kernel);
  return outcome_on(backend, line);
}

/// The first element of a strided f32 tensor.
inline float* floats_of(const std::optional<Tensor>& tensor) {
  return reinterpret_cast<float*>(tensor.value().address({0, tensor.value().geometry().origin()}));
}

}  // namespace opsweep::test
