#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opsweep/attributes.h"

namespace opsweep {

enum class Role : std::uint8_t {
  value,
  gradient,   ///< the gradient that flows in
  condition,  ///< true where it is not zero; bool unless a case says otherwise
  parameter,  ///< has the signature's parameter shape, not the call's shape
  statistic,  ///< a parameter that can be derived from the other inputs
};

constexpr bool has_parameter_shape(Role role) { return role >= Role::parameter; }

/// The optional parts that a call has, such as "saved" and "running". Each operand or attribute of
/// such a part names it as its `option`. An attribute that is set is an option of its name too.
using OptionSet = std::set<std::string, std::less<>>;

struct Input {
  std::string name;
  Role role = Role::value;
  /// If so, an attribute of the same name may stand in for the tensor.
  bool may_be_scalar = false;
  /// Empty unless it is optional.
  std::string option;
  /// The family that fills it unless a case names another; empty for the usual one.
  std::string source;
  /// Set for a stack of Hermitian matrices: the attribute, "L" or "U", that says which triangle
  /// counts. Such an input is filled from the matrix families.
  std::string triangle;
  /// For an optional elementwise operand: the value that has the effect of leaving it out.
  double if_absent = 0;
};

struct Output {
  std::string name;
  /// The input whose shape, dtype and placement it takes by default. There is no such output
  /// without that input.
  std::size_t like = 0;
  std::string option;
  /// If set, gives its shape from that input's.
  Shape (*shape)(const Shape&, const Attributes&) = nullptr;
  /// If set, gives the only dtype that it may have from that input's.
  DType (*dtype)(DType) = nullptr;
  /// If so, it has the shape to which the inputs broadcast, not that of `like`.
  bool has_call_shape = false;
};

/// A list of whole numbers is held as text.
enum class ListForm : std::uint8_t {
  none,
  integers,  ///< "2x4"
  pairs,     ///< "0:1+1:0", or "none"
};

struct Attribute {
  std::string name;
  std::optional<AttributeValue> default_value;
  /// Empty for a number. They are read in any letter case, and reach backends as spelt here.
  std::vector<std::string> choices;
  std::string option;
  bool is_integer = false;
  /// The choices of a list are patterns, which the signature spells out for backends.
  ListForm list = ListForm::none;
  /// Another name that it is read under, or empty.
  std::string alias;

  /// The one spelling of a value. Throws Error for one of the wrong type.
  [[nodiscard]] AttributeValue checked(const AttributeValue& value) const;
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
  /// Removes attributes that say nothing, and adds the defaults that depend on others.
  void (*simplify)(Attributes&) = nullptr;
  /// Returns the rule that a call of this shape breaks, or nothing.
  std::optional<std::string> (*broken_shape_rule)(const Shape&, const Attributes&,
                                                  const OptionSet&) = nullptr;
  Shape (*parameter_shape)(const Shape&, const Attributes&) = nullptr;
  std::vector<DType> dtypes{DType::f32, DType::f16, DType::bf16, DType::bfp8, DType::bfp4};
  /// For a case that gives none. This one lets `input=patterns` hold every 16-bit value.
  Shape default_shape{256, 256};
  /// If so, every rank of the attribute `mesh` has the operands, and shapes are those of one rank.
  bool is_collective = false;
  /// As `simplify`, and after it, for what depends on the call's shape.
  void (*settle)(const Shape&, Attributes&) = nullptr;
  /// Returns the rule that a call in this dtype breaks, or nothing.
  std::optional<std::string> (*broken_dtype_rule)(DType, const Attributes&) = nullptr;
  /// If so, each element of a result comes from the same element of each input.
  bool is_elementwise = false;
  /// If so, each input but a gradient may have any shape, and together they broadcast to the
  /// call's.
  bool broadcasts = false;
  /// For `input=uniform` in a case that gives no range, if the usual one would miss the domain.
  std::optional<std::array<double, 2>> usual_range;

  /// The index of the first input that is a value.
  [[nodiscard]] std::size_t lead() const;
  [[nodiscard]] bool may_broadcast(const Input& input) const {
    return broadcasts && input.role != Role::gradient;
  }
  /// Whether it has its input's shape, whatever that is, and sums over the rest of the call's.
  [[nodiscard]] bool is_summed(const Output& output) const {
    return broadcasts && !output.has_call_shape;
  }
  /// From each input's shape, or nothing for one that is not a tensor. Throws InvalidError if they
  /// do not fit together.
  [[nodiscard]] Shape call_shape(const std::vector<std::optional<Shape>>& shapes) const;
  [[nodiscard]] Shape call_shape(const Operands& input_tensors) const;
  /// The attributes that do not stand for inputs, in order. A choice is given as its index, and
  /// one that is unset as NaN.
  [[nodiscard]] std::vector<double> numbers_of(const Attributes& values) const;

  /// The options that are not attributes.
  [[nodiscard]] std::vector<std::string> options() const;
  // The shape of an operand in a call whose shape has been checked.
  [[nodiscard]] Shape shape_of(std::size_t input, const Shape& shape,
                               const Attributes& values) const;
  [[nodiscard]] Shape shape_of_output(std::size_t output, const Shape& shape,
                                      const Attributes& values) const;

  /// Adds the defaults. Throws Error for an unknown name or a value of the wrong type.
  [[nodiscard]] Attributes with_defaults(const Attributes& given) const;
  /// Adds those that depend on the call's shape too.
  [[nodiscard]] Attributes with_defaults(const Attributes& given, const Shape& shape) const;

  // These throw InvalidError.
  void check_attributes(const Attributes& values) const;
  void check_shape(const Shape& shape, const Attributes& values, const OptionSet& chosen) const;
  void check_dtype(std::string_view operand, Role role, DType dtype) const;
  void check_dtype_rule(DType dtype, const Attributes& values) const;
  void check_output(std::size_t output, const Geometry& geometry, DType like) const;
  /// For a collective, those of one rank.
  void check_operands(const Operands& input_tensors, const Operands& output_tensors,
                      const Attributes& values) const;

  /// For an output whose input is not a tensor in some call.
  [[nodiscard]] std::string why_absent(std::size_t output) const;

  /// As Python spells it: "elu_bw(grad, x, *, alpha=1) -> dx".
  [[nodiscard]] std::string to_string() const;
};

/// Throws Error, with a suggestion, if there is none of that name.
const Signature& find_signature(std::string_view name);

/// One use of an operator. A collective has the operands of every rank, one rank after another,
/// unless `rank` is set.
struct Call {
  const Signature* signature = nullptr;
  Operands inputs;
  Operands outputs;
  Attributes attributes;
  /// Set in a process that is one rank of a mesh, and holds that rank's operands alone.
  std::optional<std::int64_t> rank;
  /// In a sweep, the stretch of memory that holds every operand and its guard zones. It starts on a
  /// page. A backend on another device copies it there and back whole.
  std::span<std::byte> memory;

  /// The same call on a copy of `memory` that starts there. `owner` keeps that alive.
  [[nodiscard]] Call moved_to(std::byte* start, const std::shared_ptr<void>& owner = {}) const;

  // As shown to a person: "x", or "rank 1's x".
  [[nodiscard]] std::string input_name(std::size_t index) const;
  [[nodiscard]] std::string output_name(std::size_t index) const;
};

std::string to_string(const AttributeValue& value);

/// The value of a numeric attribute that is known to be present.
double number(const Attributes& attributes, std::string_view name);

/// The numbers of a list attribute that is known to be present; two for each pair.
std::vector<std::int64_t> integers(const Attributes& attributes, std::string_view name);
std::string format_list(ListForm form, const std::vector<std::int64_t>& numbers);

}  // namespace opsweep
