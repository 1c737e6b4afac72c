#pragma once

#include "testing/calls.h"

namespace opsweep::test {

/// One element of one output. `(got)` gives its verdicts as "standard/strict".
struct Probe {
  Variant variant;
  DType dtype;
  Floats inputs;
  std::size_t output = 0;
  std::vector<DType> flushed;

  [[nodiscard]] Call call(double got) const {
    Call call =
        generate_call(variant, [&](std::size_t i) { return vector_of({inputs[i]}, dtype); });
    std::ranges::fill(call.outputs, std::nullopt);
    call.outputs[output] = vector_of({static_cast<float>(got)}, dtype);
    return call;
  }

  std::string operator()(double got) const {
    return verdict(judge(call(got), Profile::standard, flushed)) + "/" +
           verdict(judge(call(got), Profile::strict, flushed));
  }
};

inline Variant elu(double alpha = 1) { return {"elu_bw", {{"alpha", alpha}}}; }

}  // namespace opsweep::test
