#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "kernels/cpu/batch_norm/batch_norm.h"
#include "kernels/cpu/eigh/eigh.h"
#include "kernels/cpu/elementwise.h"
#include "ops/batch_norm/signatures.h"
#include "ops/eigh/signatures.h"
#include "opsweep/error.h"
#include "opsweep/kernels.h"
#include "support/float_environment.h"

namespace opsweep {
namespace {

// The addresses that a tensor's buffers span, gaps between strided elements included.
class Footprint {
 public:
  explicit Footprint(const std::optional<Tensor>& tensor) {
    if (!tensor) return;
    for (std::size_t i = 0; i < tensor->geometry().buffer_count(); ++i) {
      const std::span<std::byte> buffer = tensor->buffer(i);
      const auto begin = reinterpret_cast<std::uintptr_t>(buffer.data());
      if (!buffer.empty()) ranges_.push_back({begin, begin + buffer.size()});
    }
    std::ranges::sort(ranges_, {}, &Range::begin);
  }

  [[nodiscard]] bool overlaps_itself() const {
    const auto collide = [](Range a, Range b) { return b.begin < a.end; };
    return std::ranges::adjacent_find(ranges_, collide) != ranges_.end();
  }

  [[nodiscard]] bool overlaps(const Footprint& other) const {
    auto a = ranges_.begin();
    auto b = other.ranges_.begin();
    while (a != ranges_.end() && b != other.ranges_.end()) {
      if (a->begin < b->end && b->begin < a->end) return true;
      ++(a->end <= b->begin ? a : b);
    }
    return false;
  }

 private:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;
  };
  std::vector<Range> ranges_;
};

bool is_same_view(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  const Geometry& first = a.geometry();
  const Geometry& second = b.geometry();
  if (first.placement().is_strided() && second.placement().is_strided()) {
    for (std::size_t d = 0; d < a.shape().size(); ++d) {
      if (a.shape()[d] > 1 && first.strides()[d] != second.strides()[d]) return false;
    }
  } else if (first.placement() != second.placement()) {
    return false;
  }
  for (std::size_t i = 0; i < first.buffer_count(); ++i) {
    if (a.address({i, 0}) != b.address({i, 0}) && !a.buffer(i).empty()) return false;
  }
  return a.dtype() == b.dtype();
}

void check_overlaps(const Signature& signature, const Operands& inputs, const Operands& outputs) {
  const std::vector<Footprint> read(inputs.begin(), inputs.end());
  const std::vector<Footprint> written(outputs.begin(), outputs.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto refuse = [&](const std::string& other) {
      throw InvalidError(fmt::format("{}: {} overlaps {} in memory", signature.name,
                                     signature.outputs[i].name, other));
    };
    if (written[i].overlaps_itself()) refuse("itself");
    for (std::size_t j = 0; j < inputs.size(); ++j) {
      if (written[i].overlaps(read[j]) && !is_same_view(*outputs[i], *inputs[j])) {
        refuse(signature.inputs[j].name);
      }
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (written[i].overlaps(written[j])) refuse(signature.outputs[j].name);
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
  if (batch_norm::direction_of(signature)) {
    return cpu::run_batch_norm({&signature, inputs, outputs, values});
  }
  if (eigh::is_eigh(signature)) return cpu::run_eigh({&signature, inputs, outputs, values});
  const cpu::BlockKernel kernel = cpu::make_block_kernel(signature.name, values);
  if (!kernel.run) throw Error(fmt::format("{} has no native kernel", signature.name));
  cpu::run_elementwise(kernel, inputs, outputs);
}

}  // namespace opsweep
