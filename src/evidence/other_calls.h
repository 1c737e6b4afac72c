#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "evidence/evidence.h"
#include "ops/registry.h"

/// Hypotheses that the results are right for another call. The judge itself tests each.
namespace opsweep::evidence {

/// Whether the outputs of a call pass.
using Passes = std::function<bool(const Call&)>;

/// An attribute or optional input that was ignored or misread, operands that were exchanged, or an
/// output that is transposed or conjugated. These give findings without their splits.
std::optional<Finding> find_misread_call(const Operator& op, const Call& call,
                                         const Passes& passes);

/// Another operator with the same operands.
std::optional<Finding> find_sibling(const Registry& operators, const Call& call,
                                    const Passes& passes);

/// The types that are less precise than `dtype`, the most precise first.
std::vector<DType> narrower_types(DType dtype);

/// The same call with its outputs, or with all its operands, in `narrow`.
std::optional<Finding> find_lower_precision(const Operator& op, const Call& call, DType narrow,
                                            const Passes& passes);

}  // namespace opsweep::evidence
