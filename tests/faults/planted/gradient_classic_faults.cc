// Sixteen faults that any contiguous tensor can show. Each is tried in bf16 and in f32.

#include <cmath>
#include <utility>

#include "faults/planted/gradient_kernel.h"

namespace opsweep::faults {
namespace {

Kernel scaled(double factor, double shift) {
  return with_result([=](Values& values, const Tensor&) {
    for (double& value : values) value = value * factor + shift;
  });
}

void truncate(Values& values, const Tensor& output) {
  const FloatFormat format = float_format(output.dtype());
  for (double& value : values) {
    if (std::isfinite(value)) value -= std::fmod(value, format.ulp(value));
  }
}

bool in_last_partial_tile(const Geometry& geometry, std::int64_t position) {
  return position >= geometry.size() - geometry.size() % kTileElements;
}

void spoil_one_in_a_million(Values& values, const Tensor& /*output*/) {
  for (std::size_t i = 765'432; i < values.size(); i += 1'000'000) values[i] += 1000;
}

// Exchanges the top right and bottom left faces of every whole tile.
void transpose_faces(Values& values, const Tensor& output) {
  const auto [height, width] = output.geometry().matrix();
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    const std::int64_t row = i / width % height;
    const bool top_right = row % kTileSide < kFaceSide && i % width % kTileSide >= kFaceSide;
    if (top_right && row + kFaceSide < height) {
      std::swap(values[i], values[i + kFaceSide * width - kFaceSide]);
    }
  }
}

Gradients closed_hardtanh(const Scalars& s) {
  return {s.min_val <= s.x && s.x <= s.max_val ? s.grad : 0};
}

Gradients silu_without_nan(const Scalars& s) {
  return std::isnan(s.x) ? Gradients{0} : right_gradients("silu_bw", s);
}

Gradients silu_through_f16(const Scalars& s) {
  const FloatFormat half = float_format(DType::f16);
  const double x = half.round(s.x);
  const double gate = half.round(1 / (1 + std::exp(-x)));
  return {s.grad * gate * (1 + x * (1 - gate))};
}

Gradients rough_hardswish(const Scalars& s) {
  if (std::abs(s.x) < 3) return {s.grad * (s.x * 0.3333 + 0.5)};
  return right_gradients("hardswish_bw", s);
}

Gradients squaring_asinh(const Scalars& s) {
  const double square = float_format(DType::f32).round(s.x * s.x);
  return {s.grad / std::sqrt(square + 1)};
}

}  // namespace

void add_classic_gradient_faults(Catalogue& catalogue) {
  using enum Kind;
  const Exception within_bf16_budget{"the error is within four ULPs of bf16", "bf16"};
  const std::vector<Fault> faults{
      {"celu_ignores_alpha",
       "celu_bw",
       "exp(x) for exp(x / alpha)",
       "dense",
       {value},
       with_scalars([](Scalars& s) { s.alpha = 1; })},
      {"elu_truncated", "elu_bw", "rounds toward zero", "dense", {bias}, with_result(truncate)},
      {"elu_doubled", "elu_bw", "twice the result", "dense", {value}, scaled(2, 0)},
      {"elu_one_percent",
       "elu_bw",
       "1.01 times the result",
       "dense",
       {value, bias},
       scaled(1.01, 0)},
      {"elu_shifted", "elu_bw", "the result plus 0.005", "dense", {value}, scaled(1, 0.005)},
      {"last_tile_unwritten",
       "elu_bw",
       "stops at the last multiple of 1024 elements",
       "shapes",
       {unwritten},
       skipping(in_last_partial_tile)},
      {"one_in_a_million",
       "elu_bw",
       "one wrong element in each million",
       "large",
       {value},
       with_result(spoil_one_in_a_million)},
      {"faces_transposed",
       "elu_bw",
       "exchanges two faces of each tile",
       "dense",
       {value},
       with_result(transpose_faces)},
      {"hardtanh_closed",
       "hardtanh_bw",
       "<= for <",
       "special",
       {special},
       with_formula(closed_hardtanh),
       {"either slope is right at a kink, and JAX takes this one"}},
      {"gelu_always_tanh",
       "gelu_bw",
       "the tanh form for the exact one",
       "dense",
       {value},
       with_scalars([](Scalars& s) { s.tanh_form = true; }),
       within_bf16_budget},
      {"silu_swallows_nan",
       "silu_bw",
       "zero for a NaN input",
       "special",
       {special},
       with_formula(silu_without_nan)},
      {"silu_through_f16",
       "silu_bw",
       "keeps x and its sigmoid in f16",
       "patterns",
       {value, range},
       with_formula(silu_through_f16)},
      {"floor_passes_grad",
       "floor_bw",
       "returns grad",
       "dense",
       {value},
       with_formula([](const Scalars& s) { return Gradients{s.grad}; })},
      {"floor_nearly_zero", "floor_bw", "returns 1e-6", "dense", {value}, scaled(1, 1e-6)},
      {"hardswish_rough_third",
       "hardswish_bw",
       "0.3333 for a third",
       "dense",
       {value},
       with_formula(rough_hardswish),
       within_bf16_budget},
      {"asinh_squares_input",
       "asinh_bw",
       "x * x overflows in f32",
       "patterns",
       {range},
       with_formula(squaring_asinh)},
  };
  for (const Fault& fault : faults) catalogue.faults.emplace_back(fault).dtypes = {"bf16", "f32"};
}

}  // namespace opsweep::faults
