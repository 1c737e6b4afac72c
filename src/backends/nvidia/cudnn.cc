#include <cudnn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <list>
#include <memory>
#include <new>
#include <vector>

#include "backends/backend.h"
#include "backends/nvidia/libraries.h"
#include "kernels/cuda/runtime.h"
#include "ops/batch_norm/signatures.h"

namespace opsweep::nvidia {
namespace {

using batch_norm::Arguments;
using batch_norm::Direction;

constexpr float kOne = 1;
constexpr float kZero = 0;
constexpr cudnnBatchNormOps_t kNoFusion = CUDNN_BATCHNORM_OPS_BN;

cudnnBatchNormMode_t training_mode = CUDNN_BATCHNORM_SPATIAL;

// The rest of their category speaks of the machine: an old driver, or a library that is missing.
constexpr std::array kRefusalsOfACall{
    CUDNN_STATUS_NOT_SUPPORTED,         CUDNN_STATUS_NOT_SUPPORTED_GRAPH_PATTERN,
    CUDNN_STATUS_NOT_SUPPORTED_SHAPE,   CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE,
    CUDNN_STATUS_NOT_SUPPORTED_LAYOUT,  CUDNN_STATUS_NOT_SUPPORTED_SHARED_MEMORY_INSUFFICIENT,
    CUDNN_STATUS_NOT_SUPPORTED_PADDING, CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM};

void check_cudnn(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) throw std::bad_alloc();
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const std::string message =
      fmt::format("cuDNN gave {}\n{}", cudnnGetErrorString(status), detail.data());
  if (std::ranges::count(kRefusalsOfACall, status) > 0) throw Unsupported(message);
  throw cuda::DeviceError(message);
}

cudnnHandle_t cudnn_handle() {
  static cudnnHandle_t handle = [] {
    cudnnHandle_t made = nullptr;
    check_cudnn(cudnnCreate(&made));
    return made;
  }();
  return handle;
}

Strides channels_last_strides(Shape shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  Strides strides = contiguous_strides(shape);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

// The stride of a dimension of size 1 means nothing.
bool has_strides(const Tensor& tensor, const Strides& strides) {
  for (std::size_t d = 0; d < strides.size(); ++d) {
    if (tensor.shape()[d] > 1 && tensor.geometry().strides()[d] != strides[d]) return false;
  }
  return true;
}

bool is_spatial(const Arguments& args) { return args.scale->shape().size() == 1; }

Strides strides_of_x(const Arguments& args, const Shape& shape) {
  return args.x->geometry().is_contiguous() ? contiguous_strides(shape)
                                            : channels_last_strides(shape);
}

class Description {
 public:
  Description(DType dtype, const Shape& shape, const Strides& strides) {
    cudnnTensorDescriptor_t made = nullptr;
    check_cudnn(cudnnCreateTensorDescriptor(&made));
    description_.reset(made);
    const cudnnDataType_t type = dtype == DType::f32   ? CUDNN_DATA_FLOAT
                                 : dtype == DType::f16 ? CUDNN_DATA_HALF
                                                       : CUDNN_DATA_BFLOAT16;
    check_cudnn(
        cudnnSetTensorNdDescriptor(made, type, static_cast<int>(shape.size()),
                                   std::vector<int>(shape.begin(), shape.end()).data(),
                                   std::vector<int>(strides.begin(), strides.end()).data()));
  }

  [[nodiscard]] cudnnTensorDescriptor_t get() const { return description_.get(); }

 private:
  std::unique_ptr<cudnnTensorStruct, decltype(&cudnnDestroyTensorDescriptor)> description_{
      nullptr, cudnnDestroyTensorDescriptor};
};

void* address_of(const std::optional<Tensor>& tensor) {
  return tensor ? tensor->address({}) : nullptr;
}

// The persistent kernels for channels last move 16 bytes at a time, and do not check the address.
void check_alignment(const Call& call) {
  for (const Operands* operands : {&call.inputs, &call.outputs}) {
    for (const std::optional<Tensor>& tensor : *operands) {
      if (reinterpret_cast<std::uintptr_t>(address_of(tensor)) % 16 == 0) continue;
      throw Unsupported("cuDNN's persistent mode needs every operand on a 16-byte boundary");
    }
  }
}

// Memory of the size that one of cuDNN's functions asks for.
class Scratch {
 public:
  template <class Query, class... Arguments>
  Scratch(Query query, cudnnBatchNormMode_t mode, Arguments... arguments) {
    check_cudnn(query(cudnn_handle(), mode, kNoFusion, arguments..., &bytes_));
    memory_.emplace(bytes_, nullptr);
  }

  [[nodiscard]] void* data() const { return memory_->data(); }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
  std::optional<cuda::Workspace> memory_;
};

}  // namespace

void prefer_persistent_mode() { training_mode = CUDNN_BATCHNORM_SPATIAL_PERSISTENT; }

std::string cudnn_version() {
  const std::size_t code = cudnnGetVersion();
  return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

void check_batch_norm(const Call& call) {
  const Arguments args(call);
  const Tensor& x = *args.x;
  if (args.has_activation) throw Unsupported("cuDNN's plain batch norm has no activation");
  if (args.direction == Direction::infer && !args.variance) {
    throw Unsupported("cuDNN infers from running statistics only");
  }
  if (x.shape().size() > 5 || x.size() == 0 || x.size() > std::numeric_limits<int>::max()) {
    throw Unsupported("cuDNN takes up to 5 dimensions, and from 1 to 2^31 - 1 elements");
  }
  if (!is_spatial(args) && !x.geometry().is_contiguous()) {
    throw Unsupported("cuDNN's per-activation mode needs a contiguous x");
  }
  for (const auto& data : {args.x, args.grad, args.y, args.dx}) {
    if (!data || (data->dtype() == x.dtype() && has_strides(*data, strides_of_x(args, x.shape()))))
      continue;
    throw Unsupported("cuDNN needs x, grad and the result alike, with channels first or last");
  }
  for (const Operands* operands : {&call.inputs, &call.outputs}) {
    for (const std::optional<Tensor>& tensor : *operands) {
      if (!tensor || tensor->shape().size() == x.shape().size()) continue;
      if (tensor->dtype() == DType::f32 && tensor->geometry().is_contiguous()) continue;
      throw Unsupported("cuDNN's parameters and statistics are dense f32");
    }
  }
}

void run_batch_norm(const Call& call) {
  const Arguments args(call);
  const bool infers = args.direction == Direction::infer;
  const cudnnBatchNormMode_t mode = !is_spatial(args) ? CUDNN_BATCHNORM_PER_ACTIVATION
                                    : infers          ? CUDNN_BATCHNORM_SPATIAL
                                                      : training_mode;
  Shape shape = args.x->shape();
  shape.resize(std::max<std::size_t>(shape.size(), 4), 1);
  Shape parameter_shape(shape.size(), 1);
  std::ranges::copy(args.scale->shape(), parameter_shape.begin() + 1);
  if (mode == CUDNN_BATCHNORM_SPATIAL_PERSISTENT &&
      has_strides(*args.x, channels_last_strides(args.x->shape()))) {
    check_alignment(call);
  }
  const Description data(args.x->dtype(), shape, strides_of_x(args, shape));
  const Description parameters(DType::f32, parameter_shape, contiguous_strides(parameter_shape));

  // cuDNN writes outputs that the case does not want too.
  std::list<cuda::Workspace> spares;
  const auto output = [&](const std::optional<Tensor>& wanted, const std::optional<Tensor>& like) {
    if (wanted || !like) return address_of(wanted);
    return spares.emplace_back(like->geometry().total_bytes(), nullptr).data<void>();
  };
  // It updates running statistics in place.
  const auto updated = [&](const std::optional<Tensor>& fresh, const std::optional<Tensor>& old) {
    void* const address = output(fresh, old);
    if (!old) return address;
    cuda::check(cudaMemcpyAsync(address, address_of(old), old->geometry().total_bytes(),
                                cudaMemcpyDeviceToDevice, nullptr));
    return address;
  };
  const void* const x = address_of(args.x);
  const void* const scale = address_of(args.scale);
  if (infers) {
    return check_cudnn(cudnnBatchNormalizationForwardInference(
        cudnn_handle(), mode, &kOne, &kZero, data.get(), x, data.get(), output(args.y, args.x),
        parameters.get(), scale, address_of(args.bias), address_of(args.mean),
        address_of(args.variance), args.eps));
  }
  // Only a fused activation leaves anything there for the backward pass.
  const Scratch reserve(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, mode, nullptr,
                        data.get());
  if (args.direction == Direction::backward) {
    const Scratch work(cudnnGetBatchNormalizationBackwardExWorkspaceSize, mode, data.get(), nullptr,
                       data.get(), nullptr, data.get(), parameters.get(), nullptr);
    return check_cudnn(cudnnBatchNormalizationBackwardEx(
        cudnn_handle(), mode, kNoFusion, &kOne, &kZero, &kOne, &kZero, data.get(), x, nullptr,
        nullptr, data.get(), address_of(args.grad), nullptr, nullptr, data.get(),
        output(args.dx, args.x), parameters.get(), scale, nullptr, output(args.dscale, args.scale),
        output(args.dbias, args.scale), args.eps, address_of(args.mean), address_of(args.inv_std),
        nullptr, work.data(), work.bytes(), reserve.data(), reserve.bytes()));
  }
  const Scratch work(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, mode, data.get(),
                     data.get(), data.get(), parameters.get(), nullptr);
  const std::optional<Tensor> saved =
      args.saved_mean || args.saved_inv_std ? args.scale : std::nullopt;
  check_cudnn(cudnnBatchNormalizationForwardTrainingEx(
      cudnn_handle(), mode, kNoFusion, &kOne, &kZero, data.get(), x, nullptr, nullptr, data.get(),
      output(args.y, args.x), parameters.get(), scale, address_of(args.bias), args.momentum,
      updated(args.new_running_mean, args.mean), updated(args.new_running_var, args.variance),
      args.eps, output(args.saved_mean, saved), output(args.saved_inv_std, saved), nullptr,
      work.data(), work.bytes(), reserve.data(), reserve.bytes()));
}

}  // namespace opsweep::nvidia
