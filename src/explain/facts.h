#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "case/case.h"
#include "case/operand_settings.h"

/// What can be said about a case without running it: its keys, and what follows from them.
/// docs/reference/explain.md lists them.
namespace opsweep {

/// A word, a number, or both, as `alpha=1.5` and `scale=tiny` are.
struct FactValue {
  std::string word;
  double number = NAN;

  [[nodiscard]] std::string to_string() const;
  /// By word if both have one, so that `nan` equals itself and 0 is not -0.
  bool operator==(const FactValue& other) const;
};

// Besides kAllOutputs and kAllParameters, these stand for several operands.
inline constexpr std::string_view kAnyOperand = "any";
inline constexpr std::string_view kAllInputs = "in";

// The names of the facts of one element: an input's value there, and its magnitude.
inline constexpr std::string_view kElementValue = "value";
inline constexpr std::string_view kElementMagnitude = "abs";

/// The name of a fact, such as `op`, `width` or `grad.dtype`.
struct Fact {
  /// An operand or a group of them. Empty for the case, or for the operand that a line describes.
  std::string operand;
  std::string name;
  /// Whether an input's name alone stands for its value, as `x` does for `x.value`.
  bool is_abridged = false;

  [[nodiscard]] bool is_of_element() const {
    return !operand.empty() && (name == kElementValue || name == kElementMagnitude);
  }
  [[nodiscard]] std::string to_string() const;
  bool operator==(const Fact&) const = default;
};

/// A fact that an operand may have.
struct OperandFact {
  enum class Source : std::uint8_t { key, number, contiguous, placement, present };

  std::string_view name;
  bool is_number = false;
  /// Empty for a key of the case line.
  std::string_view meaning;
  Source source = Source::key;
  /// Of a derived number.
  std::size_t index = 0;
};

/// The keys that every operand has, in the order of Property, and then the derived facts.
std::span<const OperandFact> operand_facts();

/// The derived facts of a whole case.
std::span<const OperandFact> whole_case_facts();

/// The facts that are the last entries of a list of sizes, from the end: `stride_w`, `stride_h` and
/// `stride_d`. None for another attribute.
std::vector<std::string> entry_names(const Attribute& attribute);

/// One operand of a signature, as one case has it.
struct OperandView {
  std::string_view name;
  bool is_input = false;
  bool is_parameter = false;
  /// Both are null if the case does without it.
  const Operand* operand = nullptr;
  const Properties* properties = nullptr;
  const Operator* op = nullptr;

  [[nodiscard]] bool is_in(std::string_view name_or_group) const;
  /// Nothing if it does not apply.
  [[nodiscard]] std::optional<FactValue> fact(const OperandFact& which) const;
};

class CaseFacts {
 public:
  /// Takes a canonical line, whose input files need not exist any more. Throws Error.
  CaseFacts(std::string_view line, const Registry& operators);
  CaseFacts(const CaseFacts&) = delete;
  CaseFacts& operator=(const CaseFacts&) = delete;

  /// A case that cannot exist has no facts of operands.
  [[nodiscard]] bool is_valid() const { return !case_.invalid; }

  /// No value if the fact does not apply, and one for each member of a group of operands.
  [[nodiscard]] std::vector<FactValue> of(const Fact& fact) const;

  /// Those that belong to no operand.
  [[nodiscard]] const std::vector<std::pair<std::string, FactValue>>& of_whole() const {
    return whole_;
  }
  [[nodiscard]] const std::vector<OperandView>& operands() const { return operands_; }
  /// The operand that keys without a prefix describe. Only for a valid case.
  [[nodiscard]] const OperandView& lead() const { return operands_.at(lead_); }

 private:
  void add_operands(const SettingMap& settings);
  void add_keys(const SettingMap& settings);
  void add_problem();
  void add_named_axes();

  Case case_;
  OperandSettings properties_;
  std::vector<OperandView> operands_;
  std::size_t lead_ = 0;
  std::vector<std::pair<std::string, FactValue>> whole_;
};

}  // namespace opsweep
