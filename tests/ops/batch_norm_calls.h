#pragma once

#include <map>

#include "ops/batch_norm/signatures.h"
#include "testing/calls.h"

namespace opsweep::test {

/// A spatial call on x of shape [count, channels], with every output that its inputs allow.
struct BatchNormCall {
  std::string op = "batch_norm_train";
  Attributes attributes;
  /// In row-major order, by name.
  std::map<std::string, Floats> inputs;
  DType dtype = DType::f32;

  [[nodiscard]] Call make() const {
    const std::int64_t channels = std::ssize(inputs.at("scale"));
    const Shape shape{std::ssize(inputs.at("x")) / channels, channels};
    Operands tensors;
    for (const Input& input : find_signature(op).inputs) {
      const auto found = inputs.find(input.name);
      tensors.emplace_back();
      if (found == inputs.end()) continue;
      tensors.back() =
          tensor_of(found->second, is_parameter(input.role) ? Geometry({channels}, DType::f32)
                                                            : Geometry(shape, dtype));
    }
    return make_call({op, attributes}, std::move(tensors));
  }
};

/// One channel of `count` values, uniform around `mean` with a deviation of about 1.
inline BatchNormCall one_channel(const std::string& op, std::int64_t count, double mean = 3) {
  Random random(1);
  BatchNormCall call{.op = op, .attributes = {{"eps", 0.01}}};
  call.inputs = {{"x", uniform(count, mean - 1.75, mean + 1.75, random)}, {"scale", {-1.5F}}};
  if (op == "batch_norm_bw") {
    call.inputs["grad"] = uniform(count, -1, 2, random);
    return call;
  }
  call.inputs["bias"] = {0.25F};
  if (op == "batch_norm_train") {
    call.inputs.insert({{"running_mean", {-2}}, {"running_var", {5}}});
    call.attributes["momentum"] = 0.3;
  }
  return call;
}

inline BatchNormCall with_clamp(BatchNormCall call) {
  call.attributes.insert({{"activation", "clamp"}, {"min_val", -0.75}, {"max_val", 1.5}});
  call.inputs["bias"] = Floats(call.inputs["scale"].size(), 0.25F);
  return call;
}

inline std::size_t output_index(const Call& call, std::string_view name) {
  const std::vector<Output>& outputs = call.signature->outputs;
  return std::ranges::find(outputs, name, &Output::name) - outputs.begin();
}

}  // namespace opsweep::test
