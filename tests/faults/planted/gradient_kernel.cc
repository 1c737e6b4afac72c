#include "faults/planted/gradient_kernel.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace opsweep::faults {
namespace {

// A zero slope blocks even an infinite gradient.
double times(double grad, double slope) { return slope == 0 ? 0 : grad * slope; }

// Neither zero nor infinite for a finite argument, so that Inf and zero gradients carry through.
double finite_exp(double t) {
  return std::exp(std::isfinite(t) ? std::clamp(t, -620.0, 620.0) : t);
}

double logistic(double t) { return 1 / (1 + finite_exp(-t)); }

// The slope of x * logistic(t), where t grows with x at the rate dt.
double gated_slope(double x, double t, double dt) {
  return logistic(t) * (1 + x * dt * logistic(-t));
}

double silu_slope(double x) {
  if (std::isinf(x)) return x > 0 ? 1 : 0;
  x = std::clamp(x, -600.0, 600.0);
  return gated_slope(x, x, 1);
}

double gelu_slope(double x, bool tanh_form) {
  if (std::isinf(x)) return x > 0 ? 1 : 0;
  const double density_at_zero = 1 / std::sqrt(2 * std::numbers::pi);
  if (tanh_form) {
    x = std::clamp(x, -20.0, 20.0);
    const double rate = 4 * density_at_zero;
    return gated_slope(x, rate * x * (1 + 0.044715 * x * x), rate * (1 + 0.134145 * x * x));
  }
  x = std::clamp(x, -34.0, 34.0);
  return 0.5 * std::erfc(-x * std::sqrt(0.5)) + x * density_at_zero * std::exp(-0.5 * x * x);
}

using PlainFormula = Gradients (*)(const Scalars&);

Gradients elu(const Scalars& s) {
  return {s.x > 0 ? s.grad : times(s.grad, s.alpha * finite_exp(s.x))};
}
Gradients celu(const Scalars& s) {
  return {s.x > 0 ? s.grad : times(s.grad, finite_exp(s.x / s.alpha))};
}
Gradients step(const Scalars& /*s*/) { return {0}; }
Gradients hardtanh(const Scalars& s) { return {s.min_val < s.x && s.x < s.max_val ? s.grad : 0}; }
Gradients hardswish(const Scalars& s) {
  if (s.x <= -3) return {0};
  return {s.x >= 3 ? s.grad : times(s.grad, (2 * s.x + 3) / 6)};
}
Gradients gelu(const Scalars& s) { return {times(s.grad, gelu_slope(s.x, s.tanh_form))}; }
Gradients silu(const Scalars& s) { return {times(s.grad, silu_slope(s.x))}; }
Gradients asinh(const Scalars& s) { return {times(s.grad, 1 / std::sqrt(s.x * s.x + 1))}; }
Gradients addcmul(const Scalars& s) {
  return {s.grad, times(s.grad, s.value * s.z), times(s.grad, s.value * s.y)};
}
Gradients addcdiv(const Scalars& s) {
  return {s.grad, times(s.grad, s.value / s.z), times(s.grad, -s.value * s.y / s.z / s.z)};
}
Gradients where(const Scalars& s) { return s.x != 0 ? Gradients{s.grad, 0} : Gradients{0, s.grad}; }
Gradients lerp(const Scalars& s) {
  return {times(s.grad, 1 - s.z), times(s.grad, s.z), times(s.grad, s.y - s.x)};
}

const std::map<std::string_view, PlainFormula>& right_formulas() {
  static const std::map<std::string_view, PlainFormula> formulas{
      {"elu_bw", elu},    {"celu_bw", celu},         {"floor_bw", step},
      {"round_bw", step}, {"hardtanh_bw", hardtanh}, {"hardswish_bw", hardswish},
      {"gelu_bw", gelu},  {"silu_bw", silu},         {"asinh_bw", asinh},
      {"lerp_bw", lerp},  {"addcmul_bw", addcmul},   {"addcdiv_bw", addcdiv},
      {"where_bw", where}};
  return formulas;
}

Scalars scalars_of(const Attributes& attributes) {
  const auto given = [&](std::string_view name) {
    return attributes.contains(name) ? number(attributes, name) : 0;
  };
  const auto form = attributes.find("approximate");
  return {.z = given("weight"),
          .alpha = given("alpha"),
          .min_val = given("min_val"),
          .max_val = given("max_val"),
          .value = given("value"),
          .tanh_form = form != attributes.end() && std::get<std::string>(form->second) == "tanh"};
}

}  // namespace

Gradients right_gradients(std::string_view op, const Scalars& at) {
  return right_formulas().at(op)(at);
}

std::int64_t own_position(const Tensor& own, const Shape& whole, std::int64_t position) {
  std::int64_t result = 0;
  std::int64_t stride = 1;
  auto whole_size = whole.rbegin();
  for (auto size = own.shape().rbegin(); size != own.shape().rend(); ++size, ++whole_size) {
    if (*size > 1) result += position % *whole_size * stride;
    position /= *whole_size;
    stride *= *size;
  }
  return result;
}

std::vector<Values> evaluate(const Call& call, const Formula& formula) {
  const Tensor& grad = *call.inputs[0];
  constexpr std::array kFields{&Scalars::grad, &Scalars::x, &Scalars::y, &Scalars::z};
  std::vector<std::vector<float>> inputs;
  for (const std::optional<Tensor>& input : call.inputs) {
    if (!input) continue;  // only the last can be a scalar
    const std::vector<float> own = inputs.emplace_back(input->values());
    if (input->size() == grad.size()) continue;
    inputs.back().resize(grad.size());
    for (std::int64_t i = 0; i < grad.size(); ++i) {
      inputs.back()[i] = own[own_position(*input, grad.shape(), i)];
    }
  }
  std::vector<Values> outputs(call.outputs.size(), Values(inputs[0].size()));
  Scalars at = scalars_of(call.attributes);
  for (std::size_t i = 0; i < inputs[0].size(); ++i) {
    for (std::size_t k = 0; k < inputs.size(); ++k) at.*kFields[k] = inputs[k][i];
    const Gradients gradients = formula(at);
    for (std::size_t k = 0; k < outputs.size(); ++k) outputs[k][i] = gradients[k];
  }
  return outputs;
}

std::vector<Values> evaluate(const Call& call) {
  return evaluate(call, right_formulas().at(call.signature->name));
}

void store(const Values& values, const Tensor& output) {
  std::vector<float> narrowed(values.begin(), values.end());
  if (element_bits(output.dtype()) == 16) {
    const FloatFormat format = float_format(output.dtype());
    std::ranges::transform(values, narrowed.begin(), [&](double v) { return format.round(v); });
  }
  output.write(0, narrowed);
}

void store(const std::vector<Values>& values, const Call& call) {
  for (std::size_t k = 0; k < call.outputs.size(); ++k) {
    if (!call.outputs[k]) continue;
    const Tensor& output = *call.outputs[k];
    if (output.size() == std::ssize(values[k])) {
      store(values[k], output);
      continue;
    }
    Values sums(output.size());
    for (std::int64_t i = 0; i < std::ssize(values[k]); ++i) {
      sums[own_position(output, call.inputs[0]->shape(), i)] += values[k][i];
    }
    store(sums, output);
  }
}

void run_right(const Call& call) { store(evaluate(call), call); }

Kernel with_formula(Formula formula) {
  return [formula = std::move(formula)](const Call& call) { store(evaluate(call, formula), call); };
}

Kernel with_scalars(std::function<void(Scalars&)> change) {
  return [change = std::move(change)](const Call& call) {
    const PlainFormula right = right_formulas().at(call.signature->name);
    const auto changed = [&](Scalars at) {
      change(at);
      return right(at);
    };
    store(evaluate(call, changed), call);
  };
}

Kernel with_call(std::function<void(Call&)> change) {
  return [change = std::move(change)](Call call) {
    change(call);
    run_right(call);
  };
}

Kernel with_result(std::function<void(Values&, const Tensor&)> change) {
  return [change = std::move(change)](const Call& call) {
    Values values = evaluate(call)[0];
    change(values, *call.outputs[0]);
    store(values, *call.outputs[0]);
  };
}

Kernel skipping(std::function<bool(const Geometry&, std::int64_t)> skips) {
  return [skips = std::move(skips)](const Call& call) {
    const Tensor& output = *call.outputs[0];
    Tensor before(output.geometry());
    copy_bytes(output, before);
    run_right(call);
    if (is_block_float(output.dtype())) return;
    for (std::int64_t i = 0; i < output.size(); ++i) {
      if (!skips(output.geometry(), i)) continue;
      const Location place = output.geometry().run_at(i).start;
      std::copy_n(before.address(place), storage_bytes(output.dtype(), 1), output.address(place));
    }
  };
}

void copy_bytes(const Tensor& source, const Tensor& destination) {
  const std::size_t buffers =
      std::min(source.geometry().buffer_count(), destination.geometry().buffer_count());
  for (std::size_t i = 0; i < buffers; ++i) {
    const std::span<std::byte> from = source.buffer(i);
    const std::span<std::byte> to = destination.buffer(i);
    std::copy_n(from.begin(), std::min(from.size(), to.size()), to.begin());
  }
}

Tensor misread(const Tensor& tensor, const Geometry& assumed) {
  Tensor seen(assumed);
  copy_bytes(tensor, seen);
  return seen;
}

Tensor misread(const Tensor& tensor, const Placement& assumed) {
  return misread(tensor, Geometry(tensor.shape(), tensor.dtype(), assumed));
}

Kernel with_placement(std::function<void(Placement&, const Geometry&)> mistake) {
  return [mistake = std::move(mistake)](const Call& call) {
    Call seen = call;
    for (Operands* operands : {&seen.inputs, &seen.outputs}) {
      for (std::optional<Tensor>& tensor : *operands) {
        if (!tensor) continue;
        Placement assumed = tensor->geometry().placement();
        mistake(assumed, tensor->geometry());
        tensor = misread(*tensor, assumed);
      }
    }
    run_right(seen);
    for (std::size_t k = 0; k < call.outputs.size(); ++k) {
      if (call.outputs[k]) copy_bytes(*seen.outputs[k], *call.outputs[k]);
    }
  };
}

void add_gradient_controls(Catalogue& catalogue) {
  for (const auto& [op, formula] : right_formulas()) catalogue.controls.emplace(op, run_right);
}

}  // namespace opsweep::faults
