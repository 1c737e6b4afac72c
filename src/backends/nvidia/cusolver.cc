#include "kernels/cuda/eigh/cusolver.h"

#include <cusolver_common.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/backend.h"
#include "backends/nvidia/libraries.h"
#include "kernels/cuda/eigh/eigh.h"
#include "ops/eigh/signatures.h"
#include "opsweep/error.h"

namespace opsweep::nvidia {
namespace {

using cuda::eigh::Routine;

Routine chosen_routine = Routine::syevd;

template <class T>
std::vector<T> fetched(const T* data, std::int64_t count) {
  std::vector<T> values(count);
  cuda::check(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

// A matrix that is not finite may be refused, or fail to converge; it then gives NaN.
void check_outcome(const cuda::eigh::Staged& staged, bool was_refused) {
  const std::vector<double> largest = fetched(staged.largest, staged.count);
  if (was_refused) {
    if (std::ranges::none_of(largest, [](double each) { return std::isinf(each); })) return;
    throw Rejected("cuSOLVER gave INVALID_VALUE for a matrix that is not finite");
  }
  const std::vector<int> info = fetched(staged.info, staged.count);
  for (std::int64_t i = 0; i < staged.count; ++i) {
    if (info[i] == 0 || (info[i] > 0 && std::isinf(largest[i]))) continue;
    throw Error(fmt::format("cuSOLVER {} matrix {} (info = {})",
                            info[i] > 0 ? "did not converge on" : "refused an argument for",
                            staged.first_matrix + i, info[i]));
  }
}

}  // namespace

std::string cusolver_version() {
  int major = 0;
  int minor = 0;
  int patch = 0;
  if (cusolverGetProperty(MAJOR_VERSION, &major) != CUSOLVER_STATUS_SUCCESS ||
      cusolverGetProperty(MINOR_VERSION, &minor) != CUSOLVER_STATUS_SUCCESS ||
      cusolverGetProperty(PATCH_LEVEL, &patch) != CUSOLVER_STATUS_SUCCESS) {
    throw Error("cuSOLVER does not give its version");
  }
  return fmt::format("{}.{}.{}", major, minor, patch);
}

void choose_eigh_routine(Routine routine) { chosen_routine = routine; }

void check_eigh(const Call& call) {
  const eigh::Arguments args(call);
  if (args.count() != args.n) throw Unsupported("these routines of cuSOLVER have no subsets");
}

void run_eigh(const Call& call) {
  if (const auto job = cuda::eigh::job_for(call)) {
    cuda::eigh::solve_with_cusolver(*job, chosen_routine, false, nullptr, check_outcome);
  }
}

}  // namespace opsweep::nvidia
