#include "kernels/checked_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>

#include "ops/collectives/signatures.h"
#include "opsweep/error.h"
#include "tensor/overlap.h"

namespace opsweep {
namespace {

// The memory that a tensor's elements take.
class Footprint {
 public:
  explicit Footprint(const std::optional<Tensor>& tensor) {
    if (!tensor) return;
    if (tensor->geometry().placement().is_strided()) strided_ = &*tensor;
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
      if (a->begin < b->end && b->begin < a->end) {
        const bool may_interleave = strided_ != nullptr && other.strided_ != nullptr;
        return !may_interleave || elements_overlap(*strided_, *other.strided_);
      }
      ++(a->end <= b->begin ? a : b);
    }
    return false;
  }

 private:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;
  };
  // One for each buffer, gaps between strided elements included.
  std::vector<Range> ranges_;
  const Tensor* strided_ = nullptr;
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

// `may_share(output, input)` says which may be the very same view.
template <class MayShare>
void check_overlaps(const Call& call, const MayShare& may_share) {
  const std::vector<Footprint> read(call.inputs.begin(), call.inputs.end());
  const std::vector<Footprint> written(call.outputs.begin(), call.outputs.end());
  for (std::size_t i = 0; i < written.size(); ++i) {
    const auto refuse = [&](const std::string& other) {
      throw InvalidError(fmt::format("{}: {} overlaps {} in memory", call.signature->name,
                                     call.output_name(i), other));
    };
    if (written[i].overlaps_itself()) refuse("itself");
    for (std::size_t j = 0; j < read.size(); ++j) {
      if (!written[i].overlaps(read[j])) continue;
      if (!may_share(i, j) || !is_same_view(*call.outputs[i], *call.inputs[j])) {
        refuse(call.input_name(j));
      }
    }
    for (std::size_t j = 0; j < i; ++j) {
      if (written[i].overlaps(written[j])) refuse(call.output_name(j));
    }
  }
}

void check_ranks(const Call& call) {
  const Signature& signature = *call.signature;
  const Tensor& first = *call.inputs[0];
  signature.check_shape(first.shape(), call.attributes, {});
  const Shape mesh = integers(call.attributes, "mesh");
  if (std::ssize(call.inputs) != element_count(mesh) || call.outputs.size() != call.inputs.size()) {
    throw InvalidError(fmt::format(
        "{}: mesh {} has {} ranks, but there are {} inputs and {} outputs", signature.name,
        format_dims(mesh), element_count(mesh), call.inputs.size(), call.outputs.size()));
  }
  for (std::size_t rank = 0; rank < call.inputs.size(); ++rank) {
    const std::optional<Tensor>& x = call.inputs[rank];
    if (x && (x->shape() != first.shape() || x->dtype() != first.dtype())) {
      throw InvalidError(fmt::format("{}: {} is {} {}, but {} is {} {}", signature.name,
                                     call.input_name(rank), format_dims(x->shape()),
                                     to_string(x->dtype()), call.input_name(0),
                                     format_dims(first.shape()), to_string(first.dtype())));
    }
    try {
      signature.check_operands({x}, {call.outputs[rank]}, call.attributes);
    } catch (const InvalidError& error) {
      throw InvalidError(fmt::format("{}, on rank {}", error.what(), rank));
    }
  }
}

Call checked_collective(const Signature& signature, const Operands& inputs, const Operands& outputs,
                        Attributes given) {
  if (inputs.empty() || !inputs[0]) {
    throw InvalidError(fmt::format("{}: x is missing, on rank 0", signature.name));
  }
  given.try_emplace("mesh", std::to_string(inputs.size()));
  Call call{&signature, inputs, outputs, signature.with_defaults(given, inputs[0]->shape())};
  check_ranks(call);
  const collectives::Operation operation = collectives::operation_of(signature);
  const bool works_in_place = operation == collectives::Operation::all_reduce ||
                              operation == collectives::Operation::broadcast;
  check_overlaps(call, [&](std::size_t y, std::size_t x) { return works_in_place && x == y; });
  return call;
}

}  // namespace

Call checked_call(std::string_view op, const Operands& inputs, const Operands& outputs,
                  const Attributes& attributes) {
  const Signature& signature = find_signature(op);
  if (signature.is_collective) return checked_collective(signature, inputs, outputs, attributes);
  Call call{&signature, inputs, outputs, signature.with_defaults(attributes)};
  signature.check_attributes(call.attributes);
  signature.check_operands(inputs, outputs, call.attributes);
  check_overlaps(call, [](std::size_t, std::size_t) { return true; });
  check_native_placements(call);
  return call;
}

void check_native_placements(const Call& call) {
  const Signature& signature = *call.signature;
  if (signature.is_elementwise || signature.is_collective) return;
  const auto check = [&](const auto& declared, const Operands& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i] || tensors[i]->geometry().placement().is_strided()) continue;
      throw Error(fmt::format("{}: the native kernel takes no tiles or shards, but {} has {}",
                              signature.name, declared[i].name,
                              to_string(tensors[i]->geometry().placement())));
    }
  };
  check(signature.inputs, call.inputs);
  check(signature.outputs, call.outputs);
}

}  // namespace opsweep
