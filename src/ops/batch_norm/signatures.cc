#include "ops/batch_norm/signatures.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace opsweep::batch_norm {
namespace {

constexpr std::array<std::string_view, 3> kNames{"batch_norm_train", "batch_norm_infer",
                                                 "batch_norm_bw"};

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
  using enum AttributeType;
  const Input x{"x"};
  const Input scale{.name = "scale", .role = Role::parameter, .source = "moderate"};
  Input bias{.name = "bias", .role = Role::parameter, .source = "normal"};
  const Input running_mean = statistic("running_mean", "running", "normal");
  const Input running_var = statistic("running_var", "running", "positive");
  const Input saved_mean = statistic("saved_mean", "saved", "derived");
  const Input saved_inv_std = statistic("saved_inv_std", "saved", "derived");
  Signature signature{
      .name = std::string(kNames.at(static_cast<std::size_t>(direction))),
      .attributes = {{"eps", real, 1e-5},
                     {"mode", choice, std::nullopt, {"spatial", "per_activation"}},
                     {"activation", choice, std::nullopt, {"none", "relu", "clip", "clamp"}},
                     {"min_val"},
                     {"max_val"}}};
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
                                  {"momentum", real, 0.1, {}, "running"});
      break;
    case Direction::infer:
      signature.summary = "normalises with given statistics, or else with the batch's";
      signature.inputs = {x, scale, bias, running_mean, running_var, saved_mean, saved_inv_std};
      signature.outputs = {{"y", 0}};
      break;
    case Direction::backward:
      signature.summary = "gradients of batch_norm_train, from saved statistics or recomputed ones";
      bias.option = "activation";
      signature.inputs = {{"grad", Role::gradient}, x, scale, bias, saved_mean, saved_inv_std};
      signature.outputs = {{"dx", 1}, {"dscale", 2}, {"dbias", 2}};
      break;
  }
  signature.allow_in_place();
  return signature;
}

std::optional<Direction> direction_of(const Signature& signature) {
  const auto* const found = std::ranges::find(kNames, signature.name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Direction>(found - kNames.begin());
}

Arguments::Arguments(const Call& call) : direction(direction_of(*call.signature).value()) {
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
  const Shape& shape = x.value().shape();
  plane = has_choice(values, "mode", "per_activation")
              ? 1
              : element_count({shape.begin() + 2, shape.end()});
  eps = number(values, "eps");
  momentum = number_or(values, "momentum", 0);
  has_activation = values.contains("activation");
  floor = number_or(values, "min_val", has_activation ? 0 : -HUGE_VAL);
  ceiling = number_or(values, "max_val", HUGE_VAL);
}

}  // namespace opsweep::batch_norm
