#pragma once

#include "case/case.h"
#include "case/operand_settings.h"

namespace opsweep {

/// Sets `Operand::alias` in a case whose operands are made. Throws InvalidError if two of them
/// cannot be one tensor.
void link_aliases(const OperandSettings& settings, Case& subject);

}  // namespace opsweep
