// cuDNN's batch norm, played by the CPU's kernels, with the conventions that its header states. It
// declines bf16, as a real one may decline anything. OPSWEEP_EMULATED_CUDNN is a status that every
// call then gives.

#include <cudnn.h>

#include <cstdlib>
#include <optional>

#include "cuda/emulator/device.h"
#include "opsweep/kernels.h"

struct cudnnTensorStruct {  // NOLINT(readability-identifier-naming)
  std::optional<opsweep::Geometry> geometry;
};

namespace opsweep::emulator {
namespace {

class NormCall {
 public:
  NormCall(cudnnBatchNormMode_t mode, cudnnTensorDescriptor_t parameters, double eps)
      : parameters_(*parameters->geometry), attributes_{{"eps", eps}} {
    const Shape shape = parameters_.shape();
    const bool is_spatial = mode != CUDNN_BATCHNORM_PER_ACTIVATION;
    if (!is_spatial) attributes_.emplace("mode", "per_activation");
    parameters_ = {{shape.begin() + 1, is_spatial ? shape.begin() + 2 : shape.end()},
                   parameters_.dtype()};
    is_valid_ = parameters_.size() == element_count(shape) && parameters_.dtype() == DType::f32;
  }

  std::optional<Tensor> data(cudnnTensorDescriptor_t description, const void* address) {
    const std::size_t rank = description->geometry->shape().size();
    is_valid_ &= address != nullptr && (rank == 4 || rank == 5);
    return view(*description->geometry, address);
  }
  std::optional<Tensor> parameter(const void* address) { return view(parameters_, address); }

  void set(const char* attribute, double value) { attributes_[attribute] = value; }

  cudnnStatus_t run(const char* op, const Operands& inputs, const Operands& outputs) const {
    if (!is_valid_) return CUDNN_STATUS_BAD_PARAM;
    if (const char* const status = std::getenv("OPSWEEP_EMULATED_CUDNN")) {
      return static_cast<cudnnStatus_t>(std::strtol(status, nullptr, 10));
    }
    if (inputs[0]->dtype() == DType::bf16) return CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE;
    const cudaError_t status = on_device([&] { compute(op, inputs, outputs, attributes_); });
    return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
  }

 private:
  std::optional<Tensor> view(const Geometry& geometry, const void* address) {
    if (address == nullptr) return std::nullopt;
    is_valid_ &= is_device_memory(address, geometry.total_bytes());
    return Tensor::view(const_cast<void*>(address), geometry);
  }

  Geometry parameters_;
  Attributes attributes_;
  bool is_valid_;
};

constexpr std::size_t kWorkBytes = 300;
constexpr std::size_t kReserveBytes = 20;

cudnnStatus_t ask_for(std::size_t bytes, std::size_t* answer) {
  *answer = bytes;
  return CUDNN_STATUS_SUCCESS;
}

bool has_room(const void* work, std::size_t work_bytes, const void* reserve,
              std::size_t reserve_bytes) {
  return work_bytes >= kWorkBytes && is_device_memory(work, work_bytes) &&
         reserve_bytes >= kReserveBytes && is_device_memory(reserve, reserve_bytes);
}

bool overwrites(const void* alpha, const void* beta) {
  return *static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0;
}

}  // namespace
}  // namespace opsweep::emulator

using namespace opsweep;
using namespace opsweep::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cudnnGetVersion() { return 0; }
const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE ? "CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE"
                                                        : "an error";
}
void cudnnGetLastErrorString(char* message, size_t) { *message = '\0'; }
cudnnStatus_t cudnnCreate(cudnnHandle_t*) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* description) {
  *description = new cudnnTensorStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t description) {
  delete description;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t description, cudnnDataType_t type,
                                         int rank, const int shape[], const int strides[]) {
  const DType dtype = type == CUDNN_DATA_FLOAT  ? DType::f32
                      : type == CUDNN_DATA_HALF ? DType::f16
                                                : DType::bf16;
  description->geometry.emplace(Shape(shape, shape + rank), dtype,
                                Placement{.strides = Strides(strides, strides + rank)});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
    cudnnActivationDescriptor_t, size_t* bytes) {
  return ask_for(kWorkBytes, bytes);
}
cudnnStatus_t cudnnGetBatchNormalizationBackwardExWorkspaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnTensorDescriptor_t,
    cudnnTensorDescriptor_t, cudnnTensorDescriptor_t, cudnnActivationDescriptor_t, size_t* bytes) {
  return ask_for(kWorkBytes, bytes);
}
cudnnStatus_t cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
    cudnnHandle_t, cudnnBatchNormMode_t, cudnnBatchNormOps_t, cudnnActivationDescriptor_t,
    cudnnTensorDescriptor_t, size_t* bytes) {
  return ask_for(kReserveBytes, bytes);
}

cudnnStatus_t cudnnBatchNormalizationForwardTrainingEx(
    cudnnHandle_t, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t, const void* alpha,
    const void* beta, cudnnTensorDescriptor_t x_description, const void* x, cudnnTensorDescriptor_t,
    const void*, cudnnTensorDescriptor_t y_description, void* y, cudnnTensorDescriptor_t parameters,
    const void* scale, const void* bias, double factor, void* running_mean, void* running_var,
    double eps, void* saved_mean, void* saved_inv_std, cudnnActivationDescriptor_t, void* work,
    size_t work_bytes, void* reserve, size_t reserve_bytes) {
  if (!has_room(work, work_bytes, reserve, reserve_bytes) || !overwrites(alpha, beta) ||
      (saved_mean == nullptr) != (saved_inv_std == nullptr)) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  NormCall call(mode, parameters, eps);
  if (running_mean != nullptr) call.set("momentum", factor);
  const auto mean = call.parameter(running_mean);
  const auto variance = call.parameter(running_var);
  return call.run(
      "batch_norm_train",
      {call.data(x_description, x), call.parameter(scale), call.parameter(bias), mean, variance},
      {call.data(y_description, y), call.parameter(saved_mean), call.parameter(saved_inv_std), mean,
       variance});
}

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t, cudnnBatchNormMode_t mode, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t x_description, const void* x, cudnnTensorDescriptor_t y_description,
    void* y, cudnnTensorDescriptor_t parameters, const void* scale, const void* bias,
    const void* mean, const void* variance, double eps) {
  if (!overwrites(alpha, beta) || mean == nullptr) return CUDNN_STATUS_BAD_PARAM;
  NormCall call(mode, parameters, eps);
  return call.run("batch_norm_infer",
                  {call.data(x_description, x),
                   call.parameter(scale),
                   call.parameter(bias),
                   call.parameter(mean),
                   call.parameter(variance),
                   {},
                   {}},
                  {call.data(y_description, y)});
}

cudnnStatus_t cudnnBatchNormalizationBackwardEx(
    cudnnHandle_t, cudnnBatchNormMode_t mode, cudnnBatchNormOps_t, const void* alpha,
    const void* beta, const void* parameter_alpha, const void* parameter_beta,
    cudnnTensorDescriptor_t x_description, const void* x, cudnnTensorDescriptor_t, const void*,
    cudnnTensorDescriptor_t grad_description, const void* grad, cudnnTensorDescriptor_t, void*,
    cudnnTensorDescriptor_t dx_description, void* dx, cudnnTensorDescriptor_t parameters,
    const void* scale, const void*, void* dscale, void* dbias, double eps, const void* mean,
    const void* inv_std, cudnnActivationDescriptor_t, void* work, size_t work_bytes, void* reserve,
    size_t reserve_bytes) {
  if (!has_room(work, work_bytes, reserve, reserve_bytes) || !overwrites(alpha, beta) ||
      !overwrites(parameter_alpha, parameter_beta) || dscale == nullptr || dbias == nullptr) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  NormCall call(mode, parameters, eps);
  return call.run("batch_norm_bw",
                  {call.data(grad_description, grad),
                   call.data(x_description, x),
                   call.parameter(scale),
                   {},
                   call.parameter(mean),
                   call.parameter(inv_std)},
                  {call.data(dx_description, dx), call.parameter(dscale), call.parameter(dbias)});
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
