#pragma once

#include <dnnl.hpp>
#include <span>
#include <stdexcept>
#include <string_view>

#include "opsweep/backend.h"

namespace opsweep::onednn {

/// Thrown for a call that oneDNN does not support.
class Declined : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// These give null for an operand that the call lacks.
const OpsweepTensor* find_input(const OpsweepCall& call, std::string_view name);
const OpsweepTensor* find_output(const OpsweepCall& call, std::string_view name);

/// The tensor's own shape, type and strides. If `flattens`, all dimensions after the first become
/// one. Throws Declined, or dnnl::error for strides that oneDNN refuses.
dnnl::memory::desc describe(const OpsweepTensor& tensor, bool flattens);

/// Empty for null. Throws Declined unless the tensor is dense f32, as oneDNN's parameters are.
std::span<float> parameter_values(const OpsweepTensor* tensor);

}  // namespace opsweep::onednn
