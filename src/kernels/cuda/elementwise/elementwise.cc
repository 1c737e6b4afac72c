// Plans a call as one pass over its operands. The gradient of a broadcast operand takes more
// passes: its terms are written to a workspace, summed, and then stored in the output's own
// placement.

#include "kernels/cuda/elementwise/elementwise.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "kernels/cuda/elementwise/pass.h"
#include "kernels/cuda/elementwise/sums.h"
#include "kernels/elementwise_call.h"
#include "opsweep/error.h"
#include "support/integers.h"

namespace opsweep::cuda {
namespace {

Walk walk_for(const Geometry& whole, bool is_tiled) {
  const std::int64_t size = whole.size();
  if (!is_tiled) return {size, divide_up(size, kStripLength), size / kStripLength};
  const auto [height, width] = whole.matrix();
  const Extent padded{round_up(height, kTileSide), round_up(width, kTileSide)};
  const std::int64_t strips = size / (height * width) * padded.height * padded.width / kStripLength;
  return {.size = size,
          .strips = strips,
          .whole_strips = padded == whole.matrix() ? strips : 0,
          .is_tiled = true,
          .height = height,
          .width = width,
          .padded_height = Divisor(padded.height),
          .tiles_across = Divisor(padded.width / kTileSide)};
}

Access access_for(const Geometry& geometry, const Storage& storage, const Walk& walk) {
  if (geometry.size() != walk.size) return Access::located;
  if (geometry.is_tiled()) {
    const bool is_plain = storage.sharding == Sharding::none && !is_block_float(storage.dtype);
    return is_plain && walk.whole_strips > 0 ? Access::linear : Access::tiles;
  }
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(storage.data) % 16 == 0;
  return !walk.is_tiled && geometry.is_contiguous() && is_aligned ? Access::linear
                                                                  : Access::located;
}

std::optional<DType> dense_type_of(const Pass& pass) {
  std::optional<DType> found;
  for (const std::span<const Operand> operands :
       {std::span<const Operand>(pass.inputs), {pass.outputs}}) {
    for (const Operand& operand : operands) {
      if (operand.access == Access::none || operand.access == Access::constant) continue;
      const DType dtype = operand.storage.dtype;
      if (operand.access != Access::linear || found.value_or(dtype) != dtype) return std::nullopt;
      found = dtype;
    }
  }
  return pass.keeps_wide ? std::nullopt : found;
}

// Sets a pass's iteration order and operands. Every output has the full broadcast shape.
void lay_out(Pass& pass, const ElementwiseOperands& operands, StorageTables& tables) {
  pass.walk = walk_for(operands.whole, operands.is_tiled);
  const auto describe = [&](const Operands& tensors, std::span<Operand> described) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (!tensors[i]) continue;
      described[i].storage = tables.describe(*tensors[i], operands.whole.shape());
      described[i].access = access_for(tensors[i]->geometry(), described[i].storage, pass.walk);
    }
  };
  describe(operands.inputs, pass.inputs);
  describe(operands.outputs, pass.outputs);
  pass.dense_type = dense_type_of(pass);
}

// Holds the terms of a broadcast operand's gradient until they are summed.
class SummedOutput {
 public:
  SummedOutput(Tensor output, Shape whole, bool is_wide, cudaStream_t stream)
      : output_(std::move(output)),
        whole_(std::move(whole)),
        is_wide_(is_wide),
        terms_(element_count(whole_) * (is_wide ? sizeof(double) : sizeof(float)), stream) {}

  // The terms are f64 (wide_terms) or f32 (terms). The other accessor returns nothing.
  [[nodiscard]] double* wide_terms() const { return is_wide_ ? terms_.data<double>() : nullptr; }
  [[nodiscard]] std::optional<Tensor> terms() const {
    if (is_wide_) return std::nullopt;
    return Tensor::view(terms_.data(), Geometry(whole_, DType::f32));
  }

  void finish(cudaStream_t stream) const {
    const Shape& own = output_.shape();
    const Workspace sums(output_.size() * sizeof(float), stream);
    if (is_wide_) {
      sum_to_shape(terms_.data<double>(), whole_, own, sums.data<float>(), stream);
    } else {
      sum_to_shape(terms_.data<float>(), whole_, own, sums.data<float>(), stream);
    }
    convert(Tensor::view(sums.data(), Geometry(own, DType::f32)), output_, stream);
  }

 private:
  Tensor output_;
  Shape whole_;
  bool is_wide_;
  Workspace terms_;
};

}  // namespace

void convert(const Tensor& source, const Tensor& destination, cudaStream_t stream) {
  Pass pass;
  StorageTables tables(stream);
  lay_out(pass, arrange({source}, {destination}, source.shape()), tables);
  find_strip_kernel("assign", {}).launch(pass, {}, stream);
}

void run_elementwise(const Call& call, cudaStream_t stream) {
  const Signature& signature = *call.signature;
  const std::vector<double> numbers = numbers_of(signature, call.attributes);
  const StripKernel kernel = find_strip_kernel(signature.name, numbers);
  if (kernel.launch == nullptr) throw Error(fmt::format("{} has no CUDA kernel", signature.name));
  if (std::ranges::none_of(call.outputs, &std::optional<Tensor>::has_value)) return;

  ElementwiseOperands operands = arrange(call, kernel.reads);
  Pass pass;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    if (!call.inputs[i]) pass.inputs[i] = {Access::constant, scalar_of(call, i)};
  }
  std::array<std::optional<SummedOutput>, kMaxOutputs> summed;
  for (std::size_t k = 0; k < operands.outputs.size(); ++k) {
    std::optional<Tensor>& output = operands.outputs[k];
    if (!output || output->size() == operands.whole.size()) continue;
    summed[k].emplace(*output, operands.whole.shape(), kernel.keeps_wide, stream);
    output = summed[k]->terms();
    pass.wide[k] = summed[k]->wide_terms();
    pass.keeps_wide = kernel.keeps_wide;
  }
  StorageTables tables(stream);
  lay_out(pass, operands, tables);
  kernel.launch(pass, numbers, stream);
  for (const std::optional<SummedOutput>& output : summed) {
    if (output) output->finish(stream);
  }
}

}  // namespace opsweep::cuda
