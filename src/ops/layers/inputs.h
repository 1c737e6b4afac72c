#pragma once

#include "ops/input_generator.h"

namespace opsweep::layers {

/// The families of a traced operator's inputs, and those for indices, masks, ties and factors.
/// docs/operators/layers.md says what each holds.
const InputGenerator& input_generator();

}  // namespace opsweep::layers
