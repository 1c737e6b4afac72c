#include <fmt/format.h>

#include <functional>

#include "kernels/cpu/elementwise.h"
#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "support/float_environment.h"

namespace opsweep {
namespace {

bool is_same_view(const Tensor& a, const Tensor& b) {
  const Geometry& first = a.geometry();
  const Geometry& second = b.geometry();
  if (first.placement().is_strided() && second.placement().is_strided()) {
    if (first.strides() != second.strides()) return false;
  } else if (first.placement() != second.placement()) {
    return false;
  }
  return a.dtype() == b.dtype() && a.buffer(0).data() == b.buffer(0).data();
}

// Compares first buffers only: tensors of several buffers share all of them or none.
bool shares_memory(const Tensor& a, const Tensor& b) {
  const std::span<std::byte> first = a.buffer(0);
  const std::span<std::byte> second = b.buffer(0);
  const std::less<> before;
  return before(first.data(), second.data() + second.size()) &&
         before(second.data(), first.data() + first.size());
}

void check_overlaps(const Signature& signature, const Operands& inputs, const Operands& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Tensor>& output = outputs[i];
    if (!output) continue;
    const auto refuse = [&](const std::string& other) {
      throw InvalidError(fmt::format("{}: {} overlaps {} in memory", signature.name,
                                     signature.outputs[i].name, other));
    };
    for (std::size_t j = 0; j < inputs.size(); ++j) {
      const std::optional<Tensor>& input = inputs[j];
      if (input && shares_memory(*output, *input) && !is_same_view(*output, *input)) {
        refuse(signature.inputs[j].name);
      }
    }
    for (std::size_t j = 0; j < i; ++j) {
      const std::optional<Tensor>& other = outputs[j];
      if (other && shares_memory(*output, *other)) refuse(signature.outputs[j].name);
    }
  }
}

}  // namespace

void compute(std::string_view op, const Operands& inputs, const Operands& outputs,
             const Attributes& attributes) {
  const CleanFloatEnvironment environment;
  const Signature& signature = find_signature(op);
  const Attributes values = signature.with_defaults(attributes);
  signature.check_attributes(values);
  signature.check_operands(inputs, outputs, values);
  check_overlaps(signature, inputs, outputs);
  const cpu::BlockKernel kernel = cpu::make_block_kernel(signature.name, values);
  if (!kernel.run) throw Error(fmt::format("{} has no native kernel", signature.name));
  cpu::run_elementwise(kernel, inputs, outputs);
}

}  // namespace opsweep
