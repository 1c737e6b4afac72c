#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "case/case_size.h"
#include "ops/sweep_space.h"
#include "plan/suite.h"

namespace opsweep {

/// Builds an operator's cases from its SweepSpace. The settings that it takes and gives are those
/// that differ from the usual case.
class CaseSpace {
 public:
  /// The operator must outlive it.
  explicit CaseSpace(const Operator& op) : op_(op), space_(op.sweep_space()) {}

  [[nodiscard]] const Operator& op() const { return op_; }
  [[nodiscard]] const SweepSpace& declared() const { return space_; }

  /// With those of the usual case, in the first dtype.
  [[nodiscard]] Settings whole(const Settings& settings) const;
  /// As work_of, by the operator's weight. Infinite for an invalid case.
  [[nodiscard]] double work(const Settings& settings) const;
  /// Whether the case is valid, and its values are within the operator's domain.
  [[nodiscard]] bool allows(const Settings& settings) const;

  /// A key that every case has, as this operator spells it.
  [[nodiscard]] Settings::value_type setting(std::string_view key, std::string value) const;
  [[nodiscard]] Alternatives dtypes() const;
  /// One alternative of each axis.
  [[nodiscard]] static Settings draw(const std::vector<Alternatives>& axes, Dice& dice);

  /// The operands' `key` is `value`, for all that are strided.
  [[nodiscard]] Settings for_all_strided(std::string_view key, const std::string& value) const;
  /// The same for one operand, which no output follows.
  [[nodiscard]] static Settings for_one(const std::string& operand, std::string_view key,
                                        const std::string& value);
  /// Each output in the place of an input, and each input passed as an earlier one.
  [[nodiscard]] Alternatives aliases() const;

  [[nodiscard]] static Shape usual_extents(const ShapeForm& form);
  /// Shrinks the dimensions other than `kept` until the case takes `most_work`, if they can. Gives
  /// the sizes, and the work that is left.
  [[nodiscard]] std::pair<Settings, double> shrunk(const ShapeForm& form, Shape extents,
                                                   std::size_t kept, double most_work) const;
  /// Odd extents at which an operand has just over this many elements, within `most_work`.
  [[nodiscard]] std::optional<Shape> grown(const ShapeForm& form, double elements,
                                           double most_work) const;

 private:
  [[nodiscard]] std::optional<Shape> grown_along(const ShapeForm& form,
                                                 const std::vector<std::size_t>& dims,
                                                 double elements) const;

  const Operator& op_;
  SweepSpace space_;
};

/// Whether it may take sizes besides those of its limits.
inline bool is_stretchable(const SweptDim& dim) { return dim.limits <= Limits::batch; }

}  // namespace opsweep
