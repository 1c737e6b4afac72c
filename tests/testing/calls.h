#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ops/operator.h"
#include "opsweep/kernels.h"
#include "testing/tensors.h"

namespace opsweep::test {

inline constexpr std::array kProfiles{Profile::standard, Profile::strict};

/// An operator and its attributes.
struct Variant {
  std::string op;
  Attributes attributes;

  [[nodiscard]] const Signature& signature() const { return find_signature(op); }
  [[nodiscard]] std::string name() const {
    std::string text = op;
    for (const auto& [key, value] : attributes) text += " " + key + "=" + to_string(value);
    return text;
  }
};

/// Every elementwise operator at its defaults, then some with other attributes.
inline std::vector<Variant> variants() {
  std::vector<Variant> all;
  for (const auto& op : operators()) {
    const Signature& signature = op->signature();
    if (signature.parameter_shape == nullptr && signature.inputs[0].triangle.empty() &&
        !signature.is_collective)
      all.push_back({op->name(), {}});
  }
  all.insert(all.end(), {{"elu_bw", {{"alpha", -2.3}}},
                         {"celu_bw", {{"alpha", 0.3}}},
                         {"celu_bw", {{"alpha", -1.7}}},
                         {"gelu_bw", {{"approximate", "tanh"}}},
                         {"hardtanh_bw", {{"min_val", -0.3}, {"max_val", 2.7}}},
                         {"addcmul_bw", {{"value", -0.3}}},
                         {"addcdiv_bw", {{"value", 1.7}}},
                         {"lerp_bw", {{"weight", 0.3}}}});
  return all;
}

/// A call whose outputs are poisoned, each with the geometry of the input that it is like.
inline Call make_call(const Variant& variant, Operands inputs) {
  const Signature& signature = variant.signature();
  Call call{&signature, std::move(inputs), {}, signature.with_defaults(variant.attributes)};
  for (const Output& output : signature.outputs) {
    const std::optional<Tensor>& like = call.inputs.at(output.like);
    call.outputs.push_back(like ? std::optional(filled(like->geometry(), kPoison)) : std::nullopt);
  }
  return call;
}

/// Takes each input that is not a scalar from `make_input(index)`.
template <class MakeInput>
Call generate_call(const Variant& variant, const MakeInput& make_input) {
  const std::vector<Input>& declared = variant.signature().inputs;
  Operands inputs(declared.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!variant.attributes.contains(declared[i].name)) inputs[i] = make_input(i);
  }
  return make_call(variant, std::move(inputs));
}

/// Every combination of the values, over all inputs.
inline Call crossed_call(const Variant& variant, const Floats& values, DType dtype) {
  const auto power = [&](std::size_t exponent) {
    return static_cast<std::size_t>(std::pow(values.size(), exponent));
  };
  const std::size_t count = power(variant.signature().inputs.size());
  return generate_call(variant, [&](std::size_t input) {
    const std::size_t period = power(input);
    Floats column(count);
    for (std::size_t i = 0; i < count; ++i) column[i] = values[i / period % values.size()];
    return vector_of(column, dtype);
  });
}

inline Call with_native_results(Call call) {
  compute(call.signature->name, call.inputs, call.outputs, call.attributes);
  return call;
}

inline std::vector<double> reference_of(const Call& call, std::size_t output = 0) {
  return find_operator(call.signature->name).reference(call, output);
}

/// Stores the reference, correctly rounded; a block float packs the nearest f32 values.
inline Call with_rounded_results(Call call) {
  for (std::size_t k = 0; k < call.outputs.size(); ++k) {
    const std::optional<Tensor>& output = call.outputs[k];
    if (!output) continue;
    const DType dtype = output->dtype();
    const FloatFormat format = float_format(is_block_float(dtype) ? DType::f32 : dtype);
    Floats values;
    for (const double truth : reference_of(call, k)) {
      // A NaN with the bits of the poison would count as skipped.
      values.push_back(std::isnan(truth) ? kNan : static_cast<float>(format.round(truth)));
    }
    output->write(0, values);
  }
  return call;
}

inline Comparison judge(const Call& call, Profile profile, std::vector<DType> flushed = {}) {
  return find_operator(call.signature->name).compare(call, {profile, std::move(flushed), kPoison});
}

/// "pass", or the kind of failure.
inline std::string verdict(const Comparison& comparison) {
  return comparison.kind ? std::string(to_string(*comparison.kind)) : "pass";
}

inline testing::AssertionResult passes(const Call& call, Profile profile = Profile::strict) {
  const Comparison comparison = judge(call, profile);
  if (!comparison.kind) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << to_string(profile) << ", " << verdict(comparison) << ": " << comparison.reason;
}

}  // namespace opsweep::test
