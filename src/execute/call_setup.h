#pragma once

#include <cstddef>
#include <cstdint>

#include "case/case.h"
#include "judge/poison.h"

/// What the operands of a case hold before a call, and how a backend gets them.
///
/// A call in place has a tensor for the input and another for the output, like any other. The
/// output starts as a copy of the input, and the backend gets it for both. So the judge, and the
/// next call, still find the input as it was.
namespace opsweep {

/// Their elements and their padding.
void set_inputs(const Case& subject, std::uint64_t seed, const Call& call);

/// The padding of an output is poisoned whatever its elements hold, unless it is an input's copy.
void set_outputs(const Case& subject, const Call& call, Poison poison);

/// The byte that fills what the kernel allocates and does not initialise.
std::uint8_t uninitialised_byte(const Case& subject, Poison poison);

/// The input that this output of the call starts as, or null.
const Tensor* overwritten_input(const Case& subject, const Call& call, std::size_t output);

/// The call that the backend gets.
Call as_passed(const Case& subject, const Call& call);

}  // namespace opsweep
