#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/attribute.h"

namespace opsweep {

enum class Role : std::uint8_t {
  value,
  gradient,   ///< the gradient that flows in
  condition,  ///< true where it is not zero; bool unless a case says otherwise
  index,      ///< integers below the extent of a dimension; i64 unless a case says otherwise
  parameter,  ///< such as a scale for each channel; `param.dtype` sets them all
  statistic,  ///< a parameter that can be derived from the other inputs
};

constexpr bool is_parameter(Role role) { return role >= Role::parameter; }
/// Whether `dtype=` and `input=` pass such an input by.
constexpr bool has_own_type(Role role) { return role == Role::condition || role == Role::index; }

/// A dimension that a case line can size by name, as in `K=64`.
struct DimSpec {
  std::string name;
  std::int64_t default_extent = 1;
  /// Whether an element of a result depends on all indices along it.
  bool is_reduced = false;
};

inline bool is_derived_dim(const std::string& name) { return name.starts_with('?'); }
/// Nothing for the name of a dimension.
std::optional<std::int64_t> extent_in_name(std::string_view name);

/// How an operand's dtype follows from another: an output's from its input's, and an input's from
/// what `dtype=` says.
enum class DTypeRule : std::uint8_t {
  any,      ///< a case may choose
  same,     ///< that very dtype
  real,     ///< its real type
  complex,  ///< its complex type
  index,    ///< i64 unless a case says i32
  named,    ///< the one that the choice `Output::dtype_attribute` names
};

DType dtype_by(DTypeRule rule, DType other);

struct Input {
  std::string name;
  Role role = Role::value;
  /// The names of its dimensions, where the signature declares any. "3" is an axis of that extent,
  /// and "?3" one that the operator derives, and that has this extent at the default sizes.
  std::vector<std::string> dims;
  /// Set if it has this dtype whatever `dtype=` says. If that is no floating type, `input=` passes
  /// it by too.
  std::optional<DType> dtype;
  /// For an index: the dimension that it counts along.
  std::string indexes;
  /// Empty unless it is optional. It is present if the attribute of this name is set, or else if
  /// the case says OPTION=yes.
  std::string option;
  /// For a member of a variadic list: the attribute that counts the members, and its own place.
  std::string count;
  std::int64_t position = 0;
  /// If so, an attribute of the same name may stand in for the tensor.
  bool may_be_scalar = false;
  /// Whether a case line may give it a shape, as in `b.shape=5x1`.
  bool has_own_shape = false;
  /// What fills it unless a case says otherwise; empty for the usual distribution.
  std::string source;
  /// For an optional input: the value that has the effect of leaving it out.
  double if_absent = 0;
  /// For the manual, if the role does not say it.
  std::string summary;
  /// If set, the choice that names its dtype. `dtype` is then that choice's default.
  std::string dtype_attribute;
  DTypeRule dtype_rule = DTypeRule::any;
  /// If so, no input family gives it an integer zero, on which a kernel may trap.
  bool is_divisor = false;
};

struct Output {
  std::string name;
  /// The input whose dtype and placement it takes by default. There is no such output without that
  /// input.
  std::size_t like = 0;
  std::string option;
  std::vector<std::string> dims;
  DTypeRule dtype = DTypeRule::any;
  /// Whether its shape may be neither that input's nor the one that it broadcasts to.
  bool is_reshaped = false;
  /// The inputs of which it may be the very same view.
  std::vector<std::size_t> may_alias;
  /// Set if its default dtype is this, and does not follow that input's.
  std::optional<DType> own_dtype;
  /// Set if it is the new value of this input, which a function in Python changes in place.
  std::optional<std::size_t> updates;
  std::string dtype_attribute;

  [[nodiscard]] DType default_dtype(DType of_like) const;
};

/// A key that an operator adds to each input, for its own way of filling them.
struct InputKey {
  std::string name;
  std::string default_value;
  bool is_number = false;
  /// If set, it applies only where this earlier key has another value than its default.
  std::string needs;
  /// The cost of naming it in a cause, from 1 for a key that kernels branch on to 3.
  double cause_bits = 2;
};

/// A choice among dtypes, which is read under their aliases too. The first is its default.
Attribute dtype_choice(std::string name, const std::vector<DType>& dtypes);
/// The value of one that is known to be present.
DType named_dtype(const Attributes& values, std::string_view name);

/// What an operator takes and gives, as plain data. Kernels may see this much of it, and no more.
struct Signature {
  std::string name;
  std::string summary;
  std::vector<DimSpec> dims;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Attribute> attributes;
  std::vector<DType> dtypes{DType::f32, DType::f16, DType::bf16};
  std::vector<InputKey> input_keys;
  /// For `input=uniform` in a case that gives no range, if the usual one would miss the domain.
  std::optional<std::array<double, 2>> usual_range;
  /// Further dtypes, which a backend gets only if it claims them, and only suites of their own try.
  /// Inputs use all their bits and range.
  std::vector<DType> extra_dtypes;

  /// Adds a list of up to `most` inputs, NAME0, NAME1 and so on, and the attribute that counts
  /// them. A "#" in a dimension's name stands for the member's place.
  void add_variadic(const Input& input, const Attribute& count, std::int64_t most);
  /// Lets each output be the very same view as any input.
  void allow_in_place();

  /// The index of the first input that is a value, and has no dtype of its own.
  [[nodiscard]] std::size_t lead() const;
  /// The options that are not attributes, such as "saved" and "running".
  [[nodiscard]] std::vector<std::string> options() const;
  // Null if there is none.
  [[nodiscard]] const Attribute* find_attribute(std::string_view key) const;
  [[nodiscard]] const Attribute* find_attribute(AttributeType type) const;
  /// Whether its calls hold the operands of several ranks. Each rank has one input and one output.
  [[nodiscard]] bool has_mesh() const { return find_attribute(AttributeType::mesh) != nullptr; }
  [[nodiscard]] std::vector<DType> dtypes_of(Role role) const;
  [[nodiscard]] bool is_extra(Role role, DType dtype) const;
  // These throw InvalidError for a dtype that the operand cannot have.
  void check_dtype(const Input& input, DType dtype) const;
  void check_dtype(std::string_view operand, Role role, DType dtype) const;

  /// For an output whose input is not a tensor in some call.
  [[nodiscard]] std::string why_absent(std::size_t output) const;
  /// As Python spells it: "elu_bw(grad, x, *, alpha=1) -> dx". An operand that may be a scalar is
  /// "b|scalar" if those are marked.
  [[nodiscard]] std::string to_string(bool marks_scalars = false) const;
};

}  // namespace opsweep
