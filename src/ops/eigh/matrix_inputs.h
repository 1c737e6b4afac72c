#pragma once

#include "ops/input_generator.h"

namespace opsweep::eigh {

/// Fills a stack of Hermitian matrices, of which `uplo` names the triangle that counts.
const InputGenerator& matrix_generator();

}  // namespace opsweep::eigh
