// cuSOLVER's symmetric eigensolvers, played by LAPACK. They refuse memory that is not the device's,
// and a workspace smaller than they asked for. OPSWEEP_EMULATED_SOLVER makes them misbehave:
// `unsorted` swaps the first two eigenvalues, `refusing` refuses a NaN, and `stalling` does not
// converge.

#include <cusolverDn.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <string_view>

#include "cuda/emulator/device.h"
#include "kernels/cpu/eigh/lapack_driver.h"

namespace opsweep::emulator {
namespace {

constexpr int kSolverWorkspace = 40;

struct Matrices {
  cusolverEigMode_t mode;
  cublasFillMode_t triangle;
  std::int64_t n;
  std::int64_t lda;
  std::int64_t count = 1;
};

template <class T>
cusolverStatus_t solve(const Matrices& given, void* a, void* w, int* info, bool has_workspace) {
  using Real = cpu::eigh::RealOf<T>;
  const std::int64_t n = given.n;
  if (!has_workspace || given.lda != n || given.count > 31'000 ||
      !is_device_memory(a, given.count * n * n * sizeof(T)) ||
      !is_device_memory(w, given.count * n * sizeof(Real)) ||
      !is_device_memory(info, given.count * sizeof(int))) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  const bool with_vectors = given.mode == CUSOLVER_EIG_MODE_VECTOR;
  const OpenBlasThreads threads(1);
  cpu::eigh::LapackDriver<T> driver(
      {.n = n, .with_vectors = with_vectors, .lower = given.triangle == CUBLAS_FILL_MODE_LOWER});
  const char* const setting = std::getenv("OPSWEEP_EMULATED_SOLVER");
  const std::string_view habit = setting != nullptr ? setting : "";
  bool has_refused = false;
  const cudaError_t status = on_device([&] {
    for (std::int64_t i = 0; i < given.count; ++i) {
      T* const matrix = static_cast<T*>(a) + i * n * n;
      Real* const values = static_cast<Real*>(w) + i * n;
      const auto is_nan = [](T entry) { return std::isnan(std::real(entry)); };
      has_refused |= habit == "refusing" && std::any_of(matrix, matrix + n * n, is_nan);
      std::copy_n(matrix, n * n, driver.matrix());
      info[i] = habit == "stalling" ? 1 : driver.solve();
      std::copy_n(driver.values(), n, values);
      std::copy_n(driver.vectors(), n * n, matrix);
      if (habit != "unsorted") continue;
      std::swap(values[0], values[1]);
      std::swap_ranges(matrix, matrix + n, matrix + n);
    }
  });
  if (has_refused) return CUSOLVER_STATUS_INVALID_VALUE;
  return status == cudaSuccess ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

}  // namespace
}  // namespace opsweep::emulator

using namespace opsweep::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)

cusolverStatus_t cusolverGetProperty(libraryPropertyType, int* value) {
  *value = 0;
  return CUSOLVER_STATUS_SUCCESS;
}
cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t*) { return CUSOLVER_STATUS_SUCCESS; }
cusolverStatus_t cusolverDnCreateParams(cusolverDnParams_t*) { return CUSOLVER_STATUS_SUCCESS; }
cusolverStatus_t cusolverDnCreateSyevjInfo(syevjInfo_t*) { return CUSOLVER_STATUS_SUCCESS; }
cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t, cudaStream_t) {
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevBatched_bufferSize(cusolverDnHandle_t, cusolverDnParams_t,
                                                   cusolverEigMode_t, cublasFillMode_t, int64_t,
                                                   cudaDataType, const void*, int64_t, cudaDataType,
                                                   const void*, cudaDataType, size_t* device_bytes,
                                                   size_t* host_bytes, int64_t) {
  *device_bytes = kSolverWorkspace;
  *host_bytes = 1;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnXsyevBatched(cusolverDnHandle_t, cusolverDnParams_t,
                                        cusolverEigMode_t mode, cublasFillMode_t triangle,
                                        int64_t n, cudaDataType type, void* a, int64_t lda,
                                        cudaDataType w_type, void* w, cudaDataType compute_type,
                                        void* work, size_t device_bytes, void* host,
                                        size_t host_bytes, int* info, int64_t count) {
  const bool is_single = type == CUDA_R_32F || type == CUDA_C_32F;
  if (compute_type != type || w_type != (is_single ? CUDA_R_32F : CUDA_R_64F)) {
    return CUSOLVER_STATUS_INVALID_VALUE;
  }
  const auto function = type == CUDA_R_32F   ? solve<float>
                        : type == CUDA_R_64F ? solve<double>
                        : type == CUDA_C_32F ? solve<std::complex<float>>
                                             : solve<std::complex<double>>;
  return function({mode, triangle, n, lda, count}, a, w, info,
                  device_bytes >= kSolverWorkspace && is_device_memory(work, device_bytes) &&
                      host != nullptr && host_bytes >= 1);
}

cusolverStatus_t cusolverDnXsyevd_bufferSize(cusolverDnHandle_t handle,
                                             cusolverDnParams_t parameters, cusolverEigMode_t mode,
                                             cublasFillMode_t triangle, int64_t n,
                                             cudaDataType type, const void* a, int64_t lda,
                                             cudaDataType w_type, const void* w,
                                             cudaDataType compute_type, size_t* device_bytes,
                                             size_t* host_bytes) {
  return cusolverDnXsyevBatched_bufferSize(handle, parameters, mode, triangle, n, type, a, lda,
                                           w_type, w, compute_type, device_bytes, host_bytes, 1);
}

cusolverStatus_t cusolverDnXsyevd(cusolverDnHandle_t handle, cusolverDnParams_t parameters,
                                  cusolverEigMode_t mode, cublasFillMode_t triangle, int64_t n,
                                  cudaDataType type, void* a, int64_t lda, cudaDataType w_type,
                                  void* w, cudaDataType compute_type, void* work,
                                  size_t device_bytes, void* host, size_t host_bytes, int* info) {
  return cusolverDnXsyevBatched(handle, parameters, mode, triangle, n, type, a, lda, w_type, w,
                                compute_type, work, device_bytes, host, host_bytes, info, 1);
}

// The batched form has one more parameter.
#define DEFINE_JACOBI(name, Entry, Real, T, count, ...)                                            \
  cusolverStatus_t name##_bufferSize(cusolverDnHandle_t, cusolverEigMode_t, cublasFillMode_t, int, \
                                     const Entry*, int, const Real*, int* length,                  \
                                     syevjInfo_t __VA_OPT__(, int)) {                              \
    *length = kSolverWorkspace;                                                                    \
    return CUSOLVER_STATUS_SUCCESS;                                                                \
  }                                                                                                \
  cusolverStatus_t name(cusolverDnHandle_t, cusolverEigMode_t mode, cublasFillMode_t triangle,     \
                        int n, Entry* a, int lda, Real* w, Entry* work, int length, int* info,     \
                        syevjInfo_t __VA_OPT__(, ) __VA_ARGS__) {                                  \
    return solve<T>({mode, triangle, n, lda, count}, a, w, info,                                   \
                    length >= kSolverWorkspace && is_device_memory(work, length * sizeof(Entry))); \
  }
#define DEFINE_BOTH(name, Entry, Real, T) \
  DEFINE_JACOBI(name, Entry, Real, T, 1)  \
  DEFINE_JACOBI(name##Batched, Entry, Real, T, count, int count)

DEFINE_BOTH(cusolverDnSsyevj, float, float, float)
DEFINE_BOTH(cusolverDnDsyevj, double, double, double)
DEFINE_BOTH(cusolverDnCheevj, cuComplex, float, std::complex<float>)
DEFINE_BOTH(cusolverDnZheevj, cuDoubleComplex, double, std::complex<double>)

// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
