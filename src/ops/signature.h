#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opsweep/attributes.h"

namespace opsweep {

enum class Role : std::uint8_t {
  value,
  gradient,   ///< the gradient that flows in
  condition,  ///< true where it is not zero; bool unless a case says otherwise
};

struct Input {
  std::string name;
  Role role = Role::value;
  /// If so, an attribute of the same name may stand in for the tensor.
  bool may_be_scalar = false;
};

struct Output {
  std::string name;
  /// The input whose dtype and placement it takes by default. It has no such output when scalar.
  std::size_t like = 0;
};

struct Attribute {
  std::string name;
  std::optional<AttributeValue> default_value;
  /// Empty for a number.
  std::vector<std::string> choices;
};

/// What an operator takes and gives. Kernels may see this much of a contract, and no more.
struct Signature {
  std::string name;
  std::string summary;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Attribute> attributes;
  /// Returns the rule that the attributes break, or nothing.
  std::optional<std::string> (*broken_rule)(const Attributes&) = nullptr;

  /// Adds the defaults. Throws Error for an unknown name or a value of the wrong type.
  [[nodiscard]] Attributes with_defaults(const Attributes& given) const;

  // These throw InvalidError.
  void check_attributes(const Attributes& values) const;
  void check_dtype(std::string_view operand, Role role, DType dtype) const;
  void check_output(std::string_view output, const Geometry& geometry) const;
  void check_operands(const Operands& input_tensors, const Operands& output_tensors,
                      const Attributes& values) const;

  /// As Python spells it: "elu_bw(grad, x, *, alpha=1) -> dx".
  [[nodiscard]] std::string to_string() const;
};

/// Throws Error, with a suggestion, if there is none of that name.
const Signature& find_signature(std::string_view name);

/// One use of an operator.
struct Call {
  const Signature* signature = nullptr;
  Operands inputs;
  Operands outputs;
  Attributes attributes;
};

std::string to_string(const AttributeValue& value);

/// The value of a numeric attribute that is known to be present.
double number(const Attributes& attributes, std::string_view name);

}  // namespace opsweep
