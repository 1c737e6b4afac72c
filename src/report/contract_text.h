#pragma once

#include <string>
#include <vector>

#include "ops/signature.h"

namespace opsweep {

/// What a signature's text leaves out, such as "uplo: one of L, U". A plain tensor or number that
/// every call has needs no note.
std::vector<std::string> operand_notes(const Signature& signature);

}  // namespace opsweep
