#include "kernels/cuda/eigh/cusolver.h"

#include <cusolverDn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <mutex>
#include <new>
#include <vector>

#include "opsweep/error.h"

namespace opsweep::cuda::eigh {
namespace {

// The batched routines index with ints, and take a workspace of many times the matrices' size.
// Users of XsyevBatched report that it refuses a little under 32,000 matrices.
constexpr std::int64_t kMostMatricesOfAGroup = 1 << 14;
constexpr std::int64_t kMostEntriesOfAGroup = 1 << 24;

void check_solver(cusolverStatus_t status, const char* action) {
  static constexpr std::array kNames{
      "SUCCESS",          "NOT_INITIALIZED", "ALLOC_FAILED",
      "INVALID_VALUE",    "ARCH_MISMATCH",   "MAPPING_ERROR",
      "EXECUTION_FAILED", "INTERNAL_ERROR",  "MATRIX_TYPE_NOT_SUPPORTED",
      "NOT_SUPPORTED"};
  if (status == CUSOLVER_STATUS_SUCCESS) return;
  if (status == CUSOLVER_STATUS_ALLOC_FAILED) throw std::bad_alloc();
  const auto code = static_cast<std::size_t>(status);
  throw DeviceError(fmt::format("cuSOLVER gave status {} ({}) when {}", code,
                                code < kNames.size() ? kNames[code] : "unknown", action));
}

// Creating the handles takes milliseconds, so each device keeps its own until the process ends.
struct Context {
  Context() {
    check_solver(cusolverDnCreate(&handle), "starting");
    check_solver(cusolverDnCreateParams(&parameters), "starting");
    check_solver(cusolverDnCreateSyevjInfo(&jacobi_parameters), "starting");
  }

  std::mutex mutex;
  cusolverDnHandle_t handle = nullptr;
  cusolverDnParams_t parameters = nullptr;
  syevjInfo_t jacobi_parameters = nullptr;
};

Context& context_of_device() {
  static std::mutex mutex;
  static std::map<int, Context> contexts;
  const std::scoped_lock lock(mutex);
  return contexts[current_device()];
}

cudaDataType cuda_type(DType dtype) {
  if (is_complex(dtype)) return dtype == DType::c64 ? CUDA_C_32F : CUDA_C_64F;
  return dtype == DType::f32 ? CUDA_R_32F : CUDA_R_64F;
}

class Solver {
 public:
  Solver(const Job& job, const Staged& staged, const Context& context, cudaStream_t stream)
      : job_(job),
        staged_(staged),
        context_(context),
        stream_(stream),
        mode_(job.v.data != nullptr ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR),
        triangle_(job.lower ? CUBLAS_FILL_MODE_LOWER : CUBLAS_FILL_MODE_UPPER) {}

  [[nodiscard]] cusolverStatus_t run(Routine routine) const {
    const auto count = static_cast<int>(staged_.count);
    switch (routine) {
      case Routine::syevd: return generic(cusolverDnXsyevd_bufferSize, cusolverDnXsyevd);
      case Routine::syev_batched:
        return generic(cusolverDnXsyevBatched_bufferSize, cusolverDnXsyevBatched, count);
      case Routine::syevj: return run_syevj();
      default: return run_syevj_batched(count);
    }
  }

 private:
  template <class Size, class Solve, class... Count>
  [[nodiscard]] cusolverStatus_t generic(Size size, Solve solve, Count... count) const {
    const cudaDataType type = cuda_type(job_.dtype);
    const auto call = [&](auto function, auto... rest) {
      return function(context_.handle, context_.parameters, mode_, triangle_, job_.n, type,
                      staged_.matrices, job_.n, cuda_type(real_type(job_.dtype)), staged_.values,
                      type, rest..., count...);
    };
    std::size_t device_bytes = 0;
    std::size_t host_bytes = 0;
    check_solver(call(size, &device_bytes, &host_bytes), "sizing its workspace");
    const Workspace device(device_bytes, stream_);
    std::vector<std::byte> host(host_bytes);
    const cusolverStatus_t status =
        call(solve, device.data(), device_bytes, host.data(), host_bytes, staged_.info);
    // cuSOLVER may use the host workspace until the stream has finished.
    check(cudaStreamSynchronize(stream_));
    return status;
  }

  template <class T, class Real, class Size, class Solve, class... Count>
  [[nodiscard]] cusolverStatus_t jacobi(Size size, Solve solve, Count... count) const {
    if (job_.n * job_.n > std::numeric_limits<int>::max()) {
      throw Error(fmt::format("syevj indexes with ints, too few for order {}", job_.n));
    }
    const auto n = static_cast<int>(job_.n);
    const auto call = [&](auto function, auto... rest) {
      return function(context_.handle, mode_, triangle_, n, reinterpret_cast<T*>(staged_.matrices),
                      n, reinterpret_cast<Real*>(staged_.values), rest...,
                      context_.jacobi_parameters, count...);
    };
    int length = 0;
    check_solver(call(size, &length), "sizing its workspace");
    const Workspace work(length * sizeof(T), stream_);
    const cusolverStatus_t status = call(solve, work.data<T>(), length, staged_.info);
    check(cudaStreamSynchronize(stream_));
    return status;
  }

  [[nodiscard]] cusolverStatus_t run_syevj() const {
    switch (job_.dtype) {
      case DType::f32: return jacobi<float, float>(cusolverDnSsyevj_bufferSize, cusolverDnSsyevj);
      case DType::f64: return jacobi<double, double>(cusolverDnDsyevj_bufferSize, cusolverDnDsyevj);
      case DType::c64: return jacobi<float2, float>(cusolverDnCheevj_bufferSize, cusolverDnCheevj);
      default: return jacobi<double2, double>(cusolverDnZheevj_bufferSize, cusolverDnZheevj);
    }
  }

  [[nodiscard]] cusolverStatus_t run_syevj_batched(int count) const {
    switch (job_.dtype) {
      case DType::f32:
        return jacobi<float, float>(cusolverDnSsyevjBatched_bufferSize, cusolverDnSsyevjBatched,
                                    count);
      case DType::f64:
        return jacobi<double, double>(cusolverDnDsyevjBatched_bufferSize, cusolverDnDsyevjBatched,
                                      count);
      case DType::c64:
        return jacobi<float2, float>(cusolverDnCheevjBatched_bufferSize, cusolverDnCheevjBatched,
                                     count);
      default:
        return jacobi<double2, double>(cusolverDnZheevjBatched_bufferSize, cusolverDnZheevjBatched,
                                       count);
    }
  }

  const Job& job_;
  const Staged& staged_;
  const Context& context_;
  cudaStream_t stream_;
  cusolverEigMode_t mode_;
  cublasFillMode_t triangle_;
};

}  // namespace

void solve_with_cusolver(const Job& job, Routine routine, bool prepares, cudaStream_t stream,
                         const Inspector& inspect) {
  Context& context = context_of_device();
  const std::scoped_lock lock(context.mutex);
  check_solver(cusolverDnSetStream(context.handle, stream), "choosing a stream");

  const std::int64_t entries = job.n * job.n;
  const bool is_batched = routine == Routine::syev_batched || routine == Routine::syevj_batched;
  const std::int64_t group =
      std::clamp<std::int64_t>(is_batched ? kMostEntriesOfAGroup / entries : 1, 1,
                               std::min(job.batch, kMostMatricesOfAGroup));
  const Workspace matrices(group * entries * element_bits(job.dtype) / 8, stream);
  const Workspace values(group * job.n * element_bits(real_type(job.dtype)) / 8, stream);
  const Workspace info(group * sizeof(int), stream);
  const Workspace largest(group * sizeof(double), stream);
  const Workspace ranks(group * job.n * sizeof(int), stream);
  for (std::int64_t first = 0; first < job.batch; first += group) {
    const Staged staged{first,
                        std::min(group, job.batch - first),
                        matrices.data(),
                        values.data(),
                        info.data<int>(),
                        largest.data<double>(),
                        ranks.data<int>(),
                        prepares};
    stage(job, staged, stream);
    const cusolverStatus_t status = Solver(job, staged, context, stream).run(routine);
    if (inspect && status == CUSOLVER_STATUS_INVALID_VALUE) inspect(staged, true);
    check_solver(status, "solving");
    if (inspect) inspect(staged, false);
    unstage(job, staged, stream);
  }
}

}  // namespace opsweep::cuda::eigh
