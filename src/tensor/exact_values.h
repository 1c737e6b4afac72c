#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string>

#include "opsweep/tensor.h"

/// Access to elements that f32 cannot hold.
namespace opsweep {

/// Holds a value of any floating or complex type, or an integer up to 2^53.
using ExactValue = std::complex<double>;

/// Reads elements in row-major order from position `first`.
void read_exact(const Tensor& tensor, std::int64_t first, std::span<ExactValue> values);

/// Rounds each part to nearest even, by way of f32 for narrower types. A real tensor takes the real
/// parts.
void write_exact(const Tensor& tensor, std::int64_t first, std::span<const ExactValue> values);

/// With enough digits to tell any two values of the type apart: "0.5", or "0.5-2i".
std::string format_exact(ExactValue value, DType dtype);

}  // namespace opsweep
