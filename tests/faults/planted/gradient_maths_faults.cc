// Faults in special values, attributes, operands, outputs and dtypes.

#include <algorithm>
#include <cmath>
#include <utility>

#include "faults/planted/gradient_kernel.h"

namespace opsweep::faults {
namespace {

// Both answers to a NaN are allowed, but not in one tensor.
void nan_differs_in_tail(const Call& call) {
  constexpr std::size_t kLanes = 16;
  const std::vector<float> grad = call.inputs[0]->values();
  const std::vector<float> x = call.inputs[1]->values();
  Values dx = evaluate(call)[0];
  for (std::size_t i = dx.size() - dx.size() % kLanes; i < dx.size(); ++i) {
    if (std::isnan(x[i])) dx[i] = grad[i];
  }
  store(dx, *call.outputs[0]);
}

void flush_grad(Scalars& s) {
  if (std::abs(s.grad) < float_format(DType::f32).min_normal) s.grad = 0;
}

void overflow_in_f16(const Call& call) {
  const FloatFormat format = float_format(call.outputs[0]->dtype());
  const auto formula = [&](const Scalars& s) {
    const double product = format.round(s.grad * s.x);
    const bool overflows = std::isinf(product) && std::abs(s.x) < 100;
    return overflows ? Gradients{product} : right_gradients("silu_bw", s);
  };
  store(evaluate(call, formula), call);
}

Gradients where_by_mask(const Scalars& s) {
  const double mask = s.x != 0 ? 1 : 0;
  return {s.grad * mask, s.grad * (1 - mask)};
}

Gradients unsigned_pole(const Scalars& s) {
  Gradients gradients = right_gradients("addcdiv_bw", s);
  if (s.z == 0 && std::isinf(gradients[1])) gradients[1] = HUGE_VAL;
  return gradients;
}

void compact_outputs(Call& call) {
  std::erase_if(call.outputs, [](const auto& output) { return !output; });
}

void drop_db_without_da(Call& call) {
  if (!call.outputs[0] && call.outputs[2]) call.outputs[1].reset();
}

// Types of one width pass a check of the element size.
void take_dtype_of(const Tensor& other, std::optional<Tensor>& tensor) {
  if (element_bits(tensor->dtype()) != 16 || element_bits(other.dtype()) != 16) return;
  tensor =
      misread(*tensor, Geometry(tensor->shape(), other.dtype(), tensor->geometry().placement()));
}

void round_like_grad(const Call& call) {
  const DType dtype = call.inputs[0]->dtype();
  Values dx = evaluate(call)[0];
  if (!is_block_float(dtype)) {
    for (double& element : dx) element = float_format(dtype).round(element);
  }
  store(dx, *call.outputs[0]);
}

}  // namespace

void add_gradient_maths_faults(Catalogue& catalogue) {
  using enum Kind;
  const std::vector<Fault> faults{
      {"nan_differs_in_tail",
       "elu_bw",
       "the vector body gives NaN for NaN, and the tail grad",
       "constant",
       {position},
       nan_differs_in_tail},
      {"undeclared_flushing",
       "elu_bw",
       "zeroes a subnormal grad, without saying so",
       "constant",
       {range},
       with_scalars(flush_grad),
       {"a result that underflows may be off by the smallest normal"}},
      {"scaled_grad_overflows",
       "silu_bw",
       "forms grad * x in the result's type",
       "dense",
       {range, value},
       overflow_in_f16},
      {"where_multiplies",
       "where_bw",
       "multiplies by a mask, so NaN leaks into the other branch",
       "special",
       {special},
       with_formula(where_by_mask)},
      {"pole_loses_sign",
       "addcdiv_bw",
       "db is +Inf for any division by zero",
       "special",
       {special},
       with_formula(unsigned_pole)},

      {"alpha_defaulted",
       "elu_bw",
       "never reads alpha",
       "dense",
       {value},
       with_scalars([](Scalars& s) { s.alpha = 1; })},
      {"alpha_in_bf16",
       "elu_bw",
       "rounds alpha to bf16",
       "dense",
       {value, bias},
       with_scalars([](Scalars& s) { s.alpha = float_format(DType::bf16).round(s.alpha); })},
      {"zero_means_unset",
       "addcmul_bw",
       "takes value=0 for the default",
       "attributes",
       {value},
       with_scalars([](Scalars& s) { s.value = s.value == 0 ? 1 : s.value; })},
      {"alpha_taken_as_positive",
       "celu_bw",
       "exp(-|x / alpha|)",
       "attributes",
       {value},
       with_scalars([](Scalars& s) { s.alpha = std::abs(s.alpha); })},
      {"bounds_taken_as_symmetric",
       "hardtanh_bw",
       "tests |x| < max_val",
       "dense",
       {value},
       with_scalars([](Scalars& s) { s.min_val = -s.max_val; })},
      {"weight_clamped",
       "lerp_bw",
       "clamps weight to [0, 1]",
       "dense",
       {value},
       with_scalars([](Scalars& s) { s.z = std::clamp(s.z, 0.0, 1.0); })},

      {"operands_swapped",
       "lerp_bw",
       "exchanges a and b",
       "dense",
       {value},
       with_scalars([](Scalars& s) { std::swap(s.x, s.y); })},
      {"outputs_swapped",
       "addcmul_bw",
       "exchanges db and dc",
       "dense",
       {value},
       with_call([](Call& call) { std::swap(call.outputs[1], call.outputs[2]); })},
      {"outputs_compacted",
       "addcmul_bw",
       "gives the nth wanted output the nth result",
       "outputs",
       {value},
       with_call(compact_outputs)},
      {"output_subset_missed",
       "addcdiv_bw",
       "forgets db when db and dc alone are wanted",
       "outputs",
       {unwritten},
       with_call(drop_db_without_da)},
      {"condition_must_be_positive",
       "where_bw",
       "tests cond > 0",
       "mixed",
       {value},
       with_scalars([](Scalars& s) { s.x = s.x > 0 ? 1 : 0; })},

      {"grad_takes_x_dtype",
       "elu_bw",
       "reads an f16 grad as bf16 if x is, and the reverse",
       "mixed",
       {value},
       with_call([](Call& call) { take_dtype_of(*call.inputs[1], call.inputs[0]); })},
      {"b_takes_a_dtype",
       "addcmul_bw",
       "reads an f16 b as bf16 if a is, and the reverse",
       "mixed",
       {value},
       with_call([](Call& call) { take_dtype_of(*call.inputs[1], call.inputs[2]); })},
      {"rounds_like_grad",
       "elu_bw",
       "computes in the dtype of grad, though x is wider",
       "mixed",
       {value},
       round_like_grad,
       {"mixed operands may be computed in the coarsest of their types"}},
  };
  std::ranges::copy(faults, std::back_inserter(catalogue.faults));
}

}  // namespace opsweep::faults
