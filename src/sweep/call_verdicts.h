// Turns what a call into the backend threw, or how its results compared, into a verdict.
#pragma once

#include <functional>
#include <optional>

#include "backends/backend.h"
#include "sweep/verdict.h"

namespace opsweep {

Verdict verdict_of(Comparison comparison, bool detailed);
Verdict verdict_of(const Unsupported& refusal);

/// A later call that the backend declines does not undo the failure of an earlier one.
Verdict graver(const Verdict& earlier, const Verdict& later);

/// Whether a call with this fault, or none, got as far as writing its outputs.
bool has_results(const std::optional<Verdict>& fault);

/// Adds any failure of the results to an overrun, a changed input or results that vary, so that a
/// rule for that fault does not hide it. Other faults stay as they are.
Verdict with_results(Verdict fault, const Comparison& results);

/// A verdict if the action, which is a call into the backend, throws.
std::optional<Verdict> guarded(const std::function<void()>& action);

}  // namespace opsweep
