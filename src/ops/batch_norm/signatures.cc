#include "ops/batch_norm/signatures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace opsweep::batch_norm {
namespace {

constexpr std::array<std::string_view, 3> kNames{"batch_norm_train", "batch_norm_infer",
                                                 "batch_norm_bw"};

bool is(const Attributes& values, std::string_view key, const char* choice) {
  const auto found = values.find(key);
  return found != values.end() && found->second == AttributeValue(choice);
}

// The plain case has `eps` alone, so a backend that knows no other attribute can run it.
void simplify(Attributes& values) {
  if (is(values, "mode", "spatial")) values.erase("mode");
  if (is(values, "activation", "none")) values.erase("activation");
  if (is(values, "activation", "clamp")) {
    values.try_emplace("min_val", -1.0);
    values.try_emplace("max_val", 1.0);
    return;
  }
  values.erase("min_val");
  values.try_emplace("max_val", 6.0);
  if (!is(values, "activation", "clip")) values.erase("max_val");
}

double number_or(const Attributes& values, std::string_view name, double fallback) {
  return values.contains(name) ? number(values, name) : fallback;
}

std::optional<std::string> broken_rule(const Attributes& values) {
  if (number(values, "eps") < 0) return "eps must not be negative";
  const double momentum = number_or(values, "momentum", 0);
  if (momentum < 0 || momentum > 1) return "momentum must be from 0 to 1";
  const double floor = number_or(values, "min_val", 0);
  if (number_or(values, "max_val", floor) >= floor) return std::nullopt;
  return fmt::format("max_val {} is below {}", number(values, "max_val"), floor);
}

Shape parameter_shape(const Shape& shape, const Attributes& values) {
  return {shape.begin() + 1,
          is(values, "mode", "per_activation") ? shape.end() : shape.begin() + 2};
}

std::int64_t plane_of(const Shape& shape, const Attributes& values) {
  return is(values, "mode", "per_activation") ? 1 : element_count({shape.begin() + 2, shape.end()});
}

template <Direction kDirection>
std::optional<std::string> broken_shape_rule(const Shape& shape, const Attributes& values,
                                             const OptionSet& options) {
  if (shape.size() < 2) {
    return fmt::format("x needs a batch and a channel dimension, but has shape {}",
                       format_dims(shape));
  }
  if (kDirection == Direction::infer) {
    if (!options.contains("running") || !options.contains("saved")) return std::nullopt;
    return "give running statistics or saved ones, not both";
  }
  const std::int64_t count = shape[0] * plane_of(shape, values);
  if (count > 1) return std::nullopt;
  return fmt::format("shape {} has {} per statistic, and a variance needs more than one",
                     format_dims(shape), count == 1 ? "one value" : "no value");
}

Input statistic(const char* name, const char* option, const char* source) {
  return {.name = name, .role = Role::statistic, .option = option, .source = source};
}

template <class Named>
std::optional<Tensor> find_operand(const std::vector<Named>& names, const Operands& tensors,
                                   std::string_view name) {
  const auto found = std::ranges::find(names, name, &Named::name);
  return found == names.end() ? std::nullopt : tensors[found - names.begin()];
}

}  // namespace

Signature make_signature(Direction direction) {
  const Input x{"x"};
  const Input scale{.name = "scale", .role = Role::parameter, .source = "moderate"};
  Input bias{.name = "bias", .role = Role::parameter, .source = "normal"};
  const Input running_mean = statistic("running_mean", "running", "normal");
  const Input running_var = statistic("running_var", "running", "positive");
  const Input saved_mean = statistic("saved_mean", "saved", "derived");
  const Input saved_inv_std = statistic("saved_inv_std", "saved", "derived");
  Signature signature{
      .name = std::string(kNames.at(static_cast<std::size_t>(direction))),
      .attributes = {{"eps", 1e-5},
                     {"mode", std::nullopt, {"spatial", "per_activation"}},
                     {"activation", std::nullopt, {"none", "relu", "clip", "clamp"}},
                     {"min_val"},
                     {"max_val"}},
      .broken_rule = broken_rule,
      .simplify = simplify,
      .parameter_shape = parameter_shape,
      .dtypes = {DType::f32, DType::f16, DType::bf16},
      .default_shape = {4, 8, 6, 5}};
  switch (direction) {
    case Direction::train:
      signature.summary =
          "normalises with the batch's statistics, and can save and accumulate them";
      signature.inputs = {x, scale, bias, running_mean, running_var};
      signature.outputs = {{"y", 0},
                           {"saved_mean", 1, "saved"},
                           {"saved_inv_std", 1, "saved"},
                           {"new_running_mean", 3, "running"},
                           {"new_running_var", 4, "running"}};
      signature.attributes.insert(signature.attributes.begin() + 1,
                                  {"momentum", 0.1, {}, "running"});
      signature.broken_shape_rule = broken_shape_rule<Direction::train>;
      break;
    case Direction::infer:
      signature.summary = "normalises with given statistics, or else with the batch's";
      signature.inputs = {x, scale, bias, running_mean, running_var, saved_mean, saved_inv_std};
      signature.outputs = {{"y", 0}};
      signature.broken_shape_rule = broken_shape_rule<Direction::infer>;
      break;
    case Direction::backward:
      signature.summary = "gradients of batch_norm_train, from saved statistics or recomputed ones";
      bias.option = "activation";
      signature.inputs = {{"grad", Role::gradient}, x, scale, bias, saved_mean, saved_inv_std};
      signature.outputs = {{"dx", 1}, {"dscale", 2}, {"dbias", 2}};
      signature.broken_shape_rule = broken_shape_rule<Direction::backward>;
      break;
  }
  return signature;
}

std::optional<Direction> direction_of(const Signature& signature) {
  const auto* const found = std::ranges::find(kNames, signature.name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Direction>(found - kNames.begin());
}

Problem::Problem(const Call& call) : direction(direction_of(*call.signature).value()) {
  const auto input = [&](std::string_view name) {
    return find_operand(call.signature->inputs, call.inputs, name);
  };
  const auto output = [&](std::string_view name) {
    return find_operand(call.signature->outputs, call.outputs, name);
  };
  x = input("x");
  grad = input("grad");
  scale = input("scale");
  bias = input("bias");
  variance = input("running_var");
  inv_std = input("saved_inv_std");
  mean = input(variance ? "running_mean" : "saved_mean");
  y = output("y");
  saved_mean = output("saved_mean");
  saved_inv_std = output("saved_inv_std");
  new_running_mean = output("new_running_mean");
  new_running_var = output("new_running_var");
  dx = output("dx");
  dscale = output("dscale");
  dbias = output("dbias");

  const Attributes& values = call.attributes;
  batch = x.value().shape()[0];
  statistics = scale.value().size();
  plane = plane_of(x.value().shape(), values);
  eps = number(values, "eps");
  momentum = number_or(values, "momentum", 0);
  has_activation = values.contains("activation");
  floor = number_or(values, "min_val", has_activation ? 0 : -HUGE_VAL);
  ceiling = number_or(values, "max_val", HUGE_VAL);
}

}  // namespace opsweep::batch_norm
