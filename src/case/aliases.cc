#include "case/aliases.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "opsweep/error.h"

namespace opsweep {
namespace {

[[noreturn]] void refuse_alias(const Operand& operand, std::string_view target,
                               std::string_view reason) {
  throw InvalidError(fmt::format("{} cannot be an alias of {}: {}", operand.name, target, reason));
}

void check_same_view(const Operand& operand, const Operand& target) {
  const auto compare = [&](const auto& describe) {
    const std::string own = describe(operand);
    const std::string other = describe(target);
    if (own == other) return;
    refuse_alias(operand, target.name,
                 fmt::format("it has {}, but {} has {}", own, target.name, other));
  };
  compare([](const Operand& each) { return "shape=" + format_dims(each.geometry.shape()); });
  compare([](const Operand& each) {
    return fmt::format("dtype={}", to_string(each.geometry.dtype()));
  });
  compare([](const Operand& each) {
    const Geometry& geometry = each.geometry;
    if (!geometry.placement().is_strided()) return to_string(geometry.placement());
    return fmt::format("strides={} offset={}", format_dims(geometry.strides()), each.offset);
  });
}

// Returns whether the operand is an alias.
bool link_alias(const OperandSettings& settings, const Case& subject, const Properties& properties,
                Operand& operand) {
  const std::string& name = properties.of(Property::alias);
  if (name == kUnset) return false;
  const std::vector<Input>& inputs = subject.op->signature().inputs;
  const std::size_t target = std::ranges::find(inputs, name, &Input::name) - inputs.begin();
  if (!subject.inputs[target]) refuse_alias(operand, name, "the case has no such tensor");
  if (settings.inputs[target].value().of(Property::alias) != kUnset) {
    refuse_alias(operand, name, "the aliases go round in a circle");
  }
  check_same_view(operand, subject.inputs[target].value());
  operand.alias = target;
  return true;
}

void check_passed_twice(const Case& subject, std::size_t index) {
  const Operand& input = subject.inputs[index].value();
  const std::size_t target = input.alias.value();
  const std::string& name = subject.inputs[target].value().name;
  if (subject.problem.inputs[index].value().indexes !=
      subject.problem.inputs[target].value().indexes) {
    refuse_alias(input, name, "they do not index the same dimension");
  }
  for (const Output& output : subject.op->signature().outputs) {
    if (output.updates != index && output.updates != target) continue;
    refuse_alias(input, name, "the operator changes one of them in place");
  }
}

void check_in_place(const Case& subject, std::size_t index) {
  const Operand& output = subject.outputs[index].value();
  const std::size_t target = output.alias.value();
  const std::string& name = subject.inputs[target].value().name;
  if (std::ranges::count(subject.op->signature().outputs[index].may_alias, target) == 0) {
    refuse_alias(output, name, fmt::format("{} does not work in place there", subject.op->name()));
  }
  for (const std::optional<Operand>& earlier : std::span(subject.outputs).first(index)) {
    if (!earlier || earlier->alias != target) continue;
    refuse_alias(output, name, earlier->name + " is written there too");
  }
}

}  // namespace

void link_aliases(const OperandSettings& settings, Case& subject) {
  for (std::size_t i = 0; i < subject.inputs.size(); ++i) {
    std::optional<Operand>& input = subject.inputs[i];
    if (!input || !link_alias(settings, subject, settings.inputs[i].value(), *input)) continue;
    check_passed_twice(subject, i);
    input->source = {};
  }
  for (std::size_t i = 0; i < subject.outputs.size(); ++i) {
    std::optional<Operand>& output = subject.outputs[i];
    if (output && link_alias(settings, subject, settings.outputs[i].value(), *output)) {
      check_in_place(subject, i);
    }
  }
}

}  // namespace opsweep
