#pragma once

#include <string>

#include "case/case.h"
#include "case/operand_settings.h"

namespace opsweep {

// These throw InvalidError, naming the operand, if its properties do not go together, or if its
// values do not fit it.
Operand make_input(const Operator& op, const Problem& problem, std::size_t index,
                   const Properties& properties);
Operand make_output(const Operator& op, const Problem& problem, std::size_t index,
                    const Properties& properties);

}  // namespace opsweep
